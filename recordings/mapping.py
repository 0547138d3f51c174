"""How a log's columns map onto channels: the [log] table of robot.toml."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gapmeter.core.names import select
from gapmeter.recordings.transmissions import Transmission

FIELD_OR_STAR = re.compile(r"(\{\w+\}|\*)")
DEFAULT_CLOCK = "time"


@dataclass(frozen=True)
class Source:
    """Where a channel is. Its value is the one logged, converted from its unit, × scale + offset.

    Attributes:
        column: Empty for the one that the plain layout or the log's format gives.
        unit: For a column whose file states none.
        place: Its joint's place and the number of joints, if one array may hold them all.
        clock: Its own time column, if not the log's.
        file: The pattern of its file's name, if several files make one run.
    """

    column: str = ""
    scale: float | None = None
    offset: float = 0.0
    unit: str = ""
    place: tuple[int, int] = (0, 1)
    clock: Source | None = None
    file: str = ""


@dataclass(frozen=True)
class Frames:
    """gapmeter's own are the world's for the linear velocity, and the body's for the angular."""

    linear: str = "world"
    angular: str = "body"


@dataclass(frozen=True)
class LogMapping:
    """The default reads the plain layout, in which columns are named as channels.

    Attributes:
        rate: Rows a second, in place of the log's stamps.
        joints: The model's joint for each of the log's names that differs, in folded case.
        signs: By joint glob. With `offsets`, model angle = sign × logged angle + offset.
        relative_targets: Globs of the joints whose targets count from the measured position.
        powered: Whether the motors were on, so that no run is a free swing.
        episode: The column that tells episodes apart, if it has none of the usual names.
        ignore: Globs of columns that are left out.
        file_name: A pattern such as `run_p{kp}d{kd}*` that reads numbers from a file's name.
        frames: Those of each floating body's velocities.
        transmissions: Those whose motors the log has in place of their joints.
    """

    time: Source = Source()
    rate: float | None = None
    channels: Mapping[str, Source] = field(default_factory=dict)
    joints: Mapping[str, str] = field(default_factory=dict)
    signs: Mapping[str, float] = field(default_factory=dict)
    offsets: Mapping[str, float] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    file_name: str = ""
    frames: Mapping[str, Frames] = field(default_factory=dict)
    skip_rows: int = 0
    relative_targets: tuple[str, ...] = ()
    episode: str = ""
    powered: bool = False
    transmissions: tuple[Transmission, ...] = ()

    @property
    def files(self) -> tuple[str, ...]:
        """The patterns of the files that make one run; empty if one file does."""
        return tuple(dict.fromkeys(item.file for item in self.channels.values() if item.file))

    @property
    def clocks(self) -> tuple[str, ...]:
        own = [item.clock.column for item in self.channels.values() if item.clock]
        common = [] if self.rate else [self.time.column or DEFAULT_CLOCK]
        return tuple(dict.fromkeys(name for name in (*common, *own) if name))

    @property
    def converts(self) -> bool:
        """Whether it would misread a table that it has already put in the plain layout."""
        has_frames = any(frames != Frames() for frames in self.frames.values())
        rest = replace(self, frames={}, ignore=(), file_name="", episode="", powered=False)
        return has_frames or rest != LogMapping()

    def names(self, column: str) -> bool:
        """Whether any channel is mapped to that column, or to a part of it."""
        own = (source.column.casefold() for source in self.channels.values())
        return any(column.casefold() in (name, name.partition("[")[0]) for name in own)

    def model_name(self, log_name: str) -> str:
        return self.joints.get(log_name.casefold(), log_name)

    def is_relative(self, joint: str) -> bool:
        return any(_matches(glob, joint) for glob in self.relative_targets)

    def is_motor(self, joint: str) -> bool:
        """Whether the log has the motor in this joint's slot, and not the joint."""
        return any(joint in transmission.joints for transmission in self.transmissions)

    def sign(self, joint: str) -> float:
        return _last_match(self.signs, joint, 1.0)

    def offset(self, joint: str) -> float:
        return _last_match(self.offsets, joint, 0.0)

    def numbers_in_name(self, path: Path) -> dict[str, float]:
        """Empty if the name does not fit the pattern."""
        parts = FIELD_OR_STAR.split(self.file_name)
        pattern = "".join(map(_as_regex, parts))
        regex = re.compile(pattern, re.IGNORECASE)
        match = regex.fullmatch(path.stem) or regex.fullmatch(path.name)
        if match is None:
            return {}
        names = [part[1:-1] for part in parts[1::2] if part != "*"]
        return {name: float(text) for name, text in zip(names, match.groups(), strict=True)}


def starred_part(name: str, pattern: str) -> str | None:
    """What the star of a file pattern stands for in a name; None if the name does not fit."""
    head, star, tail = pattern.lower().partition("*")
    folded = name.lower()
    if not star:
        return "" if folded == head else None
    fits = folded.startswith(head) and folded.endswith(tail) and len(name) >= len(head + tail)
    return name[len(head) : len(name) - len(tail)] if fits else None


def _matches(glob: str, joint: str) -> bool:
    return bool(select(glob.casefold(), [joint.casefold()]))


def _last_match(by_glob: Mapping[str, float], joint: str, default: float) -> float:
    return next((v for glob, v in reversed([*by_glob.items()]) if _matches(glob, joint)), default)


def _as_regex(part: str) -> str:
    if part == "*":
        return ".*?"
    return r"(-?\d+(?:\.\d+)?)" if FIELD_OR_STAR.fullmatch(part) else re.escape(part)
