"""How a log's columns map onto channels: the [log] table of robot.toml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gapmeter.recordings.recording import JOINT_QUANTITIES
from gapmeter.settings import Section

_FIELD_OR_STAR = re.compile(r"(\{\w+\}|\*)")
MAX_FILE_NAME_FIELDS = 8


@dataclass(frozen=True)
class Source:
    """Where a quantity is. Its value is the one logged, converted from its unit, × scale + offset.

    Attributes:
        column: A column or array. `{joint}` stands for a joint's name in the log, `{index}` for
            its place in the mapping's joints from 0, and `{number}` for that place from 1.
        scale: One factor, or one for each joint.
        unit: For a column whose file states none.
    """

    column: str
    scale: tuple[float, ...] | None = None
    offset: tuple[float, ...] = (0.0,)
    unit: str = ""

    @property
    def is_template(self) -> bool:
        return any(field in self.column for field in ("{joint}", "{index}", "{number}"))

    def column_for(self, joint: str, index: int) -> str:
        numbered = self.column.replace("{index}", str(index)).replace("{number}", str(index + 1))
        return numbered.replace("{joint}", joint)


@dataclass(frozen=True)
class LogMapping:
    """The default reads the plain layout, in which columns are named as channels.

    Attributes:
        joints: The model's joint names, in the log's order.
        names: What the log calls each of them, if not the same.
        file_name: A pattern such as `run_p{kp}d{kd}*` that reads numbers from a file's name.
    """

    time: Source = Source("time")
    joints: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    columns: Mapping[str, Source] = field(default_factory=dict)
    file_name: str = ""

    def log_name(self, index: int) -> str:
        return (self.names or self.joints)[index]

    def model_name(self, log_name: str) -> str:
        folded = [name.casefold() for name in self.names]
        is_renamed = log_name.casefold() in folded
        return self.joints[folded.index(log_name.casefold())] if is_renamed else log_name

    def numbers_in_name(self, path: Path) -> dict[str, float]:
        """Empty if the name does not fit the pattern."""
        parts = _FIELD_OR_STAR.split(self.file_name)
        pattern = "".join(map(_as_regex, parts))
        regex = re.compile(pattern, re.IGNORECASE)
        match = regex.fullmatch(path.stem) or regex.fullmatch(path.name)
        if match is None:
            return {}
        names = [part[1:-1] for part in parts[1::2] if part != "*"]
        return {name: float(text) for name, text in zip(names, match.groups(), strict=True)}


def parse_mapping(section: Section) -> LogMapping:
    section = section.allowing("time", "joints", "names", "columns", "file_name")
    joints = section.texts("joints")
    if len(set(joints)) < len(joints):
        raise section.error("joints", "names a joint twice", "List each once, in the log's order")
    names = section.texts("names")
    if names and len(set(names)) != len(joints):
        raise section.error("names", f"is not {len(joints)} names", "Give one for each of `joints`")
    columns = section.section("columns").allowing(*JOINT_QUANTITIES)
    if columns.entries and not joints:
        raise section.error("", "'joints' is missing", "List the joints in the log's order")
    file_name = section.text("file_name", "")
    if len(_FIELD_OR_STAR.findall(file_name)) > MAX_FILE_NAME_FIELDS:
        raise section.error(
            "file_name", f"more than {MAX_FILE_NAME_FIELDS} fields and stars", "Use fewer"
        )
    return LogMapping(
        time=_parse_source(section, "time", 1) if "time" in section else Source("time"),
        joints=joints,
        names=names,
        columns={key: _parse_source(columns, key, len(joints)) for key in columns.entries},
        file_name=file_name,
    )


def _parse_source(parent: Section, key: str, joint_count: int) -> Source:
    if not isinstance(parent.entries[key], dict):
        return Source(parent.text(key))
    entry = parent.section(key).allowing("column", "scale", "offset", "unit")

    def per_joint(name: str) -> tuple[float, ...]:
        if isinstance(entry.entries.get(name), list):
            return entry.numbers(name, joint_count, ())
        return (entry.number(name, 0.0),)

    scale = per_joint("scale") if "scale" in entry else None
    return Source(entry.text("column"), scale, per_joint("offset"), entry.text("unit", ""))


def _as_regex(part: str) -> str:
    if part == "*":
        return ".*?"
    return r"(-?\d+(?:\.\d+)?)" if _FIELD_OR_STAR.fullmatch(part) else re.escape(part)
