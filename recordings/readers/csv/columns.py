"""Gathers the numbers of a CSV file's columns, and remembers where their text was odd."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.recordings.readers.csv.growing import GrowingArray
from gapmeter.recordings.readers.csv.numbers import decimal_mark, parse_list, parse_number
from gapmeter.recordings.readers.labels import Labels, folded, of_numbers


class Column:
    """Cells that hold lists, such as `[0.1, 0.2]`, make it an array of rows × items."""

    def __init__(self, name: str, keeps_text: bool, share_read: Callable[[], float]) -> None:
        self.name = name
        self.first_text: tuple[int, str] | None = None
        self.first_with_mark: dict[str, tuple[int, str]] = {}
        self._numbers = GrowingArray(share_read)
        self._list_length = 0
        self._keeps_text = keeps_text
        self._texts: dict[str, int] = {}
        self._text_rows, self._text_codes = GrowingArray(share_read), GrowingArray(share_read)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def holds_lists(self) -> bool:
        return self._list_length > 0

    @property
    def has_labels(self) -> bool:
        return bool(self._texts)

    def labels(self) -> Labels:
        """Its numbers, then its texts."""
        numbers, rows = of_numbers(self.values()), self._text_rows.values().astype(np.intp)
        numbers.codes[rows] = len(numbers.values) + self._text_codes.values()
        return folded(Labels(numbers.codes, [*numbers.values, *self._texts]))

    def add_numbers(self, values: Floats) -> None:
        self._numbers.extend(values)

    def width(self, cells: Sequence[str]) -> int:
        """How many numbers each cell gives, which the column's first cell decides."""
        if not self._numbers and (first := next(filter(str.strip, cells), None)):
            self._list_length = len(parse_list(first) or ())
        return self._list_length or 1

    def add_cells(self, cells: Sequence[str], line_numbers: Sequence[int]) -> None:
        """After `width` has seen them."""
        if self._list_length:
            self._numbers.extend(np.ravel(list(map(self._parse_list, cells, line_numbers))))
            return
        try:
            values = [float(cell) for cell in cells]
        except ValueError:
            values = list(map(self._parse, cells, line_numbers))
            if self._keeps_text:
                self._keep_texts(cells)
        else:
            if "." not in self.first_with_mark:
                marked = (row for row in zip(line_numbers, cells, strict=True) if "." in row[1])
                if first_marked := next(marked, None):
                    self.first_with_mark["."] = first_marked
        self._numbers.extend(values)

    def values(self) -> Floats:
        flat = self._numbers.values()
        return flat.reshape(-1, self._list_length) if self._list_length else flat

    def _keep_texts(self, cells: Sequence[str]) -> None:
        is_text = {cell: parse_number(cell) is None for cell in set(cells)}
        rows = [row for row, cell in enumerate(cells) if is_text[cell]]
        self._text_rows.extend(len(self) + np.array(rows))
        texts = self._texts
        self._text_codes.extend([texts.setdefault(cells[row].strip(), len(texts)) for row in rows])

    def _parse(self, cell: str, line_number: int) -> float:
        value = parse_number(cell)
        if value is None:
            self.first_text = self.first_text or (line_number, cell)
            return np.nan
        if mark := decimal_mark(cell):
            self.first_with_mark.setdefault(mark, (line_number, cell))
        return value

    def _parse_list(self, cell: str, line_number: int) -> list[float]:
        items = parse_list(cell)
        if items is not None and len(items) == self._list_length:
            return items
        if cell.strip():
            self.first_text = self.first_text or (line_number, cell)
        return [np.nan] * self._list_length

    def expected(self) -> str:
        return f"a list of {self._list_length} numbers" if self._list_length else "a number"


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
            faults[column.name] = InputError(
                f"{path}, line {line}, column {column.name!r}",
                f"{cell.strip()[:40]!r} is not {column.expected()}",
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
