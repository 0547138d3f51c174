"""Reads MATLAB's MAT files: versions 5 to 7, and 7.3, which is HDF5.

scipy.io.loadmat (1.17) cannot list or skip a struct's fields, and allocates whatever a field's
header claims. One changed byte in an array's tag can crash the process, which no check of sizes
prevents. So versions 5 to 7 are walked here.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE
from gapmeter.recordings.readers import hdf5
from gapmeter.recordings.readers.array_catalog import (
    COMPLEX,
    TEXT,
    Catalog,
    Flaw,
    Shape,
    lists_joints,
)
from gapmeter.recordings.readers.limits import BLOCK_BYTES, MAX_NAME_BYTES, Budget, reading
from gapmeter.recordings.readers.table import Request, Table

# The format's codes for the types of data elements, and for the classes of arrays.
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_NUMBER_TYPES |= {12: "i8", 13: "u8"}
_MATRIX, COMPRESSED, _UTF8 = 14, 15, 16
CELL, STRUCT, CHAR, SPARSE, _OPAQUE = 1, 2, 4, 5, 17
NUMERIC_CLASSES = range(6, 16)
_COMPLEX_FLAG = 0x800
_HEADER_BYTES = 128
_BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
_VERSION_7_3 = 0x0200
_NUMERIC_CLASS_NAMES = {"double", "single", "logical"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}

_OBJECT = Flaw(
    "is a MATLAB object, such as a table, timetable or timeseries, which only MATLAB can open",
    "Save plain arrays: for a table T, s = table2struct(T, 'ToScalar', true); "
    "save('log.mat', '-struct', 's'), with its times in seconds. Or use parquetwrite",
)
_STRUCT_ARRAY = Flaw(
    "is an array of structs", "Save each field as one array, as in q = vertcat(s.q)"
)
_CELL_ARRAY = Flaw("is a cell array", "Save it as a matrix, with cell2mat")
_SPARSE_ARRAY = Flaw("is a sparse matrix", "Save it as a full one, with full")
_CONTAINERS = {CELL: _CELL_ARRAY, STRUCT: _STRUCT_ARRAY, SPARSE: _SPARSE_ARRAY}
_MAX_TEXT_BYTES = 64 * MAX_NAME_BYTES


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

    def character_codes(self) -> NDArray[Any]:
        kind, data = self.element(_MAX_TEXT_BYTES)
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


def read_mat(path: Path, request: Request) -> list[Table]:
    catalog = Catalog(path, request)
    with reading(path, "MAT"), path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        order = _BYTE_ORDERS.get(header[126:])
        if order is None:
            raise InputError(
                path,
                "not a whole MAT file of version 5 to 7.3",
                "Save it again with save('log.mat', '-v7'), in MATLAB or Octave",
            )
        if struct.unpack(f"{order}H", header[124:126])[0] == _VERSION_7_3:
            with hdf5.open_hdf5(path) as hdf5_file:
                hdf5.walk(catalog, hdf5_file, _describe_hdf5)
                return [catalog.table()]
        _describe_variables(catalog, file, order)
        return [catalog.table()]


def _squeezed(dimensions: Shape) -> Shape:
    """MATLAB has only matrices, so a vector is 1×N or N×1."""
    if len(dimensions) > 2:
        return dimensions
    return tuple(length for length in dimensions if length != 1)


def _char_rows(codes: NDArray[Any], dimensions: Shape) -> list[str]:
    rows = codes.reshape(dimensions[0], -1, order="F")
    return ["".join(map(chr, row)).encode(errors="replace").decode() for row in rows]


def _describe_other(
    catalog: Catalog, name: str, kind: int, dimensions: Shape, texts: Callable[[], list[str]]
) -> None:
    """Of all that is neither numbers nor one struct, only a list of the joints is read."""
    list_shape = dimensions[:1] if kind == CHAR else dimensions  # It holds one text a row.
    if kind in (CHAR, CELL) and lists_joints(name, list_shape) and (joints := texts()):
        catalog.note_joint_names(name, joints)
    elif kind == CHAR:
        catalog.skip(name, TEXT)
    else:
        catalog.add_closed_group(name, _CONTAINERS.get(kind, _OBJECT))


def _describe_hdf5(catalog: Catalog, name: str, member: Any) -> bool:
    if name.startswith("#"):  # MATLAB's own store for the contents of cells and objects.
        return False
    matlab_class = hdf5.text_attribute(member, "MATLAB_class")
    if isinstance(member, h5py.Group):
        if matlab_class != "struct":
            flaw = _SPARSE_ARRAY if "MATLAB_sparse" in member.attrs else _OBJECT
            catalog.add_closed_group(name, flaw)
        return matlab_class == "struct"
    dimensions, has_references = member.shape[::-1], h5py.check_ref_dtype(member.dtype)
    if "MATLAB_empty" in member.attrs:  # Its data are then its dimensions.
        catalog.skipped.append(name)
    elif has_references or matlab_class not in _NUMERIC_CLASS_NAMES:
        kind = {"char": CHAR, "cell": CELL}.get(matlab_class, STRUCT if has_references else _OPAQUE)
        _describe_other(catalog, name, kind, dimensions, partial(_hdf5_texts, member))
    elif member.dtype.names:
        catalog.flaws[name] = COMPLEX
    else:
        blocks = partial(hdf5.blocks, member)
        catalog.add_blocks(name, member.dtype, _squeezed(dimensions), blocks, column_major=True)
    return False


def _hdf5_texts(dataset: h5py.Dataset) -> list[str]:
    is_cell = h5py.check_ref_dtype(dataset.dtype)
    items = [dataset.file[reference] for reference in dataset[()].flat] if is_cell else [dataset]
    texts = []
    for item in items:
        is_char = hdf5.text_attribute(item, "MATLAB_class") == "char"
        if not is_char or hdf5.storage_flaw(item) or item.nbytes > _MAX_TEXT_BYTES:
            return []
        if "MATLAB_empty" not in item.attrs:
            texts += _char_rows(item[()].ravel(), item.shape[::-1])
    return texts


def _describe_variables(catalog: Catalog, file: IO[bytes], order: str) -> None:
    start, file_size, struct_bytes = _HEADER_BYTES, catalog.path.stat().st_size, 0
    variables = []
    while start < file_size:
        catalog.count_member(depth=0)
        file.seek(start)
        kind, size = struct.unpack(f"{order}II", file.read(8))
        packed, end = kind == COMPRESSED, start + 8 + size
        if end > file_size:
            raise ValueError("it ends within a variable")
        variable = Variable(file, order, start + 8 * packed, end, packed)
        matrix = read_matrix(variable)
        if matrix.name:  # The one without a name holds the contents of objects.
            variables.append((variable, matrix))
            struct_bytes += matrix.end * (packed and matrix.kind == STRUCT)
        start = end
    # A packed struct has to be unpacked even to list its fields.
    cure = "Save the joints' arrays outside of its structs"
    Budget(catalog.path, cure=cure).reserve(struct_bytes // 8)
    for variable, matrix in variables:
        _describe(catalog, variable, matrix, matrix.name, depth=0)
        if matrix.kind == STRUCT and math.prod(matrix.dimensions) == 1:
            variable.seek(matrix.end)
            variable.check_end()


def _describe(catalog: Catalog, variable: Variable, matrix: Matrix, name: str, depth: int) -> None:
    size = math.prod(matrix.dimensions)
    if size == 0:
        catalog.skipped.append(name)
    elif matrix.kind == STRUCT and size == 1:
        _describe_fields(catalog, variable, matrix, name, depth + 1)
    elif matrix.kind not in NUMERIC_CLASSES:
        texts = partial(_texts, variable, matrix)
        _describe_other(catalog, name, matrix.kind, matrix.dimensions, texts)
    elif matrix.is_complex:
        catalog.flaws[name] = COMPLEX
    else:
        blocks = partial(number_blocks, variable, variable.position, size, depth == 0)
        shape = _squeezed(matrix.dimensions)
        catalog.add_blocks(name, np.dtype(float), shape, blocks, column_major=True)


def _describe_fields(
    catalog: Catalog, variable: Variable, matrix: Matrix, name: str, depth: int
) -> None:
    (width,) = variable.integers()
    names = variable.element(max_bytes=MEGABYTE)[1]
    for start in range(0, len(names), max(width, 1)):
        catalog.count_member(depth)
        field = names[start : start + width].partition(b"\0")[0].decode(errors="replace")
        member = read_matrix(variable)
        _describe(catalog, variable, member, catalog.join(name, field), depth)
        if not variable.position <= member.end <= matrix.end:
            raise ValueError(f"the field {field!r} does not fit in {name!r}")
        variable.seek(member.end)


def _texts(variable: Variable, matrix: Matrix) -> list[str]:
    """Empty unless this is a short char matrix, or a cell array of them."""
    if matrix.end - variable.position > _MAX_TEXT_BYTES:
        return []
    if matrix.kind == CHAR:
        codes = variable.character_codes()
        fits = 0 < len(codes) == math.prod(matrix.dimensions)
        return _char_rows(codes, matrix.dimensions) if fits else []
    texts = []
    for _ in range(math.prod(matrix.dimensions)):
        item = read_matrix(variable)
        if item.kind != CHAR or item.end > matrix.end:
            return []
        texts += _texts(variable, item)
        variable.seek(item.end)
    return texts
