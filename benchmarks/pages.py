"""Sets what the scripts print beside the pages that should hold it.

A printed table belongs where a table has its header and, on the line above, a comment that names
the script: `<!-- figures: script another_script -->`. Rows pair up by their first cells. A printed
quote, `> like this`, belongs wherever a page has its words, whatever the figures between them.

A figure with no mark is seeded. One marked `~` may be off by a factor, and one marked `~~` is a
time, which never fails. The pages hold no marks.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

SEEDED_TOLERANCE, LOOSE_FACTOR = 0.01, 1.5
_NUMBER = r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?"
_FIGURE = re.compile(rf"(~{{0,2}})(?<![\w.])({_NUMBER})")
_TABLE = r"((?:^\|.*\|$\n?){2,})"
MARKED_TABLE = re.compile(rf"^<!-- figures: (.*?) -->\n{_TABLE}?", re.M)
Row = tuple[str, ...]


@dataclass(frozen=True)
class Difference:
    page: str
    place: str
    stated: str
    fresh: str
    fails: bool = True
    can_be_written: bool = True


@dataclass
class Printed:
    """One script's output. It is not whole if some of the script's parts were left out."""

    tables: dict[Row, list[Row]] = field(default_factory=dict)
    quotes: list[str] = field(default_factory=list)
    is_whole: bool = True

    def add(self, output: str) -> "Printed":
        for table in re.findall(_TABLE, output, re.M):
            header, _, *rows = _rows(table)
            self.tables.setdefault(header, []).extend(rows)
        self.quotes += re.findall(r"^> (.+)", output, re.M)
        return self


class Review:
    """Gathers the differences page by page. A fresh time replaces the old only `with_times`."""

    def __init__(self, printed: dict[str, Printed], with_times: bool = False) -> None:
        self.differences: list[Difference] = []
        self.figures_checked = 0
        self._printed, self._with_times = printed, with_times
        self._placed: set[tuple[str, Row | str]] = set()

    def refreshed(self, page: str, text: str) -> str:
        text = MARKED_TABLE.sub(partial(self._table, page), text)
        for script, printed in self._printed.items():
            for quote in printed.quotes:
                text = _pattern(quote).sub(partial(self._quote, page, script, quote), text)
        return text

    def unplaced(self) -> list[Difference]:
        """What was printed, and is in none of the pages so far."""
        return [
            Difference("no page", f"{script}.py", "", _shown(item), can_be_written=False)
            for script, printed in self._printed.items()
            for item in (*printed.tables, *printed.quotes)
            if (script, item) not in self._placed
        ]

    def _quote(self, page: str, script: str, quote: str, found: re.Match[str]) -> str:
        self._placed.add((script, quote))
        line = found.string.count("\n", 0, found.start()) + 1
        return self._merged(page, f"line {line}", found[0], quote)

    def _table(self, page: str, found: re.Match[str]) -> str:
        scripts = found[1].split()
        ran = {script: self._printed[script] for script in scripts if script in self._printed}
        is_whole = len(ran) == len(scripts) and all(own.is_whole for own in ran.values())
        header, rule, *stated = _rows(found[2]) if found[2] else [("no table",), ()]
        self._placed |= {(script, header) for script in ran}
        fresh = _keyed(row for own in ran.values() for row in own.tables.get(header, []))
        if not fresh:
            if is_whole:
                place = f"marked for {found[1]}"
                self.differences.append(Difference(page, place, _shown(header), "", True, False))
            return found[0]
        rows = [header, rule]
        for key, row in _keyed(stated).items():
            if key in fresh:
                rows.append(self._row(page, header, row, fresh.pop(key)))
            elif is_whole:
                self.differences.append(Difference(page, f"row {row[0]}", _shown(row), ""))
            else:
                rows.append(row)
        for row in fresh.values():
            self.differences.append(Difference(page, f"row {row[0]}", "", _shown(row)))
            rows.append(row)
        return f"<!-- figures: {found[1]} -->\n" + "".join(f"{_shown(row)}\n" for row in rows)

    def _row(self, page: str, header: Row, stated: Row, fresh: Row) -> Row:
        stated = (stated + ("",) * len(header))[: len(header)]
        cells = zip(header[1:], stated[1:], fresh[1:], strict=True)
        place = f"row {stated[0]}, column"
        return stated[0], *(self._merged(page, f"{place} {title}", *own) for title, *own in cells)

    def _merged(self, page: str, place: str, stated: str, fresh: str) -> str:
        """The stated text, with each fresh figure that should replace its own."""
        if _words(stated) != _words(fresh):
            self.differences.append(Difference(page, place, stated, _shown(fresh)))
            return _shown(fresh)
        figures, failures = iter(_FIGURE.findall(fresh)), []

        def chosen(found: re.Match[str]) -> str:
            (mark, new), old = next(figures), found[2]
            self.figures_checked += mark != "~~"
            if _value(old) == _value(new):
                return old
            failures.append(not _agree(mark, old, new))
            return new if failures[-1] or not mark or self._with_times else old

        merged = _FIGURE.sub(chosen, stated)
        if failures:
            one_line = " ".join(stated.split())
            self.differences.append(Difference(page, place, one_line, _shown(fresh), any(failures)))
        return merged


def commands(text: str) -> list[list[str]]:
    """The words after `gapmeter` of each such command in a page's shell blocks."""
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", " ").splitlines()
    lines = [line.partition("&&")[0] for line in lines if line.startswith("gapmeter ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


def listed_files(text: str) -> dict[str, str]:
    """The code blocks whose first line is a comment with the name of their file."""
    blocks = re.findall(r"```\w+\n(# (\w+\.(?:py|toml))\n.*?)```", text, re.S)
    return {name: content for content, name in blocks}


def _agree(mark: str, stated: str, fresh: str) -> bool:
    old, new = _value(stated), _value(fresh)
    if mark:
        return mark == "~~" or old / LOOSE_FACTOR <= new <= old * LOOSE_FACTOR
    return "." in stated + fresh and abs(new - old) <= SEEDED_TOLERANCE * abs(old)


def _value(figure: str) -> float:
    return float(figure.replace(",", ""))


def _words(text: str) -> list[str]:
    return _FIGURE.sub("\0", text).split()


def _pattern(quote: str) -> re.Pattern[str]:
    words = (re.escape(word).replace("\0", _NUMBER) for word in _words(quote))
    return re.compile(r"(?<![\w.])" + r"\s+".join(words))


def _rows(table: str) -> list[Row]:
    return [tuple(cell.strip() for cell in line[1:-1].split("|")) for line in table.splitlines()]


def _keyed(rows: Iterable[Row]) -> dict[tuple[str, int], Row]:
    """Rows with the same first cell pair up in order."""
    seen, keyed = Counter[str](), {}
    for row in rows:
        seen[row[0]] += 1
        keyed[row[0], seen[row[0]]] = row
    return keyed


def _shown(item: Row | str) -> str:
    if not isinstance(item, str):
        item = "|" + "".join(f" {cell} |" if cell else " |" for cell in item)
    return _FIGURE.sub(r"\2", item)
