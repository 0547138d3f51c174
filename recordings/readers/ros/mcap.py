"""Streams the messages of an MCAP file, with or without chunks and a summary."""

import struct
import zlib
from collections.abc import Iterator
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

MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _STATISTICS = 3, 4, 5, 6, 11
_RECORD = struct.Struct("<BQ")
_FOOTER = struct.Struct("<9xQ12x8s")
_CHANNEL_AND_TIME = struct.Struct("<H4xQ")
_MESSAGE_HEADER_BYTES = 22


def stream_mcap(path: Path, file: BinaryIO, subscribe: Subscribe, progress: Progress) -> None:
    footer = max(file_size(file) - _FOOTER.size, 0)
    file.seek(footer)
    summary, magic = _FOOTER.unpack(file.read().ljust(_FOOTER.size))
    if magic != MAGIC or summary > footer:
        raise InputError(
            path,
            "the file has no footer: it is cut off, or its recording did not end cleanly",
            "Copy it again, or run `mcap recover` on it",
        )
    channels = _Channels(path, subscribe)
    if summary:
        # Message counts come first, so that an oversized log is refused before it is read.
        for kinds in ({_STATISTICS, _SCHEMA}, {_CHANNEL}):
            for kind, body in _records(path, file, summary, footer, kinds):
                channels.take(kind, body)
    kinds, reported = {_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK}, 0.0
    for kind, body in _records(path, file, len(MAGIC), summary or footer, kinds):
        channels.take(kind, body)
        if (share := file.tell() / footer) > reported + 0.001:
            progress(reported := share)


def _records(
    path: Path, file: BinaryIO, start: int, end: int, kinds: set[int]
) -> Iterator[tuple[int, bytes]]:
    while start < end:
        file.seek(start)
        kind, length = _RECORD.unpack(file.read(_RECORD.size))
        start += _RECORD.size + length
        if start > end or not kind:
            raise ValueError("a record is malformed, or runs past the end of the file")
        if kind in kinds:
            yield kind, read_exactly(path, file, length)


class _Channels:
    """Learns schemas and channels from records, and hands each message to its channel's sink."""

    def __init__(self, path: Path, subscribe: Subscribe) -> None:
        self.path = path
        self.subscribe = subscribe
        self.counts: dict[int, int] = {}
        self.schemas = {0: ("", "")}
        self.sinks: dict[int, Sink | None] = {}

    def take(self, kind: int, body: bytes) -> None:
        if kind == _MESSAGE:
            channel, received = _CHANNEL_AND_TIME.unpack_from(body)
            if sink := self.sinks[channel]:
                sink(received / 1e9, body[_MESSAGE_HEADER_BYTES:])
        elif kind == _CHUNK:
            self._take_chunk(body)
        elif kind == _STATISTICS:
            (length,) = struct.unpack_from("<I", body, 42)
            self.counts = dict(struct.iter_unpack("<HQ", body[46 : 46 + length]))
        elif kind == _SCHEMA:
            name, _, definition = _strings(body, 2, 3)
            self.schemas[struct.unpack_from("<H", body)[0]] = (name, definition)
        elif kind == _CHANNEL:
            channel, schema = struct.unpack_from("<HH", body)
            if channel not in self.sinks and schema in self.schemas:
                (topic, encoding), (name, definition) = _strings(body, 4, 2), self.schemas[schema]
                self.sinks[channel] = self.subscribe(
                    Connection(topic, name, encoding, definition, self.counts.get(channel, 0))
                )

    def _take_chunk(self, body: bytes) -> None:
        size, checksum = struct.unpack_from("<16xQI", body)
        (compression,) = _strings(body, 28, 1)
        (length,) = struct.unpack_from("<Q", body, 32 + len(compression))
        packed = body[40 + len(compression) :][:length]
        chunk = unpack_chunk(self.path, compression, packed, size)
        if checksum and zlib.crc32(chunk) != checksum:
            raise ValueError("a chunk fails its checksum")
        end = 0
        while end < size:
            kind, length = _RECORD.unpack_from(chunk, end)
            start = end + _RECORD.size
            end = start + length
            if end > size or kind in (0, _CHUNK):
                raise ValueError("a record in a chunk is malformed")
            self.take(kind, chunk[start:end])


def _strings(body: bytes, start: int, number: int) -> Iterator[str]:
    for _ in range(number):
        end = start + 4 + struct.unpack_from("<I", body, start)[0]
        if end > len(body):
            raise ValueError("a string runs past the end of its record")
        yield body[start + 4 : end].decode(errors="replace")
        start = end
