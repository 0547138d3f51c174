"""Reads MATLAB's MAT files: versions 5 to 7, and 7.3, which is HDF5.

scipy.io.loadmat cannot list or skip a struct's fields, allocates whatever a field's header claims,
and can crash the process on a damaged file. So versions 5 to 7 are walked here.
"""

import math
import struct
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE
from gapmeter.recordings.readers import hdf5
from gapmeter.recordings.readers.array_catalog import Catalog
from gapmeter.recordings.readers.array_files import (
    COMPLEX,
    MAX_NAME_BYTES,
    TEXT,
    Flaw,
    Shape,
    check_size,
    lists_joints,
    reading,
)
from gapmeter.recordings.readers.mat.elements import (
    CELL,
    CHAR,
    COMPRESSED,
    NUMERIC_CLASSES,
    SPARSE,
    STRUCT,
    Matrix,
    Variable,
    number_blocks,
    read_matrix,
)
from gapmeter.recordings.readers.table import Request, Table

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


def _describe_hdf5(catalog: Catalog, name: str, member: Any) -> bool:
    if name.startswith("#"):  # MATLAB's own store for the contents of cells and objects.
        return False
    matlab_class = hdf5.text_attribute(member, "MATLAB_class")
    if isinstance(member, h5py.Group):
        if matlab_class != "struct":
            catalog.add_closed_group(
                name, _SPARSE_ARRAY if "MATLAB_sparse" in member.attrs else _OBJECT
            )
        return matlab_class == "struct"
    dimensions = member.shape[::-1]
    if "MATLAB_empty" in member.attrs:  # Its data are then its dimensions.
        catalog.add_blocks(name, np.dtype(float), (0,), lambda fields: [])
    elif matlab_class in ("char", "cell"):
        if joints := _hdf5_texts(member) if lists_joints(name, _list_shape(member)) else []:
            catalog.note_joint_names(name, joints)
        elif matlab_class == "char":
            catalog.skip(name, TEXT)
        else:
            catalog.add_closed_group(name, _CELL_ARRAY)
    elif h5py.check_ref_dtype(member.dtype):
        catalog.add_closed_group(name, _STRUCT_ARRAY)
    elif matlab_class not in _NUMERIC_CLASS_NAMES:
        catalog.add_closed_group(name, _OBJECT)
    elif member.dtype.names:
        catalog.add_flawed(name, COMPLEX)
    else:
        blocks = partial(hdf5.blocks, member)
        catalog.add_blocks(name, member.dtype, _squeezed(dimensions), blocks, column_major=True)
    return False


def _list_shape(dataset: h5py.Dataset) -> Shape:
    """A char matrix holds one text a row."""
    return tuple(dataset.shape if h5py.check_ref_dtype(dataset.dtype) else dataset.shape[-1:])


def _hdf5_texts(dataset: h5py.Dataset) -> list[str]:
    is_cell = h5py.check_ref_dtype(dataset.dtype)
    items = [dataset.file[reference] for reference in dataset[()].flat] if is_cell else [dataset]
    texts = []
    for item in items:
        is_char = hdf5.text_attribute(item, "MATLAB_class") == "char"
        if not is_char or hdf5.storage_flaw(item) or item.nbytes > 64 * MAX_NAME_BYTES:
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
    check_size(catalog.path, struct_bytes // 8, "Save the joints' arrays outside of its structs")
    for variable, matrix in variables:
        _describe(catalog, variable, matrix, matrix.name, depth=0)
        if matrix.kind == STRUCT and math.prod(matrix.dimensions) == 1:
            variable.seek(matrix.end)
            variable.check_end()


def _describe(catalog: Catalog, variable: Variable, matrix: Matrix, name: str, depth: int) -> None:
    size = math.prod(matrix.dimensions)
    if size == 0:
        catalog.add_blocks(name, np.dtype(float), (0,), lambda fields: [])
    elif matrix.kind == STRUCT and size == 1:
        _describe_fields(catalog, variable, matrix, name, depth + 1)
    elif matrix.kind in (CHAR, CELL):
        list_shape = matrix.dimensions[:1] if matrix.kind == CHAR else matrix.dimensions
        if joints := _texts(variable, matrix) if lists_joints(name, list_shape) else []:
            catalog.note_joint_names(name, joints)
        elif matrix.kind == CHAR:
            catalog.skip(name, TEXT)
        else:
            catalog.add_closed_group(name, _CELL_ARRAY)
    elif matrix.kind not in NUMERIC_CLASSES:
        flaws = {STRUCT: _STRUCT_ARRAY, SPARSE: _SPARSE_ARRAY}
        catalog.add_closed_group(name, flaws.get(matrix.kind, _OBJECT))
    elif matrix.is_complex:
        catalog.add_flawed(name, COMPLEX)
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
    if matrix.end - variable.position > 64 * MAX_NAME_BYTES:
        return []
    if matrix.kind == CHAR:
        codes = variable.character_codes(max_bytes=64 * MAX_NAME_BYTES)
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
