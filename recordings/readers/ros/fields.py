"""Flattens a message's nested fields into columns, matching arrays to the names beside them."""

from typing import Any, NamedTuple

from gapmeter.recordings.readers.ros.layout import Numbers

MAX_ARRAY_LENGTH = 1024
_NAME_FIELDS = ("name", "joint_name", "child_frame_id")
_NAME_LIST_FIELDS = ("joint_names", "name", "names", "joint_name")


class ColumnKey(NamedTuple):
    """`waist` and `feedback.positions`. The owner is empty where the message names none."""

    owner: str
    field: str

    def column(self, topic: str) -> str:
        return f"{topic}/{_dotted(self.owner, self.field)}"


class FlatMessage:
    """The columns of one layout.

    Attributes:
        stamp: The seconds and nanoseconds of its header, if it has one.
        left_out: The fields that are too long or too deeply nested for a column.
    """

    def __init__(self, tree: dict[str, Any]) -> None:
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
