"""Reads delimited text, block by block, so that memory follows the numbers and not the text.

A library parses each regular block. Any other is read line by line, which can pass over what people
add to a table, and name the line and the cell that is wrong.
"""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, open_text
from gapmeter.recordings.readers.csv.columns import Column, column_faults
from gapmeter.recordings.readers.csv.layout import (
    MAX_LINES_ABOVE_HEADER,
    Layout,
    find_layout,
    is_comment,
    split_line,
)
from gapmeter.recordings.readers.csv.regular import parse_with_numpy, parse_with_pandas
from gapmeter.recordings.readers.csv.rostopic import (
    JointStateRows,
    holds_joint_states,
    with_joined_stamps,
)
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.recording import MAX_VALUES

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log")
MAX_BYTES = 8192 * MEGABYTE
# Long, since each call of pandas has a fixed cost.
_BLOCK_CHARACTERS = 6 * MEGABYTE
_HEAD_LINES = MAX_LINES_ABOVE_HEADER + 50
# From this size on, pandas repays the time and the memory that importing it takes.
_MIN_BYTES_FOR_PANDAS = 128 * MEGABYTE
MAX_LINE_LENGTH = MEGABYTE
_MAX_LINES_IN_A_CELL = 20
_OPENS_A_CELL = re.compile(r'(?:^|[,;\t|])"(?:[^"]|"")*$')
_CLOSES_A_CELL = re.compile(r'(?:[^"]|"")*(?<![,;\t|])"(?:[,;\t|]|$)')


def read_csv(path: Path, request: Request) -> list[Table]:
    with open_text(path, MAX_BYTES) as file:
        size = path.stat().st_size

        def share_read() -> float:
            return min(os.lseek(file.fileno(), 0, os.SEEK_CUR) / size, 1.0)

        try:
            head = list(islice(_read_lines(path, file), _HEAD_LINES))
            held: list[str] = []
            joined = [*_join_quoted_cells(head, held), *held]
            body = _Body(path, find_layout(path, joined, request.clocks), request, share_read)
            # The first block is short, as it is read cell by cell.
            block = "".join(head[body.layout.body_start :]) + _read_block(
                file, _BLOCK_CHARACTERS // 16
            )
            while block:
                body.add(block)
                request.progress(share_read())
                block = _read_block(file, _BLOCK_CHARACTERS)
            return [with_joined_stamps(body.table())]
        except csv.Error as error:
            raise InputError(path, f"not valid CSV ({error})", "Check its quotes") from None


def has_column(path: Path, name: str) -> bool:
    """By its first line alone, where gapmeter writes the header."""
    with open_text(path, MAX_BYTES) as file:
        return name in re.split(r'[,;|"\s]', file.readline(MAX_LINE_LENGTH).casefold())


def column_names(path: Path, clocks: tuple[str, ...]) -> list[str]:
    """Empty unless it starts as a table of numbers does."""
    try:
        with open_text(path, MAX_BYTES) as file:
            head = list(islice(_read_lines(path, file), _HEAD_LINES))
        return find_layout(path, head, clocks).names
    except (InputError, csv.Error):
        return []


