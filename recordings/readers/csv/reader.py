"""Reads delimited text, block by block, so that memory follows the numbers and not the text."""

import csv
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, check_readable, text_encoding
from gapmeter.recordings.readers.csv.columns import Column, column_faults
from gapmeter.recordings.readers.csv.layout import (
    BLANKS,
    COMMENT_MARKS,
    MAX_LINES_ABOVE_HEADER,
    Layout,
    find_layout,
    split_line,
)
from gapmeter.recordings.readers.csv.rostopic import JointStateRows, holds_joint_states
from gapmeter.recordings.readers.split_stamps import with_joined_stamps
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.recording import MAX_VALUES

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log")
MAX_BYTES = 8192 * MEGABYTE
MAX_LINE_LENGTH = MEGABYTE
_BLOCK_CHARACTERS = 2 * MEGABYTE
_HEAD_LINES = MAX_LINES_ABOVE_HEADER + 50
_MAX_LINES_IN_A_CELL = 20
_OPENS_A_CELL = re.compile(r'(?:^|[,;\t|])"(?:[^"]|"")*$')
_CLOSES_A_CELL = re.compile(r'(?:[^"]|"")*(?<![,;\t|])"(?:[,;\t|]|$)')


def read_csv(path: Path, request: Request) -> list[Table]:
    check_readable(path, MAX_BYTES)
    size = path.stat().st_size
    with path.open(encoding=text_encoding(path), errors="replace") as file:
        lines = _with_cells_unbroken(_lines(path, file))
        head = list(islice(lines, _HEAD_LINES))
        try:
            layout = find_layout(path, head, request.clocks)
            states = _joint_states(path, layout) if holds_joint_states(layout) else None
            body = _Body(path, states.layout if states else layout, request, states)
            for block in _blocks(chain(head[layout.body_start :], lines), len(layout.names)):
                body.add(block)
                request.progress(os.lseek(file.fileno(), 0, os.SEEK_CUR) / size)
        except csv.Error as error:
            raise InputError(path, f"not valid CSV ({error})", "Check its quotes") from None
    return [with_joined_stamps(body.table())]


def has_column(path: Path, name: str) -> bool:
    """By its first line alone, where gapmeter writes the header."""
    check_readable(path, MAX_BYTES)
    with path.open(encoding=text_encoding(path), errors="replace") as file:
        return name in re.split(r'[,;|"\s]', file.readline(MAX_LINE_LENGTH).casefold())


def column_names(path: Path, clocks: tuple[str, ...]) -> list[str]:
    """Empty unless it starts as a table of numbers does."""
    try:
        check_readable(path, MAX_BYTES)
        with path.open(encoding=text_encoding(path), errors="replace") as file:
            head = list(islice(_lines(path, file), _HEAD_LINES))
        return find_layout(path, head, clocks).names
    except (InputError, csv.Error):
        return []


def _joint_states(path: Path, layout: Layout) -> JointStateRows:
    with path.open(encoding=text_encoding(path), errors="replace") as file:
        return JointStateRows(layout, islice(_lines(path, file), layout.body_start, None))


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{path}, line {number}", "longer than 1 MB", "Check that it is a CSV")
        yield line


def _with_cells_unbroken(lines: Iterator[str]) -> Iterator[str]:
    """Joins the lines of a quoted cell. Empty lines take their place, to keep the numbering."""
    held: list[str] = []
    for line in lines:
        is_odd = line.count('"') % 2
        if held and is_odd and _CLOSES_A_CELL.match(line):
            yield "".join([*held, line]).replace("\n", " ").rstrip(" ") + "\n"
            yield from ["\n"] * len(held)
            held = []
            continue
        if held and (is_odd or len(held) == _MAX_LINES_IN_A_CELL):
            yield from held
            held = []
        if held or (is_odd and _OPENS_A_CELL.search(line)):
            held.append(line)
        else:
            yield line
    yield from held


def _blocks(lines: Iterator[str], width: int) -> Iterator[list[str]]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line) + width
        if size > _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    yield block


