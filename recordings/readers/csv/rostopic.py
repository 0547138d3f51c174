"""CSV files exported from ROS: their clocks, and their rows of joint states.

The header that `rostopic echo -p` prints describes only the first message. A later one with other
joints or other arrays has another width, with its values moved up.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

import numpy as np

from gapmeter.recordings.readers.csv.layout import MAX_COLUMNS, Layout, split_line
from gapmeter.recordings.readers.csv.numbers import parse_number
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import MEASURED

_ARRAY = re.compile(r"field\.(name|position|velocity|effort)\d+")
_NANOSECONDS = re.compile(r"(.*?)n(?:ano)?(secs?)", re.IGNORECASE)
_FIRST_NAME, _HEADER = "field.name0", "field.header.stamp"
_AMBIGUOUS = "some rows have a second array that is velocity or effort, so it is left out"
# In nanoseconds, as for bags: a header usually this near the recorder's time is on its clock.
_SAME_CLOCK, _MAX_OFFSET = 50e6, 1e9


def with_joined_stamps(table: Table) -> Table:
    """Adds a column of nanoseconds to its column of seconds, which then holds the whole stamp."""
    columns, notes = dict(table.columns), list(table.notes)
    for name, nanoseconds in table.columns.items():
        match = _NANOSECONDS.fullmatch(name)
        whole = table.find(match[1] + match[2]) if match else None
        if whole not in columns or whole is None or {name, whole} & table.faults.keys():
            continue
        seconds = columns[whole]
        is_split = not (np.any(seconds % 1 > 0) or np.any(nanoseconds >= 1e9))
        if is_split and seconds.shape == nanoseconds.shape:
            columns[whole] = seconds + columns.pop(name) / 1e9
            notes.append(f"{name} is added to {whole}, as the two halves of one stamp")
    return replace(table, columns=columns, notes=tuple(notes))


def with_ros_clock(table: Table, prefers_header: bool) -> Table:
    """Its stamps are in nanoseconds. `time` becomes the header's stamp, if that is sound."""
    columns, notes = dict(table.columns), table.notes
    clocks = [name for name in ("time", _HEADER) if name in columns.keys() - table.faults.keys()]
    if "time" not in clocks or not any(name.startswith("field.") for name in columns):
        return table
    time = columns["time"][np.isfinite(columns["time"])]
    if len(time) < 2 or np.ptp(time) < 1e3 * len(time) or table.unit_of("time"):
        return table
    if prefers_header and _HEADER in clocks:
        apart = np.abs(columns[_HEADER] - columns["time"])
        if np.median(apart) < _SAME_CLOCK and apart.max() < _MAX_OFFSET:
            columns["time"] = columns[_HEADER]
            notes += (f"took {_HEADER} as the time",)
    units = {**table.units, **dict.fromkeys(clocks, "ns")}
    return replace(table, columns=columns, units=units, notes=notes)


def holds_joint_states(layout: Layout) -> bool:
    names = layout.names
    return _FIRST_NAME in names and all(
        _ARRAY.fullmatch(name) for name in names[names.index(_FIRST_NAME) :] if name
    )


class JointStateRows:
    """Lays every row out under one header, `layout`, which is wide enough for them all."""

    def __init__(self, layout: Layout, lines: Iterable[str]) -> None:
        self._start = layout.names.index(_FIRST_NAME)
        arrays = [match[1] for name in layout.names if (match := _ARRAY.fullmatch(name))]
        self._first_count = arrays.count("name")
        self._first_fields = tuple(name for name in dict.fromkeys(arrays) if name != "name")
        self.notes: tuple[str, ...] = ()
        self._count, found = self._first_count, set(self._first_fields)
        for line in lines:
            if row := self._arrays(split_line(line, layout.separator)):
                self._count = max(self._count, len(row["name"]))
                found |= row.keys()
        self._count = min(self._count, MAX_COLUMNS // 4)
        self._fields = ["name", *(name for name in MEASURED if name in found)]
        more = [f"field.{name}{slot}" for name in self._fields for slot in range(self._count)]
        units = dict(zip(layout.names, layout.units, strict=False))
        names = layout.names[: self._start] + more
        self.layout = replace(layout, names=names, units=[units.get(name, "") for name in names])

    def arranged(self, cells: list[str], is_whole: bool) -> list[str] | None:
        """None for a row that is no joint state. `is_whole` is whether its line has an end."""
        row = self._arrays(cells)
        if row is None or not (is_whole or tuple(row)[1:] == self._first_fields):
            return None
        arrays = (row.get(name, []) for name in self._fields)
        padded = (cell for own in arrays for cell in (*own, *[""] * (self._count - len(own))))
        return [*cells[: self._start], *padded]

    def _arrays(self, cells: list[str]) -> dict[str, list[str]] | None:
        if len(cells) < self._start:
            return None
        rest = [cell.strip() for cell in cells[self._start :]]
        count = len(list(takewhile(lambda cell: parse_number(cell) is None, rest)))
        fields, first = self._first_fields, self._first_count
        width = first * (1 + len(fields))
        is_padded = count < first and not any(rest[count:first])
        if len(rest) >= width and not any(rest[width:]) and (is_padded or count == 0):
            count = first  # Under the header's own columns, or its joints are called by numbers.
        else:
            while rest and not rest[-1]:
                rest.pop()
            arrays, spare = divmod(len(rest) - count, max(count, 1))
            if spare or arrays > len(MEASURED) or (rest and not count * arrays):
                return _by_field(rest, first, fields) if len(rest) == width else None
            if arrays == 2 != len(fields):
                self.notes = (_AMBIGUOUS,)
            if arrays != len(fields):
                fields = MEASURED[: arrays if arrays != 2 else 1]
        return _by_field(rest, count, fields)


def _by_field(cells: list[str], count: int, fields: tuple[str, ...]) -> dict[str, list[str]]:
    names = ("name", *fields)
    return {name: cells[place * count : (place + 1) * count] for place, name in enumerate(names)}
