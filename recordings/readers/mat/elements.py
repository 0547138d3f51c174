"""The bytes of a MAT file of versions 5 to 7: tags, array headers and numbers."""

import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gapmeter.core.files import MEGABYTE
from gapmeter.recordings.readers.array_files import BLOCK_BYTES, MAX_NAME_BYTES, Shape

# The format's codes for the types of data elements, and for the classes of arrays.
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_NUMBER_TYPES |= {12: "i8", 13: "u8"}
_MATRIX, COMPRESSED, _UTF8 = 14, 15, 16
CELL, STRUCT, CHAR, SPARSE, _OPAQUE = 1, 2, 4, 5, 17
NUMERIC_CLASSES = range(6, 16)
_COMPLEX_FLAG = 0x800


class Variable:
    """The bytes of one variable of versions 5 to 7, unpacked as they are read."""

    def __init__(self, file: IO[bytes], order: str, start: int, end: int, packed: bool) -> None:
        self.order = order
        self.position = 0
        self._file = file
        self._start = self._next = start
        self._end = end
        self._packed = packed
        self._inflater = zlib.decompressobj()

    def seek(self, position: int) -> None:
        if position < self.position or not self._packed:
            self.position = 0 if self._packed else position
            self._next = self._start + self.position
            self._inflater = zlib.decompressobj()
        while self.position < position:
            self.read(min(position - self.position, BLOCK_BYTES))

    def read(self, count: int) -> bytes:
        data = self._inflate(count) if self._packed else self._stored(count)
        if len(data) < count:
            raise ValueError("a variable is shorter than its header says")
        self.position += count
        return data

    def check_end(self) -> None:
        """Packed data are only known to be sound once their checksum has been reached."""
        if self._packed:
            self._inflate(8)
            if not self._inflater.eof:
                raise ValueError("a variable does not end where its header says")
            self.seek(0)  # Frees the inflater's buffers.

    def tag(self) -> tuple[int, int, int]:
        """The next element's type, its size in bytes, and where the one after it starts."""
        (word,) = struct.unpack(f"{self.order}I", self.read(4))
        if word >> 16:  # Up to four bytes are kept within the tag.
            return word & 0xFFFF, min(word >> 16, 4), self.position + 4
        (size,) = struct.unpack(f"{self.order}I", self.read(4))
        return word, size, self.position + size + -size % 8

    def element(self, max_bytes: int = MAX_NAME_BYTES) -> tuple[int, bytes]:
        kind, size, end = self.tag()
        if size > max_bytes:
            raise ValueError("a variable's header is too long")
        return kind, self.read(end - self.position)[:size]

    def integers(self) -> Shape:
        return tuple(np.frombuffer(self.element()[1], f"{self.order}i4").tolist())

    def character_codes(self, max_bytes: int) -> NDArray[Any]:
        kind, data = self.element(max_bytes)
        if kind == _UTF8:
            return np.array([ord(letter) for letter in data.decode(errors="replace")])
        return np.frombuffer(data, self.order + _NUMBER_TYPES.get(kind, "u2"))

    def _stored(self, count: int) -> bytes:
        self._file.seek(self._next)
        data = self._file.read(max(0, min(count, self._end - self._next)))
        self._next += len(data)
        return data

    def _inflate(self, count: int) -> bytes:
        pieces = []
        while count and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._stored(min(count + 256, MEGABYTE))
            pieces.append(self._inflater.decompress(packed, count))
            count -= len(pieces[-1])
            if not packed and not pieces[-1]:
                break
        return b"".join(pieces)


class Matrix(NamedTuple):
    """An array's header. `end` is where the next array starts."""

    name: str
    kind: int
    dimensions: Shape
    is_complex: bool
    end: int


def read_matrix(variable: Variable) -> Matrix:
    kind, size, end = variable.tag()
    if kind != _MATRIX:
        raise ValueError("a variable is not an array")
    if size == 0:
        return Matrix("", NUMERIC_CLASSES[0], (0, 0), False, end)
    flags = variable.integers()[0]
    dimensions = () if flags & 0xFF == _OPAQUE else variable.integers()
    name = variable.element()[1].decode(errors="replace")
    return Matrix(name, flags & 0xFF, dimensions, bool(flags & _COMPLEX_FLAG), end)


def number_blocks(
    variable: Variable, position: int, size: int, is_whole_variable: bool, fields: list[str]
) -> Iterator[NDArray[Any]]:
    variable.seek(position)
    kind, byte_count, _ = variable.tag()  # MATLAB stores whole doubles in a narrower type.
    if kind not in _NUMBER_TYPES:
        raise ValueError("an array's numbers are of no known type")
    dtype = np.dtype(variable.order + _NUMBER_TYPES[kind])
    if byte_count != size * dtype.itemsize:
        raise ValueError("an array's size is not what its header says")
    for start in range(0, byte_count, BLOCK_BYTES):
        yield np.frombuffer(variable.read(min(BLOCK_BYTES, byte_count - start)), dtype)
    if is_whole_variable:
        variable.check_end()
