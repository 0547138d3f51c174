"""What a run recorded of each floating body."""

from dataclasses import dataclass, field, replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.playback.joint_channels import where
from gapmeter.recordings.recording import (
    ANGULAR,
    BASE_QUANTITIES,
    DOWN,
    FOOT_QUANTITIES,
    LINEAR,
    POSITION,
    QUATERNION,
    Channel,
    Recording,
    split_channel,
)
from gapmeter.simulators.model.height_field import height_fields
from gapmeter.simulators.model.mechanism import Mechanism

_UNIT_SLACK = 0.05


@dataclass(frozen=True, eq=False)
class BodyLog:
    """One body's channels by quantity, and its orientation.

    Attributes:
        time: The stamps of `orientation`, and empty if none was recorded.
        is_tilt_only: Only gravity's direction was recorded, so the heading is taken as zero.
        feet: The base's force and contact channels, by their whole names.
    """

    name: str
    channels: dict[str, Channel]
    time: Floats
    orientation: Floats
    is_tilt_only: bool
    feet: dict[str, Channel] = field(default_factory=dict)

    @property
    def pose_channels(self) -> list[Channel]:
        quantities = (*POSITION, *QUATERNION, *DOWN)
        return [channel for name, channel in self.channels.items() if name in quantities]

    @property
    def shows_turning(self) -> bool:
        return len(self.time) > 0 or ANGULAR[0] in self.channels

    def measured(self, stamps: Floats) -> Floats:
        """(stamps, 7), and NaN where there is no sample."""
        pose = np.full((len(stamps), 7), np.nan)
        parts = [(slice(3, 7), self.time, self.orientation)]
        parts += [
            (slice(axis, axis + 1), self.channels[name].time, self.channels[name].values[:, None])
            for axis, name in enumerate(POSITION)
            if name in self.channels
        ]
        for columns, time, values in parts:
            within = (stamps[0] <= time) & (time <= stamps[-1])
            pose[np.searchsorted(stamps, time[within]), columns] = values[within]
        return pose

    def orientation_at(self, times: Floats) -> Floats:
        parts = [np.interp(times, self.time, part) for part in self.orientation.T]
        return quaternions.normalised(np.column_stack(parts))


def match_bodies(recording: Recording, mechanism: Mechanism) -> tuple[list[BodyLog], list[str]]:
    bodies = {name: mechanism.links[link].name for name, link in mechanism.bodies.items()}
    used = {name.casefold() for pair in bodies.items() for name in pair}
    held = [name for name in _by_owner(recording) if name not in used]
    logs = [body_log(recording, *names) for names in bodies.items()]
    feet = {
        n: own for n, own in recording.channels.items() if split_channel(n)[1] in FOOT_QUANTITIES
    }
    logs = [replace(log, feet=feet) if log.name == "base" else log for log in logs]
    return logs, [f"the recorded motion of {name} is not used, as it is held" for name in held]


def unlogged_body(name: str) -> BodyLog:
    return BodyLog(name, {}, np.empty(0), np.empty((0, 4)), False)


def require_place(recording: Recording, mechanism: Mechanism, base: BodyLog) -> None:
    """On level ground it does not matter where the robot is."""
    if height_fields(mechanism) and not base.channels.keys() >= set(POSITION):
        raise InputError(
            where(recording),
            "does not say where the base is on the scene's height field",
            "Record base.x, .y, .z and its quaternion in the scene's frame, or put "
            'scene = "floor" in robot.toml if the ground was level',
        )


def _by_owner(recording: Recording) -> dict[str, dict[str, Channel]]:
    by_owner: dict[str, dict[str, Channel]] = {}
    for name, channel in recording.channels.items():
        owner, quantity = split_channel(name)
        if quantity in BASE_QUANTITIES:
            by_owner.setdefault(owner.casefold(), {})[quantity] = channel
    return by_owner


def body_log(recording: Recording, name: str, link: str) -> BodyLog:
    """A body goes by its own name or by its link's."""
    by_owner = _by_owner(recording)
    channels = by_owner.get(link.casefold(), {}) | by_owner.get(name.casefold(), {})
    for group in (QUATERNION, DOWN, LINEAR, ANGULAR):
        if 0 < len(channels.keys() & group) < len(group):
            lacking = next(quantity for quantity in group if quantity not in channels)
            cure = f"Give all of {', '.join(group)}, or none"
            raise InputError(where(recording), f"has no {name}.{lacking}", cure)
    is_whole = QUATERNION[0] in channels
    if not is_whole:  # Without a heading, a path over the ground cannot be compared.
        channels = {key: item for key, item in channels.items() if key not in ("x", "y", *LINEAR)}
    if not (is_whole or DOWN[0] in channels):
        return replace(unlogged_body(name), channels=channels)
    group = QUATERNION if is_whole else DOWN
    time = channels[group[0]].time
    parts = [np.interp(time, channels[key].time, channels[key].values) for key in group]
    values = np.column_stack(parts)
    sizes = np.linalg.norm(values, axis=1)
    if (odd := np.abs(sizes - 1) > _UNIT_SLACK if is_whole else sizes == 0).any():
        raise InputError(
            where(recording),
            f"{name}.{', '.join(group)} has a length of {sizes[odd][0]:.3g} at "
            f"{time[odd][0] - time[0]:.4g} s",
            "Check that those columns hold " + ("a unit quaternion" if is_whole else "a direction"),
        )
    orientation = quaternions.normalised(values) if is_whole else quaternions.from_gravity(values)
    return BodyLog(name, channels, time, quaternions.continuous(orientation), not is_whole)
