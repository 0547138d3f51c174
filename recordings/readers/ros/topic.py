"""Gathers one topic's messages into arrays, a batch at a time."""

from array import array
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.files import MEGABYTE
from gapmeter.recordings.readers.limits import Budget
from gapmeter.recordings.readers.ros.layout import ColumnKey, Layout, Numbers, bulk_data
from gapmeter.recordings.readers.ros.storage import ZSTD_MAGIC, decompressor
from gapmeter.recordings.readers.ros.types import MessageType, UndecodableError

MAX_MESSAGE_BYTES = MEGABYTE
MAX_COLUMNS = 4096
HEADER_KEY = ColumnKey("", "@header")
_BATCH_ROWS = 2048
_BATCH_BYTES = 4 * MEGABYTE

Bytes = NDArray[np.uint8]


class Topic:
    """A topic's rows, in the order of the file.

    Attributes:
        keeps: Whether a column is worth its memory.
        expected_rows: What the file's index says, so that columns are allocated once.
        unused: The columns that were not kept.
        left_out: The fields that no column can hold.
        fault: Why the topic was given up, if it was.
    """

    def __init__(
        self, name: str, message: MessageType, keeps: Callable[[ColumnKey], bool], budget: Budget
    ) -> None:
        self.name, self.message, self.keeps, self._budget = name, message, keeps, budget
        self.expected_rows = 0
        self.unused: dict[ColumnKey, None] = {}
        self.left_out: set[str] = set()
        self.fault: UndecodableError | None = None
        self._received = array("d")
        self._batch: list[bytes] = []
        self._batch_bytes = 0
        self._columns: dict[ColumnKey, Floats] = {}
        self._capacity = 0
        self._width = 1
        self._spent = 0

    def add(self, received: float, data: bytes) -> None:
        if self.fault:
            return
        if data.startswith(ZSTD_MAGIC) and self.message.encoding == "cdr":
            data = decompressor(self._budget.path, "zstd").decompress(data, MAX_MESSAGE_BYTES + 1)
        self._received.append(received)
        self._batch.append(data)
        self._batch_bytes += len(data)
        if self._batch_bytes > _BATCH_BYTES or len(self._batch) == _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        if self.fault or not batch:
            return
        first = len(self._received) - len(batch)
        self._make_room(first)
        try:
            for layout, rows, messages in _by_layout(self.message, batch):
                self._store(layout, first + rows, messages)
        except UndecodableError as fault:
            self.give_up(fault)

    def give_up(self, fault: UndecodableError) -> None:
        self.fault = fault.with_traceback(None)
        self._columns.clear()
        self._width = 0
        self._reserve()

    def received(self) -> Floats:
        return np.frombuffer(self._received)

    def columns(self) -> dict[ColumnKey, Floats]:
        return {key: column[: len(self._received)] for key, column in self._columns.items()}

    def _make_room(self, first: int) -> None:
        rows = len(self._received)
        if rows > self._capacity:
            expected = self.expected_rows if self.expected_rows >= rows else rows + rows // 4
            self._reserve()
            self._capacity = expected
            for key, column in self._columns.items():
                self._columns[key] = np.empty((expected, *column.shape[1:]))
                self._columns[key][:first] = column[:first]
        for column in self._columns.values():
            column[first:rows] = np.nan

    def _store(self, layout: Layout, rows: Ints, messages: Bytes) -> None:
        self.left_out |= layout.left_out
        values = {}
        if layout.stamp:
            seconds, nanoseconds = (_extract(messages, part) for part in layout.stamp)
            values[HEADER_KEY] = seconds + nanoseconds / 1e9
        for key, numbers in layout.columns.items():
            if key in self._columns or (key not in self.unused and self.keeps(key)):
                values[key] = _extract(messages, numbers)
            else:
                self.unused[key] = None
        if len(self._columns.keys() | values.keys()) + len(self.unused) > MAX_COLUMNS:
            raise bulk_data()
        self._widen({key: block.shape[1:] for key, block in values.items()})
        for key, block in values.items():
            column = self._columns[key]
            if column.ndim == 1:
                column[rows] = block
            else:
                column[rows, : block.size // len(rows)] = block.reshape(len(rows), -1)

    def _widen(self, row_shapes: dict[ColumnKey, tuple[int, ...]]) -> None:
        """Adds the columns that are new, and extends those whose arrays have grown."""
        old = {key: self._columns[key] for key in row_shapes if key in self._columns}
        grown = {
            key: shape
            for key, shape in row_shapes.items()
            if key not in old or shape > old[key].shape[1:]
        }
        rows = len(self._received)
        for key, shape in grown.items():
            self._width += max(shape, default=1) - (old[key][0].size if key in old else 0)
        self._reserve()
        for key, shape in grown.items():
            column = self._columns[key] = np.empty((self._capacity, *shape))
            column[:rows] = np.nan
            if key in old:
                column[:rows, : old[key][0].size] = old[key][:rows].reshape(rows, -1)

    def _reserve(self) -> None:
        """Before the columns are allocated."""
        values = max(len(self._received), self.expected_rows) * self._width
        self._budget.reserve(values - self._spent)
        self._spent = values


def _by_layout(message: MessageType, batch: list[bytes]) -> Iterator[tuple[Layout, Ints, Bytes]]:
    """Each layout in a batch, with the rows that have it and their bytes, one message a row."""
    lengths = np.fromiter(map(len, batch), np.intp, len(batch))
    if lengths.max() > MAX_MESSAGE_BYTES:
        raise bulk_data()
    for length in dict.fromkeys(lengths.tolist()):
        rows = np.flatnonzero(lengths == length)
        joined = b"".join([batch[row] for row in rows.tolist()])
        messages = np.frombuffer(joined, np.uint8).reshape(len(rows), length)
        while len(rows):
            layout = Layout(message, batch[rows[0]])
            keys = messages.take(layout.key_bytes, axis=1)
            alike = (keys == keys[0]).all(axis=1)
            yield layout, rows[alike], messages[alike]
            rows, messages = rows[~alike], messages[~alike]


def _extract(messages: Bytes, numbers: Numbers) -> Floats:
    dtype = np.dtype(numbers.code)
    if isinstance(numbers.offsets, int):
        found = messages[:, numbers.offsets : numbers.offsets + dtype.itemsize].view(dtype)[:, 0]
    else:
        places = np.add.outer(numbers.offsets, np.arange(dtype.itemsize)).ravel()
        found = messages.take(places, axis=1).view(dtype)
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        return found.astype(np.float64)
