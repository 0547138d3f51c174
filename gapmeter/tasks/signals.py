"""The channels that a task can name: a run's own, and the coordinates of points on its links."""

from collections.abc import Mapping

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import select
from gapmeter.playback.zero_order_hold import merged_clock
from gapmeter.recordings.recording import QUATERNION, Channel, split_channel
from gapmeter.simulators.kinematics import in_body_frame, point_path
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.tasks.barkour import BasePath
from gapmeter.tasks.barkour_contact import board_touched
from gapmeter.tasks.body_signals import DERIVED, derived
from gapmeter.tasks.task import Point, Rule, Task

_AXES = ("x", "y", "z")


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
        known = [*self._channels, *(f"{name}.{axis}" for name in self._points for axis in _AXES)]
        names = select(pattern, known)
        if not names:
            known += [f"{body}.{name}" for body in self._mechanism.bodies for name in DERIVED]
            raise InputError(
                rule.where, f"run {self._run} has no channel {pattern!r}", suggest(pattern, known)
            )
        return names

    def read(self, name: str, rule: Rule) -> Channel:
        if name in self._channels:
            return self._channels[name]
        if self._is_derived(name):
            return derived(name, self._channels, rule.where, self._run)
        point_name, axis = split_channel(name)
        point, mechanism = self._points[point_name], self._mechanism
        frame = mechanism.frames[point.link]
        chain = {}
        joint = mechanism.carriers[frame.link]
        while joint >= 0:
            needed = f"{mechanism.joint_names[joint]}.position"
            if needed not in self._channels:
                raise InputError(
                    rule.where,
                    f"{name} depends on {needed}, which run {self._run} does not hold",
                    "Record that joint, or choose a point nearer the base",
                )
            chain[joint] = self._channels[needed]
            joint = mechanism.joints[joint].parent
        body = mechanism.floaters[frame.link]
        pose = self._pose(body, name, rule) if body >= 0 else []
        time = merged_clock([*chain.values(), *pose] or list(self._channels.values()))
        positions = np.zeros((len(time), len(mechanism.joints)))
        for joint, channel in chain.items():
            positions[:, joint] = np.interp(time, channel.time, channel.values)
        path = point_path(mechanism, frame, np.array(point.offset), positions)
        if pose:
            state = np.column_stack([np.interp(time, part.time, part.values) for part in pose])
            turn = quaternions.normalised(state[:, 3:])
            path = state[:, :3] + quaternions.rotate(turn, in_body_frame(mechanism, body, path))
        return Channel(time, path[:, _AXES.index(axis)])

    def base_path(self, rule: Rule, stamps: Floats) -> BasePath:
        """On the base's own stamps, from the first of `stamps` to the last."""
        for name in (name for name in ("base.x", "base.y") if name not in self._channels):
            cure = "Record the position of a free base, in the course's frame"
            raise InputError(rule.where, f"run {self._run} has no channel {name!r}", cure)
        own = self._channels["base.x"].between(stamps[0], stamps[-1])
        touched = board_touched(self._mechanism, self._channels, (stamps[0], stamps[-1]))
        y = self._channels["base.y"].at(own.time)
        z = self._channels["base.z"].at(own.time) if "base.z" in self._channels else None
        return BasePath(self._run, own.time, own.values, y, touched, z)

    def _is_derived(self, name: str) -> bool:
        body, quantity = split_channel(name)
        return body in self._mechanism.bodies and quantity in DERIVED

    def _pose(self, body: int, name: str, rule: Rule) -> list[Channel]:
        needed = [f"{list(self._mechanism.bodies)[body]}.{part}" for part in (*_AXES, *QUATERNION)]
        for channel in (channel for channel in needed if channel not in self._channels):
            raise InputError(
                rule.where,
                f"{name} depends on {channel}, which run {self._run} does not hold",
                "Record the body's pose, or judge a channel that was recorded",
            )
        parts = [self._channels[channel] for channel in needed]
        time = parts[3].time
        turns = np.column_stack([np.interp(time, part.time, part.values) for part in parts[3:]])
        return parts[:3] + [Channel(time, part) for part in quaternions.continuous(turns).T]
