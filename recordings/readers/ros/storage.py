"""What the three containers of ROS messages share: connections, size limits and unpacking.

The containers are walked here because the libraries cannot keep the limits. rosbags (0.11) and mcap
(1.6) unpack a chunk in one call, whatever size it states, so a check beforehand would not stop a
decompression bomb. rosbags also holds a Python object for every message of a ROS 1 bag, and
ignores the journal in which an interrupted sqlite3 recording has its last messages.
"""

import bz2
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.core.files import MEGABYTE

MAX_RECORD_BYTES = 256 * MEGABYTE
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@dataclass(frozen=True)
class Connection:
    """One publisher's messages on a topic.

    Attributes:
        encoding: "ros1", "cdr", or another that an MCAP file names.
        definition: The type's .msg or .idl text. Empty if the file has none.
        count: How many messages the file says there are, or 0 if it does not say.
    """

    topic: str
    type_name: str
    encoding: str
    definition: str
    count: int


Sink = Callable[[float, bytes], None]  # Takes a message's receive time in seconds, and its bytes.
Subscribe = Callable[[Connection], Sink | None]


def file_size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def read_exactly(path: Path, file: BinaryIO, size: int) -> bytes:
    check_record_size(path, size)
    # A read sets aside all the memory that it is asked for.
    claims_too_much = size > MEGABYTE and size > file_size(file) - file.tell()
    data = b"" if claims_too_much else file.read(size)
    if len(data) != size:
        raise ValueError("a record runs past the end of the file")
    return data


def check_record_size(path: Path, size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise InputError(
            path,
            f"claims a chunk or record of {size // MEGABYTE:,} MB, over the limit of "
            f"{MAX_RECORD_BYTES // MEGABYTE} MB",
            "If the file is not damaged, write it again with smaller chunks",
        )


def unpack_chunk(path: Path, compression: str, data: bytes, size: int) -> bytes:
    """Never unpacks more than the size that the chunk states."""
    check_record_size(path, size)
    if compression not in ("", "none"):
        data = decompressor(path, compression).decompress(data, max_length=size + 1)
    if len(data) != size:
        raise ValueError("a chunk does not have the size that it states")
    return data


def decompressor(path: Path, compression: str) -> Any:
    if compression == "bz2":
        return bz2.BZ2Decompressor()
    if compression == "lz4":
        return require("lz4.frame", "ros", path).LZ4FrameDecompressor()
    if compression == "zstd":
        return zstd(path).ZstdDecompressor()
    raise InputError(
        path,
        f"is compressed with {compression[:20]!r}, which cannot be read",
        "Write it again with bz2, lz4, zstd or no compression",
    )


def zstd(path: Path) -> Any:
    package = "compression" if sys.version_info >= (3, 14) else "backports"
    return require(f"{package}.zstd", "ros", path)