class _Body:
    """The rows of data. One of the wrong width would shift values into other columns."""

    def __init__(
        self, path: Path, layout: Layout, request: Request, states: JointStateRows | None
    ) -> None:
        self._path, self._layout, self._states = path, layout, states
        self._columns = {
            i: Column(name, request.is_label(name))
            for i, name in enumerate(_distinct(layout))
            if name
        }
        self._full_width = max(self._columns) + 1
        # Columns past one with no name are a table of their own, which may end at any row.
        beside = (i for i in range(min(self._columns), self._full_width) if i not in self._columns)
        self._least_width = next(beside, self._full_width)
        self._next_line = layout.body_start + 1
        self._line_numbers = [np.empty(0, np.intp)]
        self._short: tuple[int, list[str]] | None = None

    def add(self, lines: list[str]) -> None:
        first, self._next_line = self._next_line, self._next_line + len(lines)
        # The first block goes cell by cell, to learn how each column is written.
        is_plain = len(self._line_numbers) > 1 and self._short is None and not self._states
        if is_plain and (numbers := self._plain_numbers(lines)) is not None:
            self._line_numbers.append(np.arange(first, self._next_line))
            for index, column in self._columns.items():
                column.add_numbers(numbers[:, index])
        elif rows := list(self._rows(lines, first)):
            line_numbers = [number for number, _ in rows]
            self._line_numbers.append(np.array(line_numbers))
            by_column = list(zip(*(cells for _, cells in rows), strict=False))
            # An empty cell among lists stands for a whole list, so few bytes can ask for many.
            width = sum(column.width(by_column[index]) for index, column in self._columns.items())
            self._check_size(coming=width * len(rows))
            for index, column in self._columns.items():
                column.add_cells(by_column[index], line_numbers)
        self._check_size(coming=0)

    def _check_size(self, coming: int) -> None:
        if sum(map(len, self._columns.values())) + coming > MAX_VALUES:
            raise InputError(self._path, f"more than {MAX_VALUES:,} cells", "Split the run")

    def table(self) -> Table:
        columns, units = self._columns, self._layout.units
        cut = self._short and f"the last row (line {self._short[0]}) is incomplete and is left out"
        return Table(
            self._path,
            columns={column.name: column.values() for column in columns.values()},
            units={column.name: units[index] for index, column in columns.items()},
            faults=column_faults(self._path, list(columns.values())),
            lines=np.concatenate(self._line_numbers),
            notes=(*([cut] if cut else ()), *(self._states.notes if self._states else ())),
            texts={c.name: c.first_text[1].strip() for c in columns.values() if c.first_text},
            labels={c.name: c.labels() for c in columns.values() if c.has_labels},
        )

    def _plain_numbers(self, lines: list[str]) -> Floats | None:
        """Several times faster, for a block in which every cell is a number with no comma."""
        columns, mark = self._columns.values(), self._layout.separator
        if any("," in item.first_with_mark or item.holds_lists for item in columns):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                delimiter = None if mark == BLANKS else mark
                numbers = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        return numbers if numbers.shape == (len(lines), len(self._layout.names)) else None

    def _rows(self, lines: list[str], first: int) -> Iterator[tuple[int, list[str]]]:
        names, mark = self._layout.names, self._layout.separator
        filler = f'{mark}" \t\r\n\x1a\0'
        for number, line in enumerate(lines, first):
            if not line.strip(filler) or _is_comment(line):
                continue
            if self._short is not None:
                raise self._wrong_width(*self._short)
            cells = split_line(line, mark)
            laid_out = self._states.arranged(cells, line[-1] == "\n") if self._states else cells
            if laid_out is None or len(cells := laid_out) < self._least_width:
                self._short = number, cells
            elif self._overflows(cells):
                raise self._wrong_width(number, cells)
            elif [cell.strip() for cell in cells[:2]] != names[:2]:  # A repeated header.
                yield number, cells + [""] * (self._full_width - len(cells))

    def _overflows(self, cells: list[str]) -> bool:
        ends_at_gap = self._least_width < len(cells) < self._full_width
        extra = cells[self._least_width :] if ends_at_gap else cells[len(self._layout.names) :]
        return any(cell.strip() for cell in extra[: 1 if ends_at_gap else None])

    def _wrong_width(self, number: int, cells: list[str]) -> InputError:
        return InputError(
            f"{self._path}, line {number}",
            f"{len(cells)} cells under a header of {self._full_width}",
            "Give every row one cell a column (decimal commas need quotes or another separator)",
        )


def _distinct(layout: Layout) -> list[str]:
    """Columns that differ only in their unit keep it in their names."""
    spellings = Counter(name for name, _ in set(zip(layout.names, layout.units, strict=False)))
    return [
        f"{name} [{unit}]" if name and unit and spellings[name] > 1 else name
        for name, unit in zip(layout.names, layout.units, strict=False)
    ]


def _is_comment(line: str) -> bool:
    start = line.lstrip()
    return start.startswith(COMMENT_MARKS) and not start.startswith("#N/A")
