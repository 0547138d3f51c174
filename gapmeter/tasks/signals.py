"""The channels that a task can name: recorded ones, derived ones, and points on links."""

from collections.abc import Iterable, Mapping

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import select
from gapmeter.playback.zero_order_hold import merged_clock
from gapmeter.recordings.recording import DOWN, LINEAR, POSITION, QUATERNION, Channel, split_channel
from gapmeter.simulators.kinematics import in_body_frame, point_path
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.tasks.barkour import BasePath
from gapmeter.tasks.barkour_contact import base_path
from gapmeter.tasks.task import Point, Rule, Task

_DERIVED = ("tilt", "heading", "forward", "left", "speed")


class Signals:
    """One run's channels. Every link and site is a point too, unless the task redefines it."""

    def __init__(
        self, task: Task, mechanism: Mechanism, channels: Mapping[str, Channel], run: str
    ) -> None:
        for name, point in task.points.items():
            if point.link not in mechanism.frames:
                raise InputError(
                    f"{task.source}, points.{name}",
                    f"the model has no link or site {point.link!r}",
                    suggest(point.link, mechanism.frames),
                )
        self._mechanism, self._channels, self._run = mechanism, channels, run
        self._points = {name: Point(name, (0, 0, 0)) for name in mechanism.frames}
        self._points |= task.points

    def matching(self, pattern: str, rule: Rule) -> list[str]:
        if pattern in self._channels or self._is_derived(pattern):
            return [pattern]
        known = [*self._channels, *(f"{name}.{axis}" for name in self._points for axis in POSITION)]
        names = select(pattern, known)
        if not names:
            known += [f"{body}.{name}" for body in self._mechanism.bodies for name in _DERIVED]
            raise InputError(
                rule.where, f"run {self._run} has no channel {pattern!r}", suggest(pattern, known)
            )
        return names

    def read(self, name: str, rule: Rule) -> Channel:
        if name in self._channels:
            return self._channels[name]
        return self._derived(name, rule) if self._is_derived(name) else self._point(name, rule)

    def base_path(self, rule: Rule, stamps: Floats) -> BasePath:
        """The base's path on its own stamps, from the first of `stamps` to the last."""
        for name in (name for name in ("base.x", "base.y") if name not in self._channels):
            cure = "Record the position of a free base, in the course's frame"
            raise InputError(rule.where, f"run {self._run} has no channel {name!r}", cure)
        return base_path(self._run, self._mechanism, self._channels, (stamps[0], stamps[-1]))

    def _is_derived(self, name: str) -> bool:
        body, quantity = split_channel(name)
        return body in self._mechanism.bodies and quantity in _DERIVED

    def _derived(self, name: str, rule: Rule) -> Channel:
        """Angles are from the world's z and x axes; `forward` and `left` are the body's axes."""
        body, quantity = split_channel(name)

        def read(parts: Iterable[str]) -> tuple[Floats, Floats]:
            return _stacked(self._inputs(name, rule, body, parts))

        def has(part: str) -> bool:
            return f"{body}.{part}" in self._channels

        if quantity == "tilt" and not has("qw") and has("gz"):
            time, down = read(DOWN)
            return Channel(time, np.arctan2(np.hypot(down[:, 0], down[:, 1]), -down[:, 2]))
        if quantity in ("tilt", "heading"):
            time, rotation = read(QUATERNION)
            rotation = quaternions.normalised(rotation)
            if quantity == "heading":
                return Channel(time, quaternions.heading(rotation))
            upright = quaternions.to_matrix(rotation)[:, 2, 2]
            return Channel(time, np.arccos(np.clip(upright, -1, 1)))
        time, velocity = read(LINEAR if has("vx") else POSITION)
        if not has("vx"):
            velocity = np.gradient(velocity, time, axis=0) if len(time) > 1 else 0 * velocity
        if quantity == "speed":
            return Channel(time, np.linalg.norm(velocity, axis=1))
        stamps, rotation = read(QUATERNION)
        axis = quaternions.to_matrix(quaternions.normalised(rotation))[..., int(quantity == "left")]
        along = np.column_stack([np.interp(time, stamps, part) for part in axis.T])
        return Channel(time, (along * velocity).sum(axis=1))

    def _point(self, name: str, rule: Rule) -> Channel:
        """One world coordinate of a point, by forward kinematics."""
        point_name, axis = split_channel(name)
        point, mechanism = self._points[point_name], self._mechanism
        frame = mechanism.frames[point.link]
        chain, joint = {}, mechanism.carriers[frame.link]
        while joint >= 0:
            [chain[joint]] = self._inputs(name, rule, mechanism.joint_names[joint], ["position"])
            joint = mechanism.joints[joint].parent
        body, pose = mechanism.floaters[frame.link], []
        if body >= 0:
            owner = list(mechanism.bodies)[body]
            pose = self._inputs(name, rule, owner, POSITION)
            time, rotation = _stacked(self._inputs(name, rule, owner, QUATERNION))
            pose += [Channel(time, part) for part in quaternions.continuous(rotation).T]
        time = merged_clock([*chain.values(), *pose] or list(self._channels.values()))
        positions = np.zeros((len(time), len(mechanism.joints)))
        for joint, channel in chain.items():
            positions[:, joint] = channel.at(time)
        path = point_path(mechanism, frame, np.array(point.offset), positions)
        if pose:
            state = np.column_stack([part.at(time) for part in pose])
            rotation = quaternions.normalised(state[:, 3:])
            path = state[:, :3] + quaternions.rotate(rotation, in_body_frame(mechanism, body, path))
        return Channel(time, path[:, POSITION.index(axis)])

    def _inputs(self, name: str, rule: Rule, owner: str, parts: Iterable[str]) -> list[Channel]:
        """The recorded channels from which `name` is computed."""
        needed = [f"{owner}.{part}" for part in parts]
        for channel in (channel for channel in needed if channel not in self._channels):
            problem = f"{name} depends on {channel}, which run {self._run} does not hold"
            raise InputError(rule.where, problem, "Record it, or judge a channel that was recorded")
        return [self._channels[channel] for channel in needed]


def _stacked(channels: list[Channel]) -> tuple[Floats, Floats]:
    """The first channel's stamps, and a column for each channel at those stamps."""
    time = channels[0].time
    return time, np.column_stack([channel.at(time) for channel in channels])
