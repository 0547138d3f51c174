"""The fields of a message type, from the definition in the bag or else a standard one.

Only rosbags' parsers see a definition. Its type store is never given one, since it would turn
the text into Python source and run that.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from gapmeter.core.extras import require

MAX_DEFINITION_CHARACTERS = 200_000
TIME = "builtin_interfaces/Time"
HEADER = "std_msgs/Header"
CONTROLLER_STATE = "control_msgs/JointTrajectoryControllerState"
NUMBER_CODES = {
    "bool": "u1",
    "byte": "u1",
    "octet": "u1",
    "char": "u1",
    "float32": "f4",
    "float64": "f8",
    **{f"int{8 * size}": f"i{size}" for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": f"u{size}" for size in (1, 2, 4, 8)},
}
_SEPARATOR = "=" * 80
_CONSTANT = re.compile(r"\w+\s+\w+\s*=")
_INCLUDE = re.compile(r"^[ \t]*#.*$", re.M)
# Before Iron, a sqlite3 bag holds no definitions, and rosbags does not know these.
_UNSTATED = {
    # As in Humble, whose older `state` topic fills only the last two.
    CONTROLLER_STATE: "std_msgs/Header header\nstring[] joint_names\n"
    + "".join(
        f"trajectory_msgs/JointTrajectoryPoint {point}\n"
        for point in ("reference", "feedback", "error", "output", "desired", "actual")
    ),
    "interbotix_xs_msgs/JointSingleCommand": "string name\nfloat32 cmd",
    "interbotix_xs_msgs/JointGroupCommand": "string name\nfloat32[] cmd",
}
# Earlier versions of the controller's state agree with Humble's only this far.
_SURE_CONTROLLER_FIELDS = 4


@dataclass(eq=False)
class UndecodableError(Exception):
    """Why one topic cannot be read, and what to do about it."""

    problem: str
    cure: str


class Field(NamedTuple):
    """`length` is that of a fixed array, or None where each message states its own."""

    name: str
    type_name: str
    is_array: bool = False
    length: int | None = None


@dataclass(frozen=True)
class MessageType:
    """`structs` has the type and all that it refers to.

    Where its version is not known, a message may end or differ after the first `sure_fields`.
    """

    name: str
    encoding: str
    structs: dict[str, list[Field]]
    sure_fields: int | None


def short_name(type_name: str) -> str:
    """`sensor_msgs/msg/JointState` as ROS 1 spells it."""
    return type_name.replace("::", "/").replace("/msg/", "/")


@lru_cache(maxsize=64)
def message_type(type_name: str, encoding: str, definition: str) -> MessageType:
    name = short_name(type_name)
    if encoding not in ("ros1", "cdr"):
        raise UndecodableError(
            f"is encoded as {encoding or 'nothing known'}, not as ROS messages",
            "Export its numbers to CSV or Parquet",
        )
    sure_fields = _SURE_CONTROLLER_FIELDS if not definition and name == CONTROLLER_STATE else None
    definition = definition or _UNSTATED.get(name, "")
    known = _standard_structs() | (_ros1_structs() if encoding == "ros1" else {})
    if definition:
        known |= _parse(name, definition)
    structs: dict[str, list[Field]] = {}
    needed = [name]
    while needed:
        struct = needed.pop()
        if struct not in known:
            raise UndecodableError(
                f"needs the unknown type {struct or '(unnamed)'}, which the bag does not define",
                "Where that type is installed, run `ros2 bag convert` to MCAP storage",
            )
        structs[struct] = known[struct]
        used = {field.type_name for field in known[struct]}
        needed += sorted(used - {"string", *NUMBER_CODES, *structs})
    return MessageType(name, encoding, structs, sure_fields)


def _parse(name: str, definition: str) -> dict[str, list[Field]]:
    typesys = require("rosbags.typesys", "ros", name)
    is_idl = re.search(r"^\s*module\s+\w+\s*\{", definition[:MAX_DEFINITION_CHARACTERS], re.M)
    parsed: dict[str, Any] = {}
    try:
        if len(definition) > MAX_DEFINITION_CHARACTERS:
            raise ValueError("too long")
        if is_idl:
            for part in re.split(rf"{_SEPARATOR}\nIDL: .*\n", _INCLUDE.sub("", definition)):
                if part.strip():
                    parsed |= typesys.get_types_from_idl(part)
        else:
            parsed = typesys.get_types_from_msg("".join(_field_lines(definition)), name)
    except (typesys.TypesysError, AssertionError, LookupError, RecursionError, ValueError):
        raise UndecodableError(
            f"has a definition of {name} that cannot be parsed",
            "Export its numbers to CSV, or record them as a standard type",
        ) from None
    return _structs(parsed)


def _field_lines(definition: str) -> Iterator[str]:
    """Without comments, constants and defaults, which rosbags is stricter about than ROS is."""
    for line in definition.splitlines():
        line = line.partition("#")[0].strip()
        if line.startswith("==="):
            yield f"{_SEPARATOR}\n"
        elif line and not _CONSTANT.match(line):
            yield " ".join(line.split()[:2]) + "\n"


@cache
def _standard_structs() -> dict[str, list[Field]]:
    """As in Humble where they differ, since later bags hold their own definitions."""
    typesys = require("rosbags.typesys", "ros", "ROS 2 messages")
    stores = typesys.Stores.LATEST, typesys.Stores.ROS2_HUMBLE
    latest, humble = (_structs(typesys.get_typestore(store).fielddefs) for store in stores)
    return latest | humble


def _ros1_structs() -> dict[str, list[Field]]:
    return {
        TIME: [Field("sec", "uint32"), Field("nanosec", "uint32")],
        "builtin_interfaces/Duration": [Field("sec", "int32"), Field("nanosec", "int32")],
        HEADER: [Field("seq", "uint32"), Field("stamp", TIME), Field("frame_id", "string")],
    }


def _structs(parsed: dict[str, Any]) -> dict[str, list[Field]]:
    return {
        short_name(name): [
            _field(*field) for field in fields if field[0] != "structure_needs_at_least_one_member"
        ]
        for name, (_, fields) in parsed.items()
    }


def _field(name: str, node: Any) -> Field:
    kind, detail = node
    if kind.name in ("ARRAY", "SEQUENCE"):
        length = detail[1] if kind.name == "ARRAY" else None
        return Field(name, _field(name, detail[0]).type_name, True, length)
    return Field(name, detail[0] if kind.name == "BASE" else short_name(detail))
