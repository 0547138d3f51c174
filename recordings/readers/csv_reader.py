"""Reads delimited text, block by block, so that memory follows the numbers and not the text."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.errors import InputError
from gapmeter.files import MEGABYTE, check_readable, text_encoding
from gapmeter.recordings.readers.csv_layout import (
    COMMENT_MARKS,
    MAX_LINES_ABOVE_HEADER,
    Layout,
    find_layout,
    split_line,
)
from gapmeter.recordings.readers.csv_numbers import decimal_mark, parse_number
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import MAX_VALUES

MAX_BYTES = 8192 * MEGABYTE
MAX_LINE_LENGTH = MEGABYTE
_BLOCK_CELLS = 200_000

_Row = tuple[int, list[str]]


def read_csv(path: Path, time_column: str) -> list[Table]:
    check_readable(path, MAX_BYTES)
    with path.open(encoding=text_encoding(path), errors="replace") as file:
        lines = _lines(path, file)
        head = list(islice(lines, MAX_LINES_ABOVE_HEADER + 50))
        try:
            layout = find_layout(path, head, time_column)
            return [_read_body(path, layout, chain(head[layout.body_start :], lines))]
        except csv.Error as error:
            raise InputError(path, f"not valid CSV ({error})", "Check its quotes") from None


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{path}, line {number}", "longer than 1 MB", "Check that it is a CSV")
        yield line


def _read_body(path: Path, layout: Layout, lines: Iterable[str]) -> Table:
    notes: list[str] = []
    rows = _rows(path, layout, lines, notes)
    columns = {index: _Column(name) for index, name in enumerate(layout.names) if name}
    line_numbers = [np.empty(0, np.intp)]
    cell_count = 0
    while block := list(islice(rows, max(1, _BLOCK_CELLS // len(layout.names)))):
        cell_count += len(block) * len(columns)
        if cell_count > MAX_VALUES:
            raise InputError(path, f"more than {MAX_VALUES:,} cells", "Split the run")
        numbers = [number for number, _ in block]
        line_numbers.append(np.array(numbers))
        by_column = list(zip(*(cells for _, cells in block), strict=False))
        for index, column in columns.items():
            column.add(by_column[index], numbers)
    faults = _faults(path, list(columns.values()))
    return Table(
        path,
        columns={column.name: column.take() for column in columns.values()},
        units={column.name: layout.units[index] for index, column in columns.items()},
        faults=faults,
        lines=np.concatenate(line_numbers),
        notes=tuple(notes),
    )


def _rows(path: Path, layout: Layout, lines: Iterable[str], notes: list[str]) -> Iterator[_Row]:
    """The rows of data. One of the wrong width would shift values into other columns."""
    width = max(index for index, name in enumerate(layout.names) if name) + 1
    filler = f'{layout.separator}" \t\r\n\x1a\0'
    short: _Row | None = None
    for number, line in enumerate(lines, layout.body_start + 1):
        if not line.strip(filler) or _is_comment(line):
            continue
        if short is not None:
            raise _wrong_width(path, *short, width)
        cells = split_line(line, layout.separator)
        if len(cells) < width:
            short = number, cells
        elif any(cell.strip() for cell in cells[len(layout.names) :]):
            raise _wrong_width(path, number, cells, width)
        elif [cell.strip() for cell in cells[:2]] != layout.names[:2]:  # A repeated header.
            yield number, cells
    if short is not None:
        notes.append(f"the last row (line {short[0]}) is incomplete and is left out")


def _is_comment(line: str) -> bool:
    start = line.lstrip()
    return start.startswith(COMMENT_MARKS) and not start.startswith("#N/A")


def _wrong_width(path: Path, number: int, cells: list[str], width: int) -> InputError:
    return InputError(
        f"{path}, line {number}",
        f"{len(cells)} cells under a header of {width}",
        "Give every row one cell a column (decimal commas need quotes or another separator)",
    )


class _Column:
    """Gathers one column's numbers, and remembers where its text was odd."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.blocks: list[Floats] = [np.empty(0)]
        self.first_text: tuple[int, str] | None = None
        self.first_with_mark: dict[str, tuple[int, str]] = {}

    def add(self, cells: Sequence[str], line_numbers: Sequence[int]) -> None:
        try:
            values = np.array([float(cell) for cell in cells])
        except ValueError:
            values = np.array(list(map(self._parse, cells, line_numbers)))
        else:
            if "." not in self.first_with_mark:
                marked = (row for row in zip(line_numbers, cells, strict=True) if "." in row[1])
                if first := next(marked, None):
                    self.first_with_mark["."] = first
        self.blocks.append(values)

    def take(self) -> Floats:
        values, self.blocks = np.concatenate(self.blocks), []
        return values

    def _parse(self, cell: str, line_number: int) -> float:
        value = parse_number(cell)
        if value is None:
            self.first_text = self.first_text or (line_number, cell)
            return np.nan
        if mark := decimal_mark(cell):
            self.first_with_mark.setdefault(mark, (line_number, cell))
        return value


def _faults(path: Path, columns: list[_Column]) -> dict[str, InputError]:
    users = {mark: sum(mark in column.first_with_mark for column in columns) for mark in ".,"}
    # Among decimal points `1,234` may be a thousand, and so may `1.234` among decimal commas.
    odd_mark = "," if users["."] >= users[","] else "."
    faults = {}
    seen = set()
    for column in columns:
        if column.name in seen:
            faults[column.name] = InputError(
                path, f"two columns are called {column.name!r}", "Rename or remove one"
            )
        elif column.first_text:
            line, cell = column.first_text
            faults[column.name] = InputError(
                f"{path}, line {line}, column {column.name!r}",
                f"{cell.strip()[:40]!r} is not a number",
                "Write a plain number there (time in seconds), empty the cell, or remove the row",
            )
        elif odd_mark in column.first_with_mark:
            line, cell = column.first_with_mark[odd_mark]
            faults[column.name] = InputError(
                f"{path}, line {line}, column {column.name!r}",
                f"{cell.strip()!r} is ambiguous, as the file has both decimal points and commas",
                "Save it with one decimal mark and no thousands separators",
            )
        seen.add(column.name)
    return faults