class _Body:
    """The rows of data. One of the wrong width would shift values into other columns."""

    def __init__(
        self, path: Path, layout: Layout, request: Request, share_read: Callable[[], float]
    ) -> None:
        self._states: JointStateRows | None = None
        if holds_joint_states(layout):
            with open_text(path, MAX_BYTES) as file:
                lines = islice(_read_lines(path, file), layout.body_start, None)
                self._states = JointStateRows(layout, lines)
        self._path, self.layout = path, self._states.layout if self._states else layout
        is_large = path.stat().st_size >= _MIN_BYTES_FOR_PANDAS
        self._parse = parse_with_pandas if is_large else parse_with_numpy
        if is_large:
            # glibc keeps free memory up to twice the largest allocation that it has seen freed.
            # Without this one, it gives pandas new pages for each block: a fifth of the time.
            np.empty(5 * _BLOCK_CHARACTERS, np.uint8)
        self._columns = {
            i: Column(name, request.is_label(name), share_read)
            for i, name in enumerate(_distinct(self.layout))
            if name
        }
        self._full_width = max(self._columns) + 1
        # Columns past one with no name are a table of their own, which may end at any row.
        beside = (i for i in range(min(self._columns), self._full_width) if i not in self._columns)
        self._min_width = next(beside, self._full_width)
        self._next_line = layout.body_start + 1
        self._line_numbers = [np.empty(0, np.intp)]
        self._open_cell: list[str] = []
        self._short: tuple[int, list[str]] | None = None

    def add(self, block: str) -> None:
        if not self._add_regular(block):
            first = self._next_line + len(self._open_cell)
            lines = _read_lines(self._path, io.StringIO(block), first)
            for batch in _batches(_join_quoted_cells(lines, self._open_cell), self._full_width):
                self._add_lines(batch)
        self._check_size(coming=0)

    def table(self) -> Table:
        self._add_lines(self._open_cell)
        columns, units = self._columns, self.layout.units
        cut = self._short and f"the last row (line {self._short[0]}) is incomplete and is left out"
        return Table(
            self._path,
            columns={column.name: column.values() for column in columns.values()},
            units={column.name: units[index] for index, column in columns.items()},
            faults=column_faults(self._path, list(columns.values())),
            lines=np.concatenate(self._line_numbers),
            notes=(*([cut] if cut else ()), *(self._states.notes if self._states else ())),
            texts={c.name: c.first_text[1].strip() for c in columns.values() if c.first_text},
            labels={c.name: own for c in columns.values() if (own := c.labels())},
        )

    def _add_regular(self, block: str) -> bool:
        """False if the block has to be read line by line."""
        columns = self._columns.values()
        marks = {mark for column in columns for mark in column.first_with_mark}
        # The first rows are read cell by cell, to learn how each column is written.
        is_known = len(self._line_numbers) > 1 and len(marks) < 2
        is_special = self._states or any(column.list_length for column in columns)
        if not is_known or is_special or self._short or self._open_cell:
            return False
        if _may_have_long_line(block):
            return False
        parsed = self._parse(block, self.layout, "," if "," in marks else ".")
        if parsed is None:
            return False
        line_numbers = range(self._next_line, self._next_line + len(parsed[0]))
        self._next_line = line_numbers.stop
        self._line_numbers.append(np.arange(line_numbers.start, line_numbers.stop))
        for index, column in self._columns.items():
            if isinstance(cells := parsed[index], list):
                column.add_cells(cells, line_numbers)
            else:
                column.add_numbers(cells)
        return True

    def _add_lines(self, lines: list[str]) -> None:
        first, self._next_line = self._next_line, self._next_line + len(lines)
        if not (rows := list(self._rows(lines, first))):
            return
        line_numbers = [number for number, _ in rows]
        self._line_numbers.append(np.array(line_numbers))
        by_column = list(zip(*(cells for _, cells in rows), strict=False))
        # An empty cell among lists stands for a whole list, so few bytes can ask for many.
        width = sum(column.width(by_column[index]) for index, column in self._columns.items())
        self._check_size(coming=width * len(rows))
        for index, column in self._columns.items():
            column.add_cells(by_column[index], line_numbers)

    def _check_size(self, coming: int) -> None:
        if sum(column.size for column in self._columns.values()) + coming > MAX_VALUES:
            raise InputError(self._path, f"more than {MAX_VALUES:,} cells", "Split the run")

    def _rows(self, lines: list[str], first: int) -> Iterator[tuple[int, list[str]]]:
        names, mark = self.layout.names, self.layout.separator
        filler = f'{mark}" \t\r\n\x1a\0'
        for number, line in enumerate(lines, first):
            if not line.strip(filler) or is_comment(line):
                continue
            if self._short is not None:
                raise self._wrong_width(*self._short)
            cells = split_line(line, mark)
            laid_out = self._states.arranged(cells, line[-1] == "\n") if self._states else cells
            if laid_out is None or len(cells := laid_out) < self._min_width:
                self._short = number, cells
            elif self._overflows(cells):
                raise self._wrong_width(number, cells)
            elif [cell.strip() for cell in cells[:2]] != names[:2]:  # A repeated header.
                yield number, cells + [""] * (self._full_width - len(cells))

    def _overflows(self, cells: list[str]) -> bool:
        ends_at_gap = self._min_width < len(cells) < self._full_width
        extra = cells[self._min_width :] if ends_at_gap else cells[len(self.layout.names) :]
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


def _batches(lines: Iterable[str], width: int) -> Iterator[list[str]]:
    """Short rows are filled up to `width`, so they count for more than their text."""
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line) + width
        if size > _BLOCK_CHARACTERS // 4:
            yield batch
            batch, size = [], 0
    yield batch


def _read_block(file: TextIO, characters: int) -> str:
    """About that many characters, up to the end of a line."""
    block = file.read(characters)
    block += file.readline(MAX_LINE_LENGTH)  # Unlike `+`, this seldom copies the block.
    return block


def _read_lines(path: Path, file: TextIO, first_number: int = 1) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), first_number):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{path}, line {number}", "longer than 1 MB", "Check that it is a CSV")
        yield line


def _may_have_long_line(block: str) -> bool:
    step = MAX_LINE_LENGTH // 2
    return any(block.find("\n", at, at + step) < 0 for at in range(0, len(block) - step + 1, step))


def _join_quoted_cells(lines: Iterable[str], held: list[str]) -> Iterator[str]:
    """Joins the lines of a quoted cell. Empty lines take their place, to keep the numbering.

    `held` has the lines of a cell that is still open, before the call and after it. A parser would
    take a stray quote for the start of a cell that swallows the rows after it.
    """
    for line in lines:
        is_odd = line.count('"') % 2
        if held and is_odd and _CLOSES_A_CELL.match(line):
            yield "".join([*held, line]).replace("\n", " ").rstrip(" ") + "\n"
            yield from ["\n"] * len(held)
            held.clear()
            continue
        if held and (is_odd or len(held) == _MAX_LINES_IN_A_CELL):
            yield from held
            held.clear()
        if held or (is_odd and _OPENS_A_CELL.search(line)):
            held.append(line)
        else:
            yield line
