"""Reads the arrays of any HDF5 file. Links and data kept in other files are never followed."""

import io
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from gapmeter.core.files import MEGABYTE
from gapmeter.recordings.readers.array_catalog import (
    MAX_MEMBERS,
    NOT_NUMBERS,
    TEXT,
    Catalog,
    Flaw,
    as_text,
    lists_joints,
)
from gapmeter.recordings.readers.limits import BLOCK_BYTES, MAX_NAME_BYTES, reading
from gapmeter.recordings.readers.table import Request, Table

MAX_GROUP_MEMBERS = MAX_MEMBERS // 2
MAX_CHUNK_BYTES = 512 * MEGABYTE
# The library spends kilobytes on each chunk that one read touches.
_CHUNKS_A_READ = 4096
_HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
_HEAP_HEADER = struct.Struct("<H6xI4x")


def read_hdf5(path: Path, request: Request) -> list[Table]:
    catalog = Catalog(path, request, separator="/")
    with reading(path, "HDF5"), open_hdf5(path) as file:
        _note_joint_attributes(catalog, "", file)
        walk(catalog, file, _describe)
        return [catalog.table()]


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    # Each open array would keep a cache of chunks, none of which is read twice.
    with _HeapCheckedFile(io.FileIO(path)) as source, h5py.File(source, "r", rdcc_nbytes=0) as file:
        yield file


class _HeapCheckedFile(io.BufferedReader):
    """Checks each heap of texts as it is read. On a damaged one, the library loops for ever."""

    def readinto(self, buffer: Any, /) -> int:
        start = self.tell()
        count = super().readinto(buffer)
        if bytes(memoryview(buffer)[: len(_HEAP_SIGNATURE)]) == _HEAP_SIGNATURE:
            self._check_heap(start)
            self.seek(start + count)
        return count

    def _check_heap(self, start: int) -> None:
        end = start + self._heap_header(start)[1]
        place = start + _HEAP_HEADER.size
        while place + _HEAP_HEADER.size <= end:
            number, size = self._heap_header(place)
            # Object 0 is the free space, whose size includes its header.
            step = _HEAP_HEADER.size + size + -size % 8 if number else size
            if not 0 < step <= end - place:
                raise OSError("a heap of texts is damaged")
            place += step

    def _heap_header(self, place: int) -> tuple[int, ...]:
        self.seek(place)
        return _HEAP_HEADER.unpack(self.read(_HEAP_HEADER.size))


def walk(
    catalog: Catalog,
    group: h5py.Group,
    describe: Callable[[Catalog, str, Any], bool],
    name: str = "",
    above: tuple[h5py.Group, ...] = (),
) -> None:
    """Describe each member that the file itself holds. `describe` says whether to enter it."""
    for key in group:
        catalog.count_member(len(above))
        member_name = catalog.join(name, as_text(key))
        stored_key = key if isinstance(key, bytes) else key.encode(errors="surrogateescape")
        if group.id.links.get_info(stored_key).type != h5py.h5l.TYPE_HARD:
            cure = "Name the array that it points to, or copy that into this file"
            catalog.add_closed_group(member_name, Flaw("is a link, which is not followed", cure))
            continue
        member = group[key]
        if isinstance(member, h5py.Dataset):
            if flaw := storage_flaw(member):
                catalog.skip(member_name, flaw)
            else:
                describe(catalog, member_name, member)
        elif isinstance(member, h5py.Group) and member not in (*above, group):
            if not describe(catalog, member_name, member):
                continue
            if len(member) > MAX_GROUP_MEMBERS:
                problem = f"has over {MAX_GROUP_MEMBERS:,} members"
                catalog.add_closed_group(member_name, Flaw(problem, NOT_NUMBERS.cure))
            else:
                walk(catalog, member, describe, member_name, (*above, group))


def storage_flaw(dataset: h5py.Dataset) -> Flaw | None:
    # First, since even asking a virtual array for its shape can open other files.
    if dataset.is_virtual or dataset.external:
        return Flaw("is stored in other files, which are not opened", "Copy the data into the file")
    try:
        item_bytes = dataset.dtype.itemsize
    except (TypeError, ValueError):
        return NOT_NUMBERS
    if dataset.shape is None:
        return NOT_NUMBERS
    if math.prod(dataset.chunks or ()) * item_bytes > MAX_CHUNK_BYTES:
        problem = f"has chunks over the limit of {MAX_CHUNK_BYTES // MEGABYTE} MB"
        return Flaw(problem, "Save it in smaller chunks")
    settings = dataset.id.get_create_plist()
    for number in range(settings.get_nfilters()):
        code = settings.get_filter(number)[0]
        if not h5py.h5z.filter_avail(code):
            problem = f"is compressed with HDF5 filter {code}, which is not installed"
            return Flaw(problem, "Save it with gzip or without compression")
    return None


def blocks(dataset: h5py.Dataset, fields: list[str]) -> Iterator[NDArray[Any]]:
    source = dataset.fields(fields) if fields else dataset
    if not dataset.shape:
        yield np.asarray(source[()])
        return
    row_bytes = math.prod(dataset.shape[1:]) * dataset.dtype.itemsize
    step = max(1, BLOCK_BYTES // row_bytes)
    if dataset.chunks:
        step = dataset.chunks[0] * min(max(1, step // dataset.chunks[0]), _CHUNKS_A_READ)
    for start in range(0, dataset.shape[0], step):
        yield source[start : start + step]


def text_attribute(member: Any, key: str) -> str:
    texts = _attribute_texts(member, key)
    return texts[0] if len(set(texts)) == 1 else ", ".join(texts)


def _describe(catalog: Catalog, name: str, member: Any) -> bool:
    _note_joint_attributes(catalog, name, member)
    if isinstance(member, h5py.Group):
        return True
    if not h5py.check_string_dtype(member.dtype):
        keys = [key for key in member.attrs if as_text(key).lower() in ("unit", "units")]
        # One unit cannot hold for the time and the angles of a compound array alike.
        unit = text_attribute(member, keys[0]) if keys and not member.dtype.names else ""
        catalog.add_blocks(name, member.dtype, member.shape, partial(blocks, member), unit)
    elif member.dtype.itemsize <= MAX_NAME_BYTES:
        texts = (text for block in blocks(member, []) for text in block.flat)
        catalog.add_texts(name, member.shape, lambda: texts)
    else:
        catalog.skip(name, TEXT)
    return False


def _note_joint_attributes(catalog: Catalog, name: str, member: Any) -> None:
    for key in member.attrs:
        if lists_joints(as_text(key), (1,)) and len(joints := _attribute_texts(member, key)) > 1:
            catalog.note_joint_names(catalog.join(name, key), joints)


def _attribute_texts(member: Any, key: str) -> list[str]:
    if key not in member.attrs:
        return []
    attribute = member.attrs.get_id(key)
    if attribute.shape is None or not isinstance(attribute.get_type(), h5py.h5t.TypeStringID):
        return []
    return [as_text(text) for text in np.ravel(member.attrs[key])]
