"""What a task can ask of a floating body beyond its recorded channels."""

from collections.abc import Mapping

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.recordings.recording import DOWN, LINEAR, POSITION, QUATERNION, Channel, split_channel

DERIVED = ("tilt", "heading", "forward", "left", "speed")


def derived(name: str, channels: Mapping[str, Channel], where: str, run: str) -> Channel:
    """Angles are from the world's z and x axes; `forward` and `left` are along the body's own."""
    body, quantity = split_channel(name)

    def read(parts: tuple[str, ...]) -> tuple[Floats, Floats]:
        for part in (part for part in parts if f"{body}.{part}" not in channels):
            problem = f"{name} depends on {body}.{part}, which run {run} does not hold"
            raise InputError(where, problem, "Record it, or judge a channel that was recorded")
        own = [channels[f"{body}.{part}"] for part in parts]
        return own[0].time, np.column_stack([part.at(own[0].time) for part in own])

    if quantity == "tilt" and f"{body}.qw" not in channels and f"{body}.gz" in channels:
        time, down = read(DOWN)
        return Channel(time, np.arctan2(np.hypot(down[:, 0], down[:, 1]), -down[:, 2]))
    if quantity in ("tilt", "heading"):
        time, turn = read(QUATERNION)
        axes = quaternions.to_matrix(quaternions.normalised(turn))
        if quantity == "heading":
            return Channel(time, np.arctan2(axes[:, 1, 0], axes[:, 0, 0]))
        return Channel(time, np.arccos(np.clip(axes[:, 2, 2], -1, 1)))
    time, velocity = read(LINEAR if f"{body}.vx" in channels else POSITION)
    if f"{body}.vx" not in channels:
        velocity = np.gradient(velocity, time, axis=0) if len(time) > 1 else 0 * velocity
    if quantity == "speed":
        return Channel(time, np.linalg.norm(velocity, axis=1))
    turned_at, turn = read(QUATERNION)
    axis = quaternions.to_matrix(quaternions.normalised(turn))[..., int(quantity == "left")]
    along = np.column_stack([np.interp(time, turned_at, part) for part in axis.T])
    return Channel(time, (along * velocity).sum(axis=1))
