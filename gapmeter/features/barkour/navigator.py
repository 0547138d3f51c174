"""Steers a velocity-tracking policy round the course, from the base's true position and heading."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.rollout.policy import Senses
from gapmeter.tasks.barkour import ON_TABLE, STAY_SECONDS
from gapmeter.tasks.barkour_course import (
    A_FRAME,
    END,
    END_TABLE,
    JUMP,
    OBSTACLES,
    RAMP_LENGTH,
    START,
    WEAVE,
    Place,
    from_ramp_frame,
)

Command = tuple[float, float, float]
_Steps = Generator[Command, None, bool]
_MAX_YAW_RATE, _YAW_GAIN = 1.2, 4.0
# Shares of the forward speed, and the speed that any bend allows.
_SIDEWAYS, _BACKWARDS, _MIN_SPEED = 0.6, 0.6, 0.45
_SPACING, _LOOK_AHEAD, _ARRIVED = 0.02, 0.2, 0.12
# It is stuck when it has neither gained this far along its route nor turned this far towards it.
_STUCK_SECONDS, _MIN_ADVANCE, _MIN_TURN = 3.0, 0.1, 0.5
_END_TABLE_ATTEMPTS = 3
_MEMORY = "barkour followers"
# Midway between the A-frame's side and the board's corner.
_LANE = 0.85
_BELOW_THE_RAMP = from_ramp_frame(-0.55)
# The waypoints through each obstacle, and around it. No detour passes all of its gates.
_THROUGH: dict[str, list[Place]] = {
    START: [(1.2, -0.42), (1.5, -0.38)],
    WEAVE: [
        *[(1.8, -0.36), (2.1, -0.6), (2.35, -0.85), (2.62, -0.85), (2.85, -0.6), (3.05, -0.36)],
        *[(3.35, -0.36), (3.5, -0.6), (3.65, -0.84), (3.92, -0.84), (4.05, -0.6), (4.18, -0.35)],
        *[(4.55, -0.35), (4.68, -0.8)],
    ],
    A_FRAME: [(4.65, -1.0), _BELOW_THE_RAMP, from_ramp_frame(RAMP_LENGTH + 0.4)],
    JUMP: [(1.25, -4.5), (3.3, -4.5)],
    END: [END_TABLE.centre],
}
_AROUND: dict[str, list[Place]] = {
    START: [],
    WEAVE: [*((x, -0.15) for x in np.arange(1.9, 4.7, 0.3).tolist()), (4.75, -0.8)],
    A_FRAME: [(4.75, -1.6), from_ramp_frame(0, _LANE)],
    JUMP: [
        (1.2, -4.4),
        from_ramp_frame(RAMP_LENGTH, _LANE),
        from_ramp_frame(2.2, _LANE),
        (4.5, -3.2),
    ],
    END: [(3.86, -4.5)],  # Past the jump's last gate, and short of the table.
}


@dataclass(frozen=True)
class RoutePlan:
    speed: float
    skip: frozenset[str] = frozenset()


class _Pose(NamedTuple):
    time: float
    x: float
    y: float
    heading: float

    @property
    def place(self) -> Place:
        return self.x, self.y


class RouteFollower:
    """One trial's navigation. It depends on the poses alone, so it can be rerun on a recording.

    Attributes:
        gave_up: When it gave up each obstacle that it did.
        ending: Once it has nothing left to do: why, should the scorer find the run unfinished.
    """

    def __init__(self, plan: RoutePlan) -> None:
        self.gave_up: dict[str, float] = {}
        self.ending: str | None = None
        self._plan, self._commands = plan, self._course(plan)
        self._arrived_at = math.inf

    def command(self, time: float, x: float, y: float, heading: float) -> Command:
        self._now = _Pose(time, x, y, heading)
        if max(abs(x - END_TABLE.centre[0]), abs(y - END_TABLE.centre[1])) < ON_TABLE:
            self._arrived_at = min(self._arrived_at, time)
        return next(self._commands, (0.0, 0.0, 0.0))

    def _course(self, plan: RoutePlan) -> Iterator[Command]:
        for name in list(OBSTACLES)[:-1]:
            if name not in plan.skip:
                if (yield from self._follow(_through(name, self._now.place))):
                    continue
                self.gave_up[name] = self._now.time
                yield from self._back_away(name)
            if not (yield from self._follow(_around(name, self._now.place))):
                self.ending = f"stuck on the way round the {OBSTACLES[name].title}"
                return
        if END in plan.skip:
            yield from self._follow(_around(END, self._now.place))
            self.ending = "stopped short of the end table"
            return
        for attempt in range(_END_TABLE_ATTEMPTS):
            if attempt:
                yield from self._back_away(END)
            yield from self._follow(_through(END, self._now.place))
            if self._arrived_at <= self._now.time:
                yield from self._stay()
                self.ending = "did not stay on the end table"
                return
        self.gave_up[END], self.ending = self._now.time, "stuck at the end table"

    def _back_away(self, name: str) -> _Steps:
        now, distance = self._now, 0.8 if name == END else 0.35
        behind = now.x - distance * math.cos(now.heading), now.y - distance * math.sin(now.heading)
        return self._follow([_BELOW_THE_RAMP if name == A_FRAME else behind], backwards=True)

    def _stay(self) -> Iterator[Command]:
        while self._now.time < self._arrived_at + STAY_SECONDS + 0.5:
            distance = math.dist(self._now.place, END_TABLE.centre)
            speed = min(4 * distance, self._plan.speed) if distance > _ARRIVED else 0.0
            yield (*self._towards(END_TABLE.centre, speed), 0.0)

    def _follow(self, waypoints: list[Place], backwards: bool = False) -> _Steps:
        """Pure pursuit. Returns whether it got to the last waypoint."""
        if not waypoints:
            return True
        points, headings, speeds = _densify([self._now.place, *waypoints], self._plan.speed)
        here, last, ahead = 0, len(points) - 1, round(_LOOK_AHEAD / _SPACING)
        best_place, best_error, since = 0, math.inf, self._now.time
        while True:
            now = self._now
            near = range(here, min(here + ahead, last) + 1)
            here = min(near, key=lambda index: math.dist(points[index], now.place))
            if (last - here) * _SPACING <= _ARRIVED:
                return True
            error = math.remainder(headings[here] + math.pi * backwards - now.heading, math.tau)
            has_advanced = (here - best_place) * _SPACING >= _MIN_ADVANCE
            if has_advanced or abs(error) < best_error - _MIN_TURN:
                best_place, best_error, since = here, abs(error), now.time
            elif now.time - since > _STUCK_SECONDS:
                return False
            speed = speeds[here] * max(math.cos(error), 0.0) ** 2 * (_BACKWARDS if backwards else 1)
            yaw_rate = min(max(_YAW_GAIN * error, -_MAX_YAW_RATE), _MAX_YAW_RATE)
            yield (*self._towards(points[min(here + ahead, last)], speed), yaw_rate)

    def _towards(self, target: Place, speed: float) -> tuple[float, float]:
        now = self._now
        bearing = math.atan2(target[1] - now.y, target[0] - now.x) - now.heading
        forward, left = math.cos(bearing), math.sin(bearing)
        speed = min(speed, _SIDEWAYS * self._plan.speed / max(abs(left), _SIDEWAYS))
        return speed * forward, speed * left


@dataclass(frozen=True, eq=False)
class Navigator:
    """A policy's `act`, with the followers' commands in place of the trial's."""

    act: Callable[[Senses], Floats]
    plan: RoutePlan

    @property
    def __wrapped__(self) -> Callable[[Senses], Floats]:
        """Expose the policy, so that conditions are still checked against its settings."""
        return self.act

    def __call__(self, senses: Senses) -> Floats:
        if _MEMORY not in senses.memory:
            senses.memory[_MEMORY] = [RouteFollower(self.plan) for _ in senses.trial]
        followers = senses.memory[_MEMORY]
        poses = zip(followers, planar_poses(senses.pose).tolist(), strict=True)
        command = np.array([follower.command(senses.time, *pose) for follower, pose in poses])
        action = np.array(self.act(replace(senses, command=command)), float)
        if action.shape == senses.position.shape:
            # No action ends a trial, which saves simulating the rest of its time.
            action[[follower.ending is not None for follower in followers]] = np.nan
        return action


