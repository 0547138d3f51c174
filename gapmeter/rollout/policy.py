"""A policy, and what it observes at each of its steps."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import PathLike
from gapmeter.recordings.recording import DRIVING
from gapmeter.rollout.terrain import Terrain

MAX_RATE = 10_000.0
PerJoint = float | Sequence[float] | Floats


@dataclass(frozen=True, eq=False)
class Senses:
    """Arrays have a row for each trial of a batch. For a held robot the base's are constant.

    Attributes:
        time: Seconds since the start.
        position: Of the policy's joints, with noise. Likewise the next four.
        linear_velocity: Of the IMU, in its own frame. Likewise `angular_velocity`.
        gravity: The unit vector downwards, in that frame.
        pose: The base's x, y, z and quaternion w, x, y, z in the world, with no noise.
        command: Forward and left in m/s, and yaw in rad/s.
        settings: Each trial's conditions `policy.<name>`, by that name.
        trial: Each row's number.
        memory: The policy's own, for this batch. It starts empty.
        skill: The skill that each trial's waypoint names, if a navigator steers it.
        terrain: The scene, for `height_map`.
    """

    time: float
    position: Floats
    velocity: Floats
    linear_velocity: Floats
    angular_velocity: Floats
    gravity: Floats
    pose: Floats
    command: Floats
    settings: Mapping[str, Floats]
    trial: Ints
    memory: dict[str, Any]
    skill: Sequence[str] = ()
    terrain: Terrain | None = None

    def height_map(self, points: Floats, pits: Sequence[str] = ()) -> Floats:
        """The ground's height above the base, within ±1 m, at (n, 2) ahead of it and to its left.

        The points turn with its heading, and stay level. The scene's shapes that `pits` names, by
        globs, read as −1.
        """
        assert self.terrain, "only a simulated trial has a terrain"
        return self.terrain.height_map(self.pose, np.asarray(points, float), pits)


@dataclass(frozen=True, eq=False)
class Policy:
    """`act` maps Senses to a (trials, joints) command, `rate` times a second.

    Attributes:
        joints: Those that it senses and drives, in its order; by default the model's. The others
            hold their start position if they have gains.
        default_pose: Where trials start; by default the model's first keyframe.
        kp: By default robot.toml's, else the model's own servos'. Likewise `kd`.
        action: What `act` returns: "target", "target_velocity" or "feedforward" (a torque).
        imu: A site or link that is rigid with the base; by default the base's own frame.
        route: A file of waypoints for `barkour_run`, in place of the navigator's own.
    """

    act: Callable[[Senses], Floats]
    rate: float = 50.0
    name: str = "policy"
    joints: Sequence[str] = ()
    default_pose: PerJoint | None = None
    kp: PerJoint | None = None
    kd: PerJoint | None = None
    action: str = "target"
    imu: str | None = None
    route: PathLike | None = None

    def __post_init__(self) -> None:
        where = f"policy {self.name}"
        if not callable(self.act):
            raise InputError(where, "cannot be called", "Give a function of gapmeter.Senses")
        is_number = isinstance(self.rate, numbers.Real) and math.isfinite(self.rate)
        if not (is_number and 1 <= self.rate <= MAX_RATE):
            raise InputError(where, f"a rate of {self.rate}", f"Give 1 to {MAX_RATE:g} Hz")
        if self.action not in DRIVING:
            problem = f"the action {self.action!r} is not known"
            raise InputError(where, problem, suggest(self.action, DRIVING))
