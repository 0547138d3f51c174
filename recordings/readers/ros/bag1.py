"""Streams the messages of a ROS 1 bag, format 2.0."""

import struct
from collections import Counter
from pathlib import Path
from typing import BinaryIO

from gapmeter.core.errors import InputError
from gapmeter.recordings.readers.limits import Progress
from gapmeter.recordings.readers.ros.storage import (
    Connection,
    Sink,
    Subscribe,
    file_size,
    read_exactly,
    unpack_chunk,
)

MAGIC = b"#ROSBAG V2.0\n"
_LENGTH = struct.Struct("<I")
_CHUNK_INFO, _CHUNK, _INDEX, _CONNECTION = b"\x06", b"\x05", b"\x04", b"\x07"


def stream_bag1(path: Path, file: BinaryIO, subscribe: Subscribe, progress: Progress) -> None:
    file.seek(len(MAGIC))
    header = _fields(_block(path, file))
    if header.get("encryptor"):
        raise InputError(path, "the bag is encrypted", "Run `rosbag decrypt` on a copy")
    if not 0 < _number(header["index_pos"]) <= file_size(file):
        raise InputError(
            path,
            "the bag has no index: it is cut off, or its recording did not end cleanly",
            "Copy it again, or run `rosbag reindex` on it",
        )
    file.seek(_number(header["index_pos"]))
    connections = [_record(path, file, _CONNECTION) for _ in range(_number(header["conn_count"]))]
    chunks: dict[int, dict[int, int]] = {}
    counts: Counter[int] = Counter()
    for _ in range(_number(header["chunk_count"])):
        info, data = _record(path, file, _CHUNK_INFO)
        chunks[_number(info["chunk_pos"])] = in_chunk = dict(struct.iter_unpack("<II", data))
        counts.update(in_chunk)

    sinks = {}
    for info, data in connections:
        key, described = _number(info["conn"]), _fields(data)
        topic, type_name, definition = (
            text.decode(errors="replace")
            for text in (info["topic"], described["type"], described["message_definition"])
        )
        if sink := subscribe(Connection(topic, type_name, "ros1", definition, counts[key])):
            sinks[key] = sink
    for done, (position, in_chunk) in enumerate(sorted(chunks.items())):
        if not sinks.keys().isdisjoint(in_chunk):
            file.seek(position)
            _stream_chunk(path, file, in_chunk, sinks)
        progress(done / len(chunks))


def _stream_chunk(
    path: Path, file: BinaryIO, counts: dict[int, int], sinks: dict[int, Sink]
) -> None:
    """The index records that follow a chunk give each message's time and place in it."""
    info, data = _record(path, file, _CHUNK)
    chunk = unpack_chunk(path, info["compression"].decode(), data, _number(info["size"]))
    entries = []
    for _ in counts:
        info, data = _record(path, file, _INDEX)
        key = _number(info["conn"])
        if len(data) != 12 * counts[key]:
            raise ValueError("its indexes disagree")
        if key in sinks:
            entries += [
                (start, seconds + nanoseconds / 1e9, key)
                for seconds, nanoseconds, start in struct.iter_unpack("<III", data)
            ]
    entries.sort()
    length_at, end = _LENGTH.unpack_from, 0
    for start, received, key in entries:
        if start < end:
            raise ValueError("two messages overlap")
        start += 8 + length_at(chunk, start)[0]
        end = start + length_at(chunk, start - 4)[0]
        sinks[key](received, chunk[start:end])


def _record(path: Path, file: BinaryIO, kind: bytes) -> tuple[dict[str, bytes], bytes]:
    header = _fields(_block(path, file))
    if header.get("op") != kind:
        raise ValueError(f"an unexpected record before byte {file.tell()}")
    return header, _block(path, file)


def _block(path: Path, file: BinaryIO) -> bytes:
    return read_exactly(path, file, _number(read_exactly(path, file, 4)))


def _fields(block: bytes) -> dict[str, bytes]:
    fields, start = {}, 0
    while start < len(block):
        end = start + 4 + _LENGTH.unpack_from(block, start)[0]
        name, equals, value = block[start + 4 : end].partition(b"=")
        if not equals or end > len(block):
            raise ValueError("a record's header is malformed")
        fields[name.decode()], start = value, end
    return fields


def _number(data: bytes) -> int:
    return int.from_bytes(data[:8], "little")
