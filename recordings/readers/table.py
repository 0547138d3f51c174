"""What every reader is asked, and what it returns."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Condition

_NUMBER = "[_ -]?(?:index|idx|ids?|number|num|no|nr|name)"
_GROUP = r"(?:.*[./])?"
EPISODE = re.compile(
    rf"{_GROUP}(?:(?:episode|trial|rollout|run)(?:{_NUMBER})?|(?:ep|traj|trajectory|demo){_NUMBER})",
    re.IGNORECASE,
)
# As reinforcement learning marks an episode's first row, or its last.
FIRST_ROW = re.compile(rf"{_GROUP}(?:is_first|episode_starts?)", re.IGNORECASE)
LAST_ROW = re.compile(
    rf"{_GROUP}(?:is_last|dones?|terminals?|timeouts|terminated|truncated)", re.IGNORECASE
)
# `joint` beside `position`, or `field.name0` beside `field.position0`.
JOINT = re.compile(
    rf"(?P<group>{_GROUP})(?:(?:joint|motor|servo|actuator|dof)(?:{_NUMBER}s?)?|names?)"
    r"(?P<slot>[_./]?\d{1,4}|\[\d{1,4}\])?",
    re.IGNORECASE,
)
_FACT = re.compile(
    r"simulated|condition\..*|run\.(?:outcome|aborted|mapped|details)", re.IGNORECASE
)
_INDEXED = re.compile(r"(.+)\[(\d{1,6})\]")


@dataclass(frozen=True, eq=False)
class Labels:
    """For each row, the place of its label among `values`, or -1 if it has none."""

    codes: Ints
    values: Sequence[str | float]

    def name(self, code: int) -> str:
        value = self.values[code]
        return value if isinstance(value, str) else f"{value:.15g}"

    def rows_by_code(self) -> dict[int, Ints]:
        """In the order in which they first occur."""
        order = np.argsort(self.codes, kind="stable")
        parts = np.split(order, 1 + np.flatnonzero(np.diff(self.codes[order])))
        parts = sorted((rows for rows in parts if len(rows)), key=lambda rows: rows[0])
        return {int(self.codes[rows[0]]): rows for rows in parts if self.codes[rows[0]] >= 0}


def is_fact(column: str) -> bool:
    """Whether a column of the plain layout holds one value for the whole run."""
    return bool(_FACT.fullmatch(column))


def may_label(column: str) -> bool:
    """Whether a reader should keep the text of a column with this name."""
    return any(rule.fullmatch(column) for rule in (EPISODE, FIRST_ROW, LAST_ROW, JOINT, _FACT))


def of_numbers(numbers: Floats) -> Labels:
    present = np.isfinite(numbers.ravel())
    values, places = np.unique(numbers.ravel()[present], return_inverse=True)
    codes = np.full(len(present), -1)
    codes[present] = places
    return Labels(codes, values.tolist())


def folded(labels: Labels) -> Labels:
    """Texts that differ only in letter case or in their Unicode form are one, as first spelled."""
    keys = [normalize("NFKC", v).casefold() if isinstance(v, str) else v for v in labels.values]
    firsts = {key: code for code, key in reversed(list(enumerate(keys)))}
    kept = {code: place for place, code in enumerate(sorted(firsts.values()))}
    places = np.array([*(kept[firsts[key]] for key in keys), -1])
    return Labels(places[labels.codes], [labels.values[code] for code in kept])


def of_texts(texts: Iterable[str]) -> Labels:
    places = {"": -1}
    codes = np.fromiter((places.setdefault(text, len(places) - 1) for text in texts), np.intp)
    return folded(Labels(codes, [*places][1:]))


def without_index(name: str) -> str:
    """`q[3]`, one column of an array, as `q`."""
    match = _INDEXED.fullmatch(name)
    return match[1] if match else name


def _is_with_unit(name: str, column: str, unit: str) -> bool:
    """Whether `name` is the column as its header spells it."""
    spellings = (f"{column}{gap}{form}" for gap in ("", " ") for form in (f"[{unit}]", f"({unit})"))
    return bool(unit) and name.casefold() in map(str.casefold, spellings)


@dataclass(frozen=True)
class Request:
    """What the mapping will look for. A reader may return more.

    Attributes:
        clocks: The names of the time columns. Empty if they are not known or there is none.
        named: Every column that the mapping names, in folded case and without an index.
        everything: Whether all columns are wanted, as for drafting a mapping.
        has_units: Whether the mapping gives any unit or scale.
        episode: The column that tells episodes apart, if the mapping names one.
        progress: Takes the share of the file that has been read.
    """

    clocks: tuple[str, ...] = ("time",)
    named: frozenset[str] = frozenset()
    everything: bool = False
    has_units: bool = False
    episode: str = ""
    progress: Callable[[float], None] = lambda share: None

    def wants(self, column: str) -> bool:
        return self.everything or column.casefold() in self.named

    def is_label(self, column: str) -> bool:
        return may_label(column) or column.casefold() == self.episode.casefold()


@dataclass(frozen=True, eq=False)
class Table:
    """Named arrays, with rows along the first axis and NaN for a missing value.

    Attributes:
        units: The unit that the file states for a column, if any.
        faults: Why a column cannot be used. Raised only if a mapping asks for that column.
        lines: For text files, each row's line number.
        clock: The column of stamps, in a format that has its own.
        channels: The format's default mapping, from a column to `<joint>.<quantity>`.
        skipped: What the file also holds, but was not read.
        episode: The run's name, in a source that holds several.
        texts: The first text in each column that holds any, such as a joint's name.
        labels: Every row's text, in those columns of text whose name suggests a label.
        joint_names: The file's own list, for arrays with a column for each joint.
        findings: Why the file's commands cannot be taken as they are, unless a mapping says so.
        rows: Each row's place in the file, if the table is a part of it.
        uncut: In an episode, the columns on other rows, which still hold the whole file's.
    """

    path: Path
    columns: Mapping[str, Floats]
    units: Mapping[str, str] = field(default_factory=dict)
    faults: Mapping[str, InputError] = field(default_factory=dict)
    lines: Ints | None = None
    notes: tuple[str, ...] = ()
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    clock: str = ""
    channels: Mapping[str, str] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()
    episode: str = ""
    texts: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, Labels] = field(default_factory=dict)
    joint_names: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    rows: Ints | None = None
    uncut: frozenset[str] = frozenset()

    def place(self, row: int) -> str:
        """How the user finds a row in the file."""
        row = row if self.rows is None or row >= len(self.rows) else self.rows[row]
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def only(self, names: Collection[str]) -> "Table":
        return replace(
            self,
            columns={name: item for name, item in self.columns.items() if name in names},
            faults={name: item for name, item in self.faults.items() if name in names},
            labels={name: item for name, item in self.labels.items() if name in names},
        )

    def take(self, rows: Ints, length: int) -> "Table":
        """Some rising rows of every column that has `length` of them."""
        is_stretch = rows[-1] - rows[0] + 1 == len(rows) and (np.diff(rows) == 1).all()
        at = slice(rows[0], rows[-1] + 1) if is_stretch else rows
        columns, uncut = dict(self.columns), set(self.uncut)
        for name, values in self.columns.items():
            if length in values.shape:
                columns[name] = values[at] if len(values) == length else values[:, at]
            else:
                uncut.add(name)
        labels = {
            name: replace(item, codes=item.codes[at]) if len(item.codes) == length else item
            for name, item in self.labels.items()
        }
        places = rows if self.rows is None else self.rows[at]
        return replace(self, columns=columns, labels=labels, rows=places, uncut=frozenset(uncut))

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs from it in letter case."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if column.casefold() == name.casefold()]
        alike = alike or [c for c, unit in self.units.items() if _is_with_unit(name, c, unit)]
        if len(alike) == 1:
            return alike[0]
        match = _INDEXED.fullmatch(name)
        array = self.find(match[1]) if match else None
        return f"{array}[{match[2]}]" if match and array else None

    def unit_of(self, name: str) -> str:
        unit = self.units.get(name if name in self.columns else without_index(name), "")
        return "" if unit == "-" else unit

    def labels_of(self, name: str) -> Labels:
        return self.labels.get(name) or of_numbers(self.read(name))

    def read(self, name: str) -> Floats:
        if name in self.faults:
            raise self.faults[name]
        match = _INDEXED.fullmatch(name)
        if name in self.columns or match is None:
            return self.columns[name]
        array = self.read(match[1])
        if array.ndim != 2 or int(match[2]) >= array.shape[1]:
            raise InputError(
                f"{self.path}, column {match[1]!r}",
                f"has shape {array.shape}, so there is no {name!r}",
                "Correct it in robot.toml; an array's columns count from 0",
            )
        return array[:, int(match[2])]
