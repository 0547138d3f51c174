"""Brings a floating body's channels from the frames that a log declares into gapmeter's own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.recordings.recording import ANGULAR, EULER, LINEAR, QUATERNION, Channel


@dataclass(frozen=True)
class Frames:
    """gapmeter's own are the world's for the linear velocity, and the body's for the angular."""

    linear: str = "world"
    angular: str = "body"


def to_own_frames(channels: dict[str, Channel], body: str, frames: Frames, where: object) -> None:
    """In place."""

    def read(group: Sequence[str], time: Floats | None = None) -> tuple[Floats, Floats]:
        parts = [channels[f"{body}.{name}"] for name in group]
        time = parts[0].time if time is None else time
        return time, np.column_stack([np.interp(time, part.time, part.values) for part in parts])

    def write(group: Sequence[str], time: Floats, values: Floats) -> None:
        for name, column in zip(group, values.T, strict=True):
            channels[f"{body}.{name}"] = Channel(time, column)

    def has(group: Sequence[str]) -> bool:
        return all(f"{body}.{name}" in channels for name in group)

    if has(EULER):
        time, angles = read(EULER)
        write(QUATERNION, time, quaternions.from_euler(angles))
    for name in EULER:
        channels.pop(f"{body}.{name}", None)
    for group, is_other in (
        (LINEAR, frames.linear == "body"),
        (ANGULAR, frames.angular == "world"),
    ):
        if not (is_other and has(group)):
            continue
        if not has(QUATERNION):
            problem = f"the frame of {body}'s velocity cannot be changed without its orientation"
            raise InputError(where, problem, "Map its `quaternion` or `euler` too")
        (time, vectors), (stamps, turns) = read(group), read(QUATERNION)
        turns = np.column_stack(
            [np.interp(time, stamps, x) for x in quaternions.continuous(turns).T]
        )
        with np.errstate(invalid="ignore"):
            turns = np.nan_to_num(quaternions.normalised(turns))
        turns = turns if group == LINEAR else quaternions.inverse(turns)
        write(group, time, quaternions.rotate(turns, vectors))