def planar_poses(poses: Floats) -> Floats:
    """Rows of x, y and the heading of the base's own x axis."""
    axes = quaternions.to_matrix(poses[:, 3:])
    return np.column_stack([poses[:, :2], np.arctan2(axes[:, 1, 0], axes[:, 0, 0])])


def _densify(waypoints: list[Place], speed: float) -> tuple[list[Place], list[float], list[float]]:
    """Return evenly spaced points, and at each the heading and the speed that its bend allows."""
    corners = np.array(waypoints) @ [1, 1j]
    lengths = np.r_[0, np.cumsum(abs(np.diff(corners)))]
    along = np.arange(0, lengths[-1] + _SPACING, _SPACING)

    def facing(shift: float) -> Floats:
        middle = np.minimum(along + shift, lengths[-1])
        ends = np.interp([middle - _LOOK_AHEAD, middle + 1.5 * _LOOK_AHEAD], lengths, corners)
        return np.asarray(np.angle(ends[1] - ends[0]))

    bend = abs(np.angle(np.exp(1j * (facing(_LOOK_AHEAD) - facing(0))))) / _LOOK_AHEAD
    speeds = np.minimum(np.maximum(_MAX_YAW_RATE / (bend + 1e-9), _MIN_SPEED), speed)
    points = np.interp(along, lengths, corners).tolist()
    return [(point.real, point.imag) for point in points], facing(0).tolist(), speeds.tolist()


def _through(obstacle: str, start: Place) -> list[Place]:
    if obstacle == JUMP:  # The run-up is from the west, whichever side of the A-frame it is on.
        is_beside = start[0] > 2
        approach = [from_ramp_frame(RAMP_LENGTH + 0.1, _LANE)] if is_beside else [(0.85, -4.2)]
        return approach + _THROUGH[JUMP]
    return _THROUGH[obstacle]


def _around(obstacle: str, start: Place) -> list[Place]:
    """The weave and the jump run along x, so their detours are joined at the next waypoint."""
    waypoints = _AROUND[obstacle]
    if obstacle in (WEAVE, JUMP):
        return [place for place in waypoints[:-1] if place[0] > start[0]] + waypoints[-1:]
    return [] if obstacle == END and start[1] > -4 else waypoints
