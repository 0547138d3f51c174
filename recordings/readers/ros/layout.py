"""Where the numbers lie in one serialised message, and which column each belongs to.

Messages whose lengths and names agree have their numbers in the same places. So one message is
walked, and NumPy lifts the numbers out of all that are like it.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from gapmeter.recordings.readers.ros.types import NUMBER_CODES, Field, MessageType, UndecodableError

MAX_FIELDS = 20_000
MAX_NESTING = 32
_NAME_ENDINGS = ("name", "names", "child_frame_id")
MAX_ARRAY_LENGTH = 1024
_NAME_FIELDS = ("name", "joint_name", "child_frame_id")
_NAME_LIST_FIELDS = ("joint_names", "name", "names", "joint_name")


class Numbers(NamedTuple):
    """One number, or an array of them, as a NumPy type code and byte offsets."""

    code: str
    offsets: int | range | tuple[int, ...]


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

    def _struct(self, type_name: str, depth: int) -> dict[str, Any]:
        if depth > MAX_NESTING:
            raise _mismatch(self.message)
        fields = self.message.structs[type_name]
        if self.is_cdr and not fields:
            self._advance(1, 1)
        self._count_fields(len(fields))
        return {field.name: self._field(field, depth) for field in fields}

    def whole(self) -> dict[str, Any]:
        """Nested dicts, lists, names and Numbers."""
        sure_fields = self.message.sure_fields
        if sure_fields is None:
            tree = self._struct(self.message.name, 0)
            if len(self.data) - self.position > (3 if self.is_cdr else 0):  # More than padding.
                raise _mismatch(self.message)
            return tree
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
            return self._struct(field.type_name, depth + 1)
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


class ColumnKey(NamedTuple):
    """`waist` and `feedback.positions`. The owner is empty where the message names none."""

    owner: str
    field: str

    def column(self, topic: str) -> str:
        return f"{topic}/{_dotted(self.owner, self.field)}"


class Layout:
    """The columns of a message. Arrays are matched to the names beside them.

    Attributes:
        key_bytes: Any message with the same bytes in these places has this layout.
        stamp: The seconds and nanoseconds of its header, if it has one.
        left_out: The fields that are too long or too deeply nested for a column.
    """

    def __init__(self, message: MessageType, data: bytes) -> None:
        walk = _Walk(message, data)
        tree = walk.whole()
        self.key_bytes = walk.key_bytes
        self.columns: dict[ColumnKey, Numbers] = {}
        self.left_out: set[str] = set()
        self.stamp = _stamp(tree)
        self._add(tree, ColumnKey("", ""), [])

    def _add(self, node: Any, key: ColumnKey, names: list[str]) -> None:
        if isinstance(node, dict):
            self._add_struct(node, key, names)
        elif isinstance(node, Numbers):
            self._add_numbers(node, key, names)
        elif isinstance(node, list) and node and isinstance(node[0], dict):
            self._add_structs(node, key, names)

    def _add_struct(self, node: dict[str, Any], key: ColumnKey, names: list[str]) -> None:
        owner = _dotted(key.owner, _own_name(node))
        names = _name_list(node, names)
        for field, child in node.items():
            if field != "header" or _stamp(node) is None:
                self._add(child, ColumnKey(owner, _dotted(key.field, field)), names)

    def _add_numbers(self, node: Numbers, key: ColumnKey, names: list[str]) -> None:
        if isinstance(node.offsets, int):
            self.columns[key] = node
        elif len(node.offsets) > MAX_ARRAY_LENGTH:
            self.left_out.add(key.field)
        elif len(node.offsets) == len(names):
            for name, offset in zip(names, node.offsets, strict=True):
                self.columns[_owned(key, name)] = Numbers(node.code, offset)
        elif node.offsets:
            self.columns[key] = node

    def _add_structs(self, items: list[dict[str, Any]], key: ColumnKey, names: list[str]) -> None:
        if "time_from_start" in items[0]:
            # These are a trajectory's waypoints, even when there happens to be one for each joint.
            if len(items) == 1:
                self._add(items[0], key, names)
            else:
                self.left_out.add(key.field)
        elif _are_distinct([_own_name(item) for item in items]):
            for item in items:
                self._add(item, key, [])
        elif len(items) == len(names):
            for name, item in zip(names, items, strict=True):
                self._add(item, _owned(key, name), [])
        else:
            self._stack(items, key)

    def _stack(self, items: list[Any], key: ColumnKey) -> None:
        """One field of every struct in an array, side by side."""
        first = items[0]
        if isinstance(first, dict):
            for field in first:
                inner = ColumnKey(key.owner, _dotted(key.field, field))
                self._stack([item[field] for item in items], inner)
        elif isinstance(first, Numbers) and isinstance(first.offsets, int):
            self._add_numbers(Numbers(first.code, tuple(item.offsets for item in items)), key, [])
        elif isinstance(first, Numbers | list):
            self.left_out.add(key.field)


def _stamp(tree: dict[str, Any]) -> tuple[Numbers, Numbers] | None:
    header = tree.get("header")
    match header.get("stamp") if isinstance(header, dict) else tree.get("stamp"):
        case {"sec": Numbers(_, int()) as seconds, "nanosec": Numbers(_, int()) as nanoseconds}:
            return seconds, nanoseconds
    return None


def _own_name(node: dict[str, Any]) -> str:
    return next((node[field] for field in _NAME_FIELDS if isinstance(node.get(field), str)), "")


def _name_list(node: dict[str, Any], inherited: list[str]) -> list[str]:
    for field in (*_NAME_LIST_FIELDS, *node):
        names = node.get(field)
        if isinstance(names, list) and names and isinstance(names[0], str):
            return names if _are_distinct(names) else []
    return inherited


def _are_distinct(names: list[str]) -> bool:
    return all(names) and len(set(names)) == len(names)


def _owned(key: ColumnKey, name: str) -> ColumnKey:
    return ColumnKey(_dotted(key.owner, name), key.field)


def _dotted(first: str, second: str) -> str:
    return f"{first}.{second}" if first and second else first or second
