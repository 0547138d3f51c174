"""Reads the columns of a Parquet file, one at a time and only if they are needed."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.extras import require
from gapmeter.core.files import MEGABYTE
from gapmeter.recordings.readers.array_catalog import (
    NOT_NUMBERS,
    Catalog,
    Flaw,
    Shape,
    lists_joints,
)
from gapmeter.recordings.readers.limits import BLOCK_BYTES, MAX_DEPTH, Budget, reading
from gapmeter.recordings.readers.table import Request, Table

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UNNAMED_INDEX = "__index_level_0__"
_TEXTS_AT_ONCE = 10_000
_RAGGED = Flaw("holds lists of differing lengths", "Give every row the same number of values")


@dataclass(frozen=True)
class Column:
    """One stored column, as the file's footer describes it.

    Attributes:
        number: Its place among the stored columns.
        content: "numbers", "seconds", "text" or "other".
        shape: For lists an estimate, since a missing list counts as one value.
    """

    name: str
    number: int
    content: str
    shape: Shape
    depth: int

    @property
    def is_numeric(self) -> bool:
        return self.content in ("numbers", "seconds")


class ParquetColumns:
    """An open Parquet file. A struct's fields are columns, named `struct.field`."""

    def __init__(self, arrow: Any, file: Any) -> None:
        self._arrow = arrow
        self._file = file
        footer = file.metadata
        self._groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
        self.rows: int = sum(group.num_rows for group in self._groups)
        if self.rows != footer.num_rows or any(group.num_rows < 0 for group in self._groups):
            raise ValueError("its counts of rows disagree")

    def columns(self) -> Iterator[Column]:
        leaves = (
            leaf
            for field in self._file.schema_arrow
            for leaf in self._leaves(field.name, field.type)
        )
        for number, (name, content, lists, depth) in enumerate(leaves):
            shape = (self.rows, *[1] * lists)
            if lists == 1:
                shape = (self.rows, -(-self._stored_values(number) // max(self.rows, 1)))
            yield Column(name, number, content if lists < 2 else "other", shape, depth)

    def range_index(self) -> tuple[str, range] | None:
        """pandas keeps an evenly rising index in the footer instead of in a column."""
        for index in (self._file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and index.get("kind") == "range":
                values = range(index["start"], index["stop"], index["step"])
                if len(values) == self.rows:
                    return str(index["name"] or ""), values
        return None

    def first_list(self, column: Column) -> list[object]:
        return list(next(self._batches(column, 1))[0].as_py() or ())

    def texts(self, column: Column) -> Iterator[str]:
        """A list of texts is written as Python does."""
        for batch in self._batches(column, _TEXTS_AT_ONCE):
            yield from ("" if item is None else str(item) for item in batch.to_pylist())

    def read(self, column: Column, budget: Budget) -> Floats | Flaw:
        """The budget has room for the column's estimate, and is asked for any more."""
        estimate = math.prod(column.shape[1:])
        values = np.empty(self.rows) if len(column.shape) == 1 else None
        end = 0
        for batch in self._batches(column, max(1, BLOCK_BYTES // (8 * max(estimate, 1)))):
            start, end = end, end + len(batch)
            if values is not None and values.ndim == 1:
                values[start:end] = self._floats(batch)
            elif (lengths := batch.value_lengths().fill_null(0).to_numpy()).any():
                if values is None:
                    budget.reserve(self.rows * max(0, int(lengths.max()) - estimate))
                    values = np.full((self.rows, lengths.max()), np.nan)
                present, width = lengths > 0, values.shape[-1]
                if (lengths[present] != width).any():
                    return _RAGGED
                values[start:end][present] = self._floats(batch.flatten()).reshape(-1, width)
            budget.advance(len(batch) * estimate)
        if end != self.rows:
            raise ValueError(f"{column.name!r} has {end:,} of its {self.rows:,} rows")
        return np.full(self.rows, np.nan) if values is None else values

    def _stored_values(self, number: int) -> int:
        total = 0
        for place, group in enumerate(self._groups):
            # On a damaged footer `group.column` aborts the process. Reading no rows raises instead.
            next(self._file.reader.iter_batches(0, [place], [number], use_threads=False), None)
            total += abs(group.column(number).num_values)
        return total

    def _leaves(
        self, name: str, kind: Any, lists: int = 0, depth: int = 0
    ) -> Iterator[tuple[str, str, int, int]]:
        """In stored order: each column's name, content, enclosing lists and nesting depth."""
        types = self._arrow.types
        kind = getattr(kind, "storage_type", kind)
        kind = kind.value_type if types.is_dictionary(kind) else kind
        if depth > 4 * MAX_DEPTH:
            raise ValueError("its columns are nested too deeply")
        if types.is_struct(kind):
            for field in kind:
                # A struct within a list is no table of rows × values.
                yield from self._leaves(f"{name}.{field.name}", field.type, 2 * lists, depth + 1)
        elif types.is_nested(kind):
            yield from self._leaves(name, kind.field(0).type, min(lists + 1, 2), depth + 1)
        else:
            yield name, self._content(kind), min(lists, 2), depth

    def _content(self, kind: Any) -> str:
        types = self._arrow.types
        if types.is_timestamp(kind) or types.is_duration(kind) or types.is_time(kind):
            return "seconds"
        numeric = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal)
        if types.is_null(kind) or any(test(kind) for test in numeric):
            return "numbers"
        return "text" if "string" in str(kind) else "other"

    def _batches(self, column: Column, rows: int) -> Iterator[Any]:
        # By number, since the name `a.b` could be a column's or that of a struct's field.
        batches = self._file.reader.iter_batches(
            rows, range(len(self._groups)), column_indices=[column.number], use_threads=False
        )
        for batch in batches:
            array = batch.column(0)
            array.validate(full=True)
            while self._arrow.types.is_struct((array := getattr(array, "storage", array)).type):
                array = array.flatten()[0]
            yield array

    def _floats(self, array: Any) -> Floats:
        arrow, array = self._arrow, getattr(array, "storage", array)
        if arrow.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        ticks = 1
        if self._content(array.type) == "seconds":
            ticks = _TICKS_A_SECOND[array.type.unit]
            array = array.view(arrow.int64() if array.type.bit_width == 64 else arrow.int32())
        floats: Floats = array.cast(arrow.float64(), safe=False).to_numpy(zero_copy_only=False)
        return floats if ticks == 1 else floats / ticks


@contextmanager
def open_parquet(path: Path) -> Iterator[ParquetColumns]:
    arrow, parquet = (require(name, "parquet", path) for name in ("pyarrow", "pyarrow.parquet"))
    # A file object, since pyarrow would take some paths for the addresses of servers.
    with reading(path, "Parquet"), path.open("rb") as source:
        file = parquet.ParquetFile(
            source, buffer_size=MEGABYTE, pre_buffer=False, page_checksum_verification=True
        )
        yield ParquetColumns(arrow, file)


def read_parquet(path: Path, request: Request) -> list[Table]:
    catalog = Catalog(path, request)
    with open_parquet(path) as file:
        for column in file.columns():
            catalog.count_member(column.depth)
            _describe(catalog, file, column)
        if index := file.range_index():
            name, rows = index
            if name or catalog.is_named("index"):
                load = partial(np.arange, rows.start, rows.stop, rows.step, dtype=np.float64)
                catalog.add(name or "index", (len(rows),), load, unit="")
        return [catalog.table()]


def _describe(catalog: Catalog, file: ParquetColumns, column: Column) -> None:
    name = "index" if column.name == _UNNAMED_INDEX else column.name
    if column.is_numeric:
        load = partial(file.read, column, catalog.budget)
        catalog.add(name, column.shape, load, unit="s" if column.content == "seconds" else "")
    elif column.content == "text":
        if len(column.shape) == 2 and lists_joints(name, column.shape[1:]):
            catalog.note_joint_names(name, file.first_list(column))
        catalog.add_labels(name, column.shape[:1], partial(file.texts, column))
    else:
        catalog.skip(name, NOT_NUMBERS)
