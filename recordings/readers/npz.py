"""Reads NumPy's .npz archives and structured .npy files. Nothing is ever unpickled.

`numpy.load` allocates whatever a header claims, and loads every field of a structured array, images
included. So NumPy only parses the headers, and the chosen numbers are copied out block by block.
"""

import io
import math
import warnings
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gapmeter.core.errors import InputError
from gapmeter.recordings.readers.array_catalog import Catalog
from gapmeter.recordings.readers.array_files import (
    BLOCK_BYTES,
    MAX_NAME_BYTES,
    NOT_NUMBERS,
    Flaw,
    Shape,
    lists_joints,
    reading,
)
from gapmeter.recordings.readers.table import Request, Table

MAX_HEADER_BYTES = 200_000
MAX_RECORD_BYTES = 8 * BLOCK_BYTES
_PICKLED = Flaw(
    "holds pickled Python objects, which are refused since loading them could run code",
    "Save arrays of numbers, as in numpy.savez(file, time=time, **arrays)",
)

_Opener = Callable[[], IO[bytes]]


class _Header(NamedTuple):
    shape: Shape
    column_major: bool
    dtype: np.dtype[Any]
    data_start: int


def read_npz(path: Path, request: Request) -> list[Table]:
    catalog = Catalog(path, request)
    with reading(path, "NumPy"):
        with path.open("rb") as file:
            is_single_array = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
        if is_single_array:
            _describe_single_array(catalog, lambda: path.open("rb"))
            return [catalog.table()]
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                catalog.count_member(depth=0)
                name, opener = member.filename.removesuffix(".npy"), partial(archive.open, member)
                if not member.filename.endswith(".npy"):
                    catalog.skip(name, NOT_NUMBERS)
                elif member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    _describe(catalog, name, _read_header(opener), opener)
                else:  # zipfile unpacks the other methods without bound.
                    raise ValueError(f"{name!r} is packed in a way that NumPy does not write")
            return [catalog.table()]


def _describe_single_array(catalog: Catalog, opener: _Opener) -> None:
    header = _read_header(opener)
    if header.dtype.hasobject:
        raise InputError(catalog.path, *_PICKLED)
    # An array without fields has no name of its own, so a mapping indexes `array[0]`.
    _describe(catalog, "" if header.dtype.names else "array", header, opener)


def _describe(catalog: Catalog, name: str, header: _Header, opener: _Opener) -> None:
    dtype, blocks = header.dtype, partial(_blocks, opener, header)
    if dtype.hasobject:
        catalog.add_closed_group(name, _PICKLED)
    elif not 0 < dtype.itemsize <= MAX_RECORD_BYTES:
        catalog.skip(name, Flaw(f"has records of {dtype.itemsize:,} bytes", "Save plain arrays"))
    elif (
        dtype.kind in "SU" and dtype.itemsize <= MAX_NAME_BYTES and lists_joints(name, header.shape)
    ):
        catalog.note_joint_names(name, np.concatenate(list(blocks([]))))
    else:
        catalog.add_blocks(name, dtype, header.shape, blocks, column_major=header.column_major)


def _read_header(opener: _Opener) -> _Header:
    with opener() as file:
        version = npy.read_magic(file)
        length_bytes = file.read(2 if version == (1, 0) else 4)
        length = int.from_bytes(length_bytes, "little")
        if version not in ((1, 0), (2, 0), (3, 0)) or length > MAX_HEADER_BYTES:
            raise ValueError("an array's header is unknown or too long")
        text = file.read(length)
        data_start = file.tell()
    if version == (3, 0):  # Version 2 in UTF-8, for which NumPy has no public function.
        text = text.decode().encode("latin-1", "backslashreplace")
    stream = io.BytesIO(len(text).to_bytes(4, "little") + text)
    with warnings.catch_warnings(action="ignore"):
        described = npy.read_array_header_2_0(stream, max_header_size=MAX_HEADER_BYTES)
    return _Header(*described, data_start)


def _blocks(opener: _Opener, header: _Header, fields: list[str]) -> Iterator[NDArray[Any]]:
    total, step = math.prod(header.shape), max(1, BLOCK_BYTES // header.dtype.itemsize)
    with opener() as file:
        file.read(header.data_start)
        for start in range(0, total, step):
            count = min(step, total - start)
            data = file.read(count * header.dtype.itemsize)
            if len(data) < count * header.dtype.itemsize:
                raise ValueError("an array is shorter than its header says")
            yield np.frombuffer(data, header.dtype)
        if isinstance(file, zipfile.ZipExtFile) and file.read(1):  # Its checksum is at the end.
            raise ValueError("an array is longer than its header says")
