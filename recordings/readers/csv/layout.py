"""Finds the header row and the separator of a CSV file, however it was saved."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.spelling import command
from gapmeter.recordings.readers.csv.numbers import parse_list, parse_number
from gapmeter.recordings.units import is_time_unit, split_unit

MAX_LINES_ABOVE_HEADER = 200
MAX_COLUMNS = 10_000
_COMMENT_MARKS = ("#", "//", "%")
BLANKS = " "
_SEPARATORS = (",", ";", "\t", "|", BLANKS)
_NUMBERED = re.compile(r"column_\d+", re.IGNORECASE)


class NoHeaderError(InputError):
    """No line names the clock and has numbers beneath it."""


@dataclass(frozen=True)
class Layout:
    """`body_start` counts the lines before the data."""

    separator: str
    names: list[str]
    units: list[str]
    body_start: int


def split_line(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        line = line.replace("\t", " ").strip()
    if '"' in line:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split() if separator == BLANKS else line.rstrip("\r\n").split(separator)


def is_comment(line: str) -> bool:
    start = line.lstrip()
    return start.startswith(_COMMENT_MARKS) and not start.startswith("#N/A")


def name_and_unit(cell: str) -> tuple[str, str]:
    name = cell.strip().strip("'\u200b")
    return ("time", "") if name == "%time" else split_unit(name)  # As rostopic spells it.


def possible_layouts(head: Sequence[str], words: Collection[str] = ()) -> Iterator[Layout]:
    """Each line as the header, with each separator. With `words`, only lines that hold one."""
    for number, line in enumerate(head[:MAX_LINES_ABOVE_HEADER], 1):
        if not words or any(word in line.casefold() for word in words):
            header = line.lstrip("#%/\ufeff")  # NumPy writes the header as a comment.
            for separator in _SEPARATORS:
                named = [name_and_unit(cell) for cell in split_line(header, separator)]
                yield Layout(separator, [n for n, _ in named], [u for _, u in named], number)


def find_layout(path: Path, head: Sequence[str], clocks: Sequence[str]) -> Layout:
    """The header is the widest line of names, with any of the clocks, above rows of numbers."""
    wanted = {name_and_unit(clock)[0].casefold() for clock in clocks}
    above_numbers = (_above_numbers(head, own, wanted) for own in possible_layouts(head, wanted))
    found = [layout for layout in above_numbers if layout]
    if not found and all(map(_NUMBERED.fullmatch, wanted)):
        found = [layout for mark in _SEPARATORS if (layout := _without_header(head, mark))]
    if not found:
        raise _no_header(path, head, clocks)
    # A title can name the time too, but the real header is the wider line.
    layout = max(found, key=lambda item: (item.separator != BLANKS, sum(map(bool, item.names))))
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(path, f"more than {MAX_COLUMNS:,} columns", "Keep only the joints' own")
    return layout


def _no_header(path: Path, head: Sequence[str], clocks: Sequence[str]) -> InputError:
    start = f"the file starts with {next((x.strip() for x in head if x.strip()), '')[:80]!r}"
    if not clocks:
        return InputError(path, f"found no table of numbers ({start})", "Check that it is a log")
    return NoHeaderError(
        path,
        f"found no header with a column {clocks[0]!r} that has numbers beneath it ({start})",
        f"Call the column of seconds {clocks[0]!r}, or name it under [log] in robot.toml; "
        f"{command('init')} drafts one",
    )


def _above_numbers(head: Sequence[str], layout: Layout, clocks: set[str]) -> Layout | None:
    """The layout with any row of units, or None if no numbers lie beneath its header."""
    names = layout.names
    keys = [index for index, name in enumerate(names) if name.casefold() in clocks]
    if not clocks:
        keys = [index for index, name in enumerate(names) if name]
        if 2 * sum(_is_data(names[index]) for index in keys) >= len(keys):
            return None
    if len(names) < 2 or not keys:
        return None
    for below, line in enumerate(head[layout.body_start :], layout.body_start):
        cells = split_line(line, layout.separator)
        filled = [cell for cell in cells if cell.strip()]
        stamps = [cells[key] for key in keys if key < len(cells) and cells[key].strip()]
        if line.lstrip().startswith(_COMMENT_MARKS) or not filled or len(cells) <= keys[0]:
            continue
        if any(map(is_time_unit, stamps)):
            units = [cell.strip() for cell in cells] + [""] * (len(names) - len(cells))
            layout = replace(layout, units=units, body_start=below + 1)
        elif not any(map(_is_data, filled)) or (not clocks and not _fits(names, cells)):
            return None
        elif stamps:
            return layout
    return None


def _without_header(head: Sequence[str], mark: str) -> Layout | None:
    """Its columns are called column_1, column_2 and so on."""
    for number, line in enumerate(head[:MAX_LINES_ABOVE_HEADER]):
        cells = split_line(line, mark)
        if len(cells) > 1 and any(cells) and all(parse_number(cell) is not None for cell in cells):
            names = [f"column_{place}" for place in range(1, len(cells) + 1)]
            return Layout(mark, names, [""] * len(names), number)
    return None


def _fits(names: list[str], cells: list[str]) -> bool:
    """With no clock to go by, only the width tells a header from a title."""
    last = max(index for index, name in enumerate(names) if name)
    return last < len(cells) and not any(cell.strip() for cell in cells[len(names) :])


def _is_data(cell: str) -> bool:
    return parse_number(cell) is not None or parse_list(cell) is not None
