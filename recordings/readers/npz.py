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
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gapmeter.recordings.readers.array_catalog import NOT_NUMBERS, Catalog, Flaw, Shape
from gapmeter.recordings.readers.limits import BLOCK_BYTES, reading
from gapmeter.recordings.readers.table import Request, Table

MAX_HEADER_BYTES = 200_000
MAX_RECORD_BYTES = 8 * BLOCK_BYTES
_PICKLED = Flaw(
    "holds pickled Python objects, which are refused since loading them could run code",
    "Save arrays of numbers, as in numpy.savez(file, time=time, **arrays)",
)

_Opener = Callable[[], IO[bytes]]


def read_npz(path: Path, request: Request) -> list[Table]:
    catalog = Catalog(path, request)
    with reading(path, "NumPy"):
        with path.open("rb") as file:
            is_single_array = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
        if is_single_array:
            _describe(catalog, "", lambda: path.open("rb"))
            return [catalog.table()]
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                catalog.count_member(depth=0)
                name, opener = member.filename.removesuffix(".npy"), partial(archive.open, member)
                if not member.filename.endswith(".npy"):
                    catalog.skip(name, NOT_NUMBERS)
                elif member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    _describe(catalog, name, opener)
                else:  # zipfile unpacks the other methods without bound.
                    raise ValueError(f"{name!r} is packed in a way that NumPy does not write")
            return [catalog.table()]


def _describe(catalog: Catalog, name: str, opener: _Opener) -> None:
    """`name` is empty for the one array of a .npy file."""
    with opener() as file:
        shape, column_major, dtype = _read_header(file)
    # An array without fields has no name of its own, so a mapping indexes `array[0]`.
    name = name or ("" if dtype.names and not dtype.hasobject else "array")
    if dtype.hasobject:
        catalog.add_closed_group(name, _PICKLED)
    elif not 0 < dtype.itemsize <= MAX_RECORD_BYTES:
        catalog.skip(name, Flaw(f"has records of {dtype.itemsize:,} bytes", "Save plain arrays"))
    else:
        catalog.add_blocks(name, dtype, shape, lambda _: _blocks(opener), column_major=column_major)


def _read_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype[Any]]:
    version = npy.read_magic(file)
    length = int.from_bytes(file.read(2 if version == (1, 0) else 4), "little")
    if version not in ((1, 0), (2, 0), (3, 0)) or length > MAX_HEADER_BYTES:
        raise ValueError("an array's header is unknown or too long")
    text = file.read(length)
    if version == (3, 0):  # Version 2 in UTF-8, for which NumPy has no public function.
        text = text.decode().encode("latin-1", "backslashreplace")
    stream = io.BytesIO(len(text).to_bytes(4, "little") + text)
    with warnings.catch_warnings(action="ignore"):
        return npy.read_array_header_2_0(stream, max_header_size=MAX_HEADER_BYTES)


def _blocks(opener: _Opener) -> Iterator[NDArray[Any]]:
    with opener() as file:
        shape, _, dtype = _read_header(file)
        total, step = math.prod(shape), max(1, BLOCK_BYTES // dtype.itemsize)
        for start in range(0, total, step):
            count = min(step, total - start)
            yield np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
        if isinstance(file, zipfile.ZipExtFile) and file.read(1):  # Its checksum is at the end.
            raise ValueError("an array is longer than its header says")
