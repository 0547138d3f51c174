"""Finds the header row and the separator of a CSV file, however it was saved."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gapmeter.errors import InputError
from gapmeter.recordings.readers.csv_numbers import parse_number
from gapmeter.recordings.units import is_time_unit

MAX_LINES_ABOVE_HEADER = 200
MAX_COLUMNS = 10_000
COMMENT_MARKS = ("#", "//", "%")
BLANKS = " "
_SEPARATORS = (",", ";", "\t", "|", BLANKS)
_NAME_WITH_UNIT = re.compile(r"(.*?)[(\[]([^\d(\[].{0,15})[)\]]")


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


def find_layout(path: Path, head: Sequence[str], time_column: str) -> Layout:
    """The header is the first line that names the time column and has numbers beneath it."""
    headers = [
        (number, separator)
        for number, line in enumerate(head[:MAX_LINES_ABOVE_HEADER])
        for separator in _SEPARATORS
        if time_column.casefold() in line.casefold()
    ]
    layouts = [_layout(head, *header, time_column) for header in headers]
    found = [layout for layout in layouts if layout is not None]
    if not found:
        first = next((line.strip() for line in head if line.strip()), "")
        raise InputError(
            path,
            f"found no header with a column {time_column!r} that has numbers beneath it "
            f"(the file starts with {first[:80]!r})",
            f"Call the column of seconds {time_column!r}, or name it under [log] in robot.toml",
        )
    # A title can name the time too, but the real header is the wider line.
    layout = max(found, key=lambda item: (item.separator != BLANKS, sum(map(bool, item.names))))
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(path, f"more than {MAX_COLUMNS:,} columns", "Keep only the joints' own")
    return layout


def _layout(head: Sequence[str], number: int, separator: str, time_column: str) -> Layout | None:
    header = head[number].lstrip("#%/\ufeff")  # NumPy writes the header as a comment.
    named = [_name_and_unit(cell, time_column) for cell in split_line(header, separator)]
    names, units = [name for name, _ in named], [unit for _, unit in named]
    folded = [name.casefold() for name in names]
    if len(names) < 2 or time_column.casefold() not in folded:
        return None
    time_index = folded.index(time_column.casefold())
    body_start = number + 1
    for below, line in enumerate(head[body_start:], body_start):
        cells = split_line(line, separator)
        if line.lstrip().startswith(COMMENT_MARKS) or len(cells) <= time_index:
            continue
        if is_time_unit(cells[time_index]):
            units = [cell.strip() for cell in cells] + [""] * (len(names) - len(cells))
            body_start = below + 1
        elif not any(cell.strip() for cell in cells):
            continue
        elif all(parse_number(cell) is None for cell in cells if cell.strip()):
            return None
        elif cells[time_index].strip():
            return Layout(separator, names, units, body_start)
    return None


def _name_and_unit(cell: str, time_column: str) -> tuple[str, str]:
    name = cell.strip().strip("'\u200b")
    match = _NAME_WITH_UNIT.fullmatch(name)
    if match is None or name.casefold() == time_column.casefold():
        return name, ""
    return match[1].strip(), match[2]
