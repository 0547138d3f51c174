"""Gathers the numbers of a CSV file's columns, and remembers where their text was odd."""

from array import array
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.recordings.readers.csv.numbers import decimal_mark, parse_list, parse_number
from gapmeter.recordings.readers.table import Labels, folded, of_numbers
from gapmeter.recordings.recording import MAX_VALUES, constant


class Column:
    """Cells that hold lists, such as `[0.1, 0.2]`, make it an array of rows × items.

    Its buffer is sized from the share of the file that has been read, so it is seldom copied. While
    all values are the same, as a gain's often are, they are only counted.
    """

    def __init__(self, name: str, keeps_text: bool, share_read: Callable[[], float]) -> None:
        self.name, self._keeps_text, self._share_read = name, keeps_text, share_read
        self.first_text: tuple[int, str] | None = None
        self.first_with_mark: dict[str, tuple[int, str]] = {}
        self.size = self.list_length = 0
        self._buffer: Floats | None = None
        self._first = np.nan
        self._texts: dict[str, int] = {}
        self._text_rows, self._text_codes = array("q"), array("q")

    def values(self) -> Floats:
        flat = self._flat()
        return flat.reshape(-1, self.list_length) if self.list_length else flat

    def labels(self) -> Labels | None:
        """Its numbers, then its texts. None if it has kept no text."""
        if not self._texts:
            return None
        numbers = of_numbers(self.values())
        numbers.codes[self._text_rows] = np.add(self._text_codes, len(numbers.values))
        return folded(Labels(numbers.codes, [*numbers.values, *self._texts]))

    def width(self, cells: Sequence[str]) -> int:
        """How many numbers each cell gives, which the column's first cell decides."""
        if not self.size and (first := next(filter(str.strip, cells), None)):
            self.list_length = len(parse_list(first) or ())
        return self.list_length or 1

    def add_numbers(self, values: ArrayLike) -> None:
        more = np.asarray(values, np.float64).ravel()
        if not self.size:
            self._first = more[0]
        end = self.size + len(more)
        if self._buffer is not None or not _all_equal(more, self._first):
            if self._buffer is None or end > len(self._buffer):
                # Spare room takes no memory until it is written to.
                larger = np.empty(max(end, min(int(1.1 * end / self._share_read()), MAX_VALUES)))
                larger[: self.size] = self._flat()
                self._buffer = larger
            self._buffer[self.size : end] = more
        self.size = end

    def add_cells(self, cells: Sequence[str], line_numbers: Sequence[int]) -> None:
        """After `width` has seen them."""
        if self.list_length:
            self.add_numbers(list(map(self._parse_list, cells, line_numbers)))
            return
        try:
            values = [float(cell) for cell in cells]
        except ValueError:
            values = self._parse_cells(cells, line_numbers)
        else:
            marked = (row for row in zip(line_numbers, cells, strict=True) if "." in row[1])
            if "." not in self.first_with_mark and (first_marked := next(marked, None)):
                self.first_with_mark["."] = first_marked
        self.add_numbers(values)

    def _flat(self) -> Floats:
        if self._buffer is None:
            return constant(self._first, self.size)
        return self._buffer[: self.size]

    def _parse_cells(self, cells: Sequence[str], line_numbers: Sequence[int]) -> list[float]:
        parsed = {cell: parse_number(cell) for cell in set(cells)}
        values: list[float] = []
        for cell, line_number in zip(cells, line_numbers, strict=True):
            if (value := parsed[cell]) is None:
                self.first_text = self.first_text or (line_number, cell)
                if self._keeps_text:
                    self._text_rows.append(self.size + len(values))
                    self._text_codes.append(self._texts.setdefault(cell.strip(), len(self._texts)))
            elif mark := decimal_mark(cell):
                self.first_with_mark.setdefault(mark, (line_number, cell))
            values.append(np.nan if value is None else value)
        return values

    def _parse_list(self, cell: str, line_number: int) -> list[float]:
        items = parse_list(cell)
        if items is not None and len(items) == self.list_length:
            return items
        if cell.strip():
            self.first_text = self.first_text or (line_number, cell)
        return [np.nan] * self.list_length


def _all_equal(values: Floats, value: float) -> bool:
    return bool((np.isnan(values) if np.isnan(value) else values == value).all())


def column_faults(path: Path, columns: list[Column]) -> dict[str, InputError]:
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
            expected = (
                f"a list of {column.list_length} numbers" if column.list_length else "a number"
            )
            faults[column.name] = InputError(
                f"{path}, line {line}, column {column.name!r}",
                f"{cell.strip()[:40]!r} is not {expected}",
                "Write a plain number there (time in seconds or as an ISO date), empty the cell, "
                "or remove the row",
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
