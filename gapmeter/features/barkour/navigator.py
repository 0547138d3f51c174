"""Steers a velocity-tracking policy round the course, from the base's true position and heading."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.features.barkour.route import BELOW_THE_RAMP, Route, Waypoint, around, through
from gapmeter.rollout.policy import Senses
from gapmeter.tasks.barkour import ON_TABLE, STAY_SECONDS
from gapmeter.tasks.barkour_course import A_FRAME, END, END_TABLE, OBSTACLES, Place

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


@dataclass(frozen=True)
class RoutePlan:
    """`speed` is for the waypoints that state none, and no waypoint gets over `top_speed`."""

    speed: float
    skip: frozenset[str] = frozenset()
    route: Route = field(default_factory=dict)
    top_speed: float = math.inf

    def speed_to(self, waypoint: Waypoint) -> float:
        return min(waypoint.speed or self.speed, self.top_speed)

    @property
    def fastest(self) -> float:
        return max([self.speed, *(self.speed_to(x) for own in self.route.values() for x in own)])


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
        skill: That of the waypoint that it is on the way to.
        gave_up: When it gave up each obstacle that it did.
        ending: Once it has nothing left to do: why, should the scorer find the run unfinished.
    """

    def __init__(self, plan: RoutePlan) -> None:
        self.gave_up: dict[str, float] = {}
        self.ending: str | None = None
        self.skill = ""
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
                if (yield from self._follow(through(plan.route, name, self._now.place))):
                    continue
                self.gave_up[name] = self._now.time
                yield from self._back_away(name)
            if not (yield from self._follow(around(name, self._now.place))):
                self.ending = f"stuck on the way round the {OBSTACLES[name].title}"
                return
        if END in plan.skip:
            yield from self._follow(around(END, self._now.place))
            self.ending = "stopped short of the end table"
            return
        for attempt in range(_END_TABLE_ATTEMPTS):
            if attempt:
                yield from self._back_away(END)
            yield from self._follow(through(plan.route, END, self._now.place))
            if self._arrived_at <= self._now.time:
                yield from self._stay()
                self.ending = "did not stay on the end table"
                return
        self.gave_up[END], self.ending = self._now.time, "stuck at the end table"

    def _back_away(self, name: str) -> _Steps:
        now, distance = self._now, 0.8 if name == END else 0.35
        behind = now.x - distance * math.cos(now.heading), now.y - distance * math.sin(now.heading)
        place = BELOW_THE_RAMP if name == A_FRAME else behind
        return self._follow([Waypoint(place)], backwards=True)

    def _stay(self) -> Iterator[Command]:
        while self._now.time < self._arrived_at + STAY_SECONDS + 0.5:
            distance = math.dist(self._now.place, END_TABLE.centre)
            speed = min(4 * distance, self._plan.speed) if distance > _ARRIVED else 0.0
            yield (*self._towards(END_TABLE.centre, speed), 0.0)

    def _follow(self, waypoints: list[Waypoint], backwards: bool = False) -> _Steps:
        """Pure pursuit. Returns whether it got to the last waypoint."""
        if not waypoints:
            return True
        points, headings, bend_speeds, legs = _densify(
            [self._now.place, *(x.place for x in waypoints)]
        )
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
            waypoint = waypoints[legs[here]]
            self.skill, speed = (
                waypoint.skill,
                min(self._plan.speed_to(waypoint), bend_speeds[here]),
            )
            speed *= max(math.cos(error), 0.0) ** 2 * (_BACKWARDS if backwards else 1)
            yaw_rate = min(max(_YAW_GAIN * error, -_MAX_YAW_RATE), _MAX_YAW_RATE)
            yield (*self._towards(points[min(here + ahead, last)], speed), yaw_rate)

    def _towards(self, target: Place, speed: float) -> tuple[float, float]:
        now = self._now
        bearing = math.atan2(target[1] - now.y, target[0] - now.x) - now.heading
        forward, left = math.cos(bearing), math.sin(bearing)
        speed = min(speed, _SIDEWAYS * self._plan.speed / (abs(left) + 1e-9))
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
        skill = [follower.skill for follower in followers]
        action = np.array(self.act(replace(senses, command=command, skill=skill)), float)
        if action.shape == senses.position.shape:
            # No action ends a trial, which saves simulating the rest of its time.
            action[[follower.ending is not None for follower in followers]] = np.nan
        return action


def planar_poses(poses: Floats) -> Floats:
    """Rows of x, y and the heading of the base's own x axis."""
    return np.column_stack([poses[:, :2], quaternions.heading(poses[:, 3:])])


def _densify(waypoints: list[Place]) -> tuple[list[Place], list[float], list[float], list[int]]:
    """Evenly spaced points, each with its heading, the speed that its bend allows, and its leg."""
    corners = np.array(waypoints) @ [1, 1j]
    lengths = np.r_[0, np.cumsum(abs(np.diff(corners)))]
    along = np.arange(0, lengths[-1] + _SPACING, _SPACING)

    def facing(shift: float) -> Floats:
        middle = np.minimum(along + shift, lengths[-1])
        ends = np.interp([middle - _LOOK_AHEAD, middle + 1.5 * _LOOK_AHEAD], lengths, corners)
        return np.asarray(np.angle(ends[1] - ends[0]))

    bend = abs(np.angle(np.exp(1j * (facing(_LOOK_AHEAD) - facing(0))))) / _LOOK_AHEAD
    speeds = np.maximum(_MAX_YAW_RATE / (bend + 1e-9), _MIN_SPEED)
    points = [(point.real, point.imag) for point in np.interp(along, lengths, corners).tolist()]
    return (
        points,
        facing(0).tolist(),
        speeds.tolist(),
        np.searchsorted(lengths[1:-1], along).tolist(),
    )
