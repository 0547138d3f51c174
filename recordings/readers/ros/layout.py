"""Where the numbers lie in one serialised message.

Messages whose lengths and names agree have their numbers in the same places. So one message is
walked, and NumPy lifts the numbers out of all that are like it.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from gapmeter.recordings.readers.ros.types import (
    NUMBER_CODES,
    Field,
    MessageType,
    UndecodableError,
)

MAX_FIELDS = 20_000
MAX_DEPTH = 32
_NAME_ENDINGS = ("name", "names", "child_frame_id")


class Numbers(NamedTuple):
    """One number, or an array of them, as a NumPy type code and byte offsets."""

    code: str
    offsets: int | range | tuple[int, ...]


class Layout(NamedTuple):
    """`tree` nests dicts, lists, names and Numbers. It fits any message with these `key_bytes`."""

    tree: dict[str, Any]
    key_bytes: list[int]


def find_layout(message: MessageType, data: bytes) -> Layout:
    walk = _Walk(message, data)
    if message.sure_fields is not None:
        return Layout(walk.as_far_as_it_fits(message.sure_fields), walk.key_bytes)
    tree = walk.struct(message.name, 0)
    padding = 3 if walk.is_cdr else 0
    if len(data) - walk.position > padding:
        raise _mismatch(message)
    return Layout(tree, walk.key_bytes)


def bulk_data() -> UndecodableError:
    return UndecodableError("holds bulk data", "Record the joints on a topic of their own")


class _Walk:
    def __init__(self, message: MessageType, data: bytes) -> None:
        self.message = message
        self.data = data
        self.is_cdr = message.encoding == "cdr"
        if self.is_cdr and data[:2] not in (b"\0\0", b"\0\1"):
            raise _mismatch(message)
        self.big_endian = self.is_cdr and not data[1]
        self.position = 4 if self.is_cdr else 0
        self.key_bytes = [0, 1] if self.is_cdr else []
        self.fields_left = MAX_FIELDS

    def struct(self, type_name: str, depth: int) -> dict[str, Any]:
        if depth > MAX_DEPTH:
            raise _mismatch(self.message)
        fields = self.message.structs[type_name]
        if self.is_cdr and not fields:
            self._advance(1, 1)
        self._count_fields(len(fields))
        return {field.name: self._field(field, depth) for field in fields}

    def as_far_as_it_fits(self, sure_fields: int) -> dict[str, Any]:
        fields = self.message.structs[self.message.name]
        tree = {field.name: self._field(field, 0) for field in fields[:sure_fields]}
        with suppress(UndecodableError):
            for field in fields[sure_fields:]:
                tree[field.name] = self._field(field, 0)
        return tree

    def _field(self, field: Field, depth: int) -> Any:
        if not field.is_array:
            return self._item(field, depth)
        length = self._length() if field.length is None else field.length
        if field.type_name in NUMBER_CODES:
            code, size = self._code(field)
            start = self._advance(size, length)
            return Numbers(code, range(start, self.position, size))
        self._count_fields(length)
        return [self._item(field, depth) for _ in range(length)]

    def _item(self, field: Field, depth: int) -> Any:
        if field.type_name in NUMBER_CODES:
            code, size = self._code(field)
            return Numbers(code, self._advance(size, 1))
        if field.type_name != "string":
            return self.struct(field.type_name, depth + 1)
        start = self._advance(1, self._length())
        if not field.name.endswith(_NAME_ENDINGS):
            return None
        self.key_bytes += range(start, self.position)
        return self.data[start : self.position].rstrip(b"\0").decode(errors="replace")

    def _code(self, field: Field) -> tuple[str, int]:
        signed_byte = field.type_name == "byte" and not self.is_cdr
        code = "i1" if signed_byte else NUMBER_CODES[field.type_name]
        return f"{'>' if self.big_endian else '<'}{code}", int(code[1])

    def _length(self) -> int:
        start = self._advance(4, 1)
        self.key_bytes += range(start, self.position)
        data = self.data[start : self.position]
        return int.from_bytes(data, "big" if self.big_endian else "little")

    def _advance(self, size: int, length: int) -> int:
        """Steps over `length` items of `size` bytes, and returns where they start."""
        start = self.position
        if self.is_cdr and length:
            start += (4 - start) % size  # Aligned, counting from the end of a 4-byte preamble.
        self.position = start + size * length
        if not start <= self.position <= len(self.data):
            raise _mismatch(self.message)
        return start

    def _count_fields(self, fields: int) -> None:
        self.fields_left -= abs(fields)
        if self.fields_left < 0:
            raise bulk_data() if fields <= len(self.data) else _mismatch(self.message)


def _mismatch(message: MessageType) -> UndecodableError:
    return UndecodableError(
        f"has a message that is damaged, or does not fit the definition of {message.name}",
        "Copy or record the bag again",
    )
