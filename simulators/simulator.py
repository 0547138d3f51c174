"""The seam that every engine sits behind: a batch of independent lanes."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, NamedTuple

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.errors import InputError
from gapmeter.simulators.actuators.chain import ActuatorChain
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.mechanism import Mechanism

# In rad/s or m/s. No joint of a robot comes near it, and an unstable one passes it quickly.
DIVERGED_SPEED = 1e4


class Motion(NamedTuple):
    """Sensed states after each step and the torque during it, (steps, lanes, joints) each.

    `pose` and `twist` are the floating bodies', as in `Bodies`. All are NaN from the step at which
    a lane diverges.
    """

    position: Floats
    velocity: Floats
    effort: Floats
    pose: Floats
    twist: Floats


class Bodies(NamedTuple):
    """The floating bodies' own link frames.

    Attributes:
        pose: (lanes, bodies, 7): the position, then the quaternion w, x, y, z.
        twist: (lanes, bodies, 6): the origin's velocity in the world, then the angular velocity in
            the body frame.
    """

    pose: Floats
    twist: Floats


class Loaded(NamedTuple):
    """What an engine holds for its first lane, read back from the engine itself.

    Attributes:
        mass: Of the rigid body on each joint, and then of each floating root.
        moments: Their principal moments, rising, (…, 3).
        limits: (joints, 2), infinite where there is none.
        armature: By joint, and NaN if it is applied outside the engine. Likewise the next two.
        contact_friction: Effective, between the robot and its scene; NaN with contacts off.
    """

    mass: Floats
    moments: Floats
    limits: Floats
    armature: Floats
    damping: Floats
    friction: Floats
    contact_friction: float


class Simulator(ABC):
    """Open it on a mechanism, reset its lanes, then advance them; state carries over.

    This class runs the actuator law. An engine supplies `_start`, `_step` and `_external_torque`;
    to support free bodies, also `_place_bodies` and `_bodies`.
    """

    name: ClassVar[str]
    max_lanes: ClassVar[int]
    # Rough cost of one step of one joint, to decide whether worker processes pay.
    seconds_per_joint_step: ClassVar[float]
    # How many times that a step with contact takes.
    contact_slowdown: ClassVar[float] = 1.0
    # The contact parameters that it honours exactly, which a default fit frees.
    contact_parameters: ClassVar[tuple[str, ...]] = ("friction",)

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        for feature, example in mechanism.features.items():
            if not self.supports(feature):
                raise InputError(
                    mechanism.source,
                    f"has {feature} ({example}), which {self.name} cannot simulate here",
                    "Use --sim mujoco, or take them out of the model",
                )
        self.mechanism, self.motor = mechanism, motor

    def supports(self, feature: str) -> bool:
        """Whether the engine honours one of `Mechanism.features`."""
        return False

    def approximations(self, values: LaneValues) -> list[str]:
        """What it will only approximate of one lane's values, in words for the user."""
        return []

    def reset(
        self,
        values: LaneValues,
        position: Floats,
        velocity: Floats,
        earlier: Commands,
        timestep: float,
        bodies: Bodies | None = None,
    ) -> None:
        """Start up to `max_lanes` lanes afresh from a sensed state, (lanes, joints).

        `earlier` holds one or more steps of the commands sent just before, for the delay.
        """
        self._timestep = timestep
        self._steps = 0
        chain = self._chain = ActuatorChain(
            self.mechanism, self.motor, values, position, velocity, earlier, timestep
        )
        if chain.needs_external and self.mechanism.shapes:
            raise InputError(
                self.mechanism.source,
                "load-dependent friction does not feel the forces of contacts",
                "Set those parameters to 0 for runs with contact",
            )
        self._state = chain.start_position, velocity
        # Seconds from the reset to each lane's divergence; NaN while it is sound.
        self.diverged_at: Floats = np.full(len(position), np.nan)
        with self._quiet():
            self._start(chain.engine_values, *self._state, timestep)
            if bodies is not None and self.mechanism.bodies:
                self._place_bodies(bodies)
            self._external = np.zeros_like(position)
            if chain.needs_external:
                self._external = self._external_torque(is_start=True)

    def advance(self, commands: Commands) -> Motion:
        shape, body_count = commands.target.shape, len(self.mechanism.bodies)
        of_bodies = (np.empty((*shape[:2], body_count, size)) for size in (7, 6))
        motion = Motion(np.empty(shape), np.empty(shape), np.empty(shape), *of_bodies)
        if not self.mechanism.joints:
            return self._advance_passively(motion)
        chain, sensor = self._chain, self._chain.sensor
        with self._quiet(), np.errstate(all="ignore"):
            for step, fields in enumerate(zip(*chain.receive(commands), strict=True)):
                effort, torque, friction = chain.act(
                    Commands(*fields), *self._state, self._external
                )
                self._state = self._step(torque, friction)
                if chain.needs_external:
                    self._external = self._external_torque(is_start=False)
                chain.sense(*self._state)
                motion.position[step] = sensor.position
                motion.velocity[step] = sensor.velocity
                motion.effort[step] = effort
                if body_count:
                    motion.pose[step], motion.twist[step] = self._bodies()
            self._mark_divergence(motion)
        return motion

    def _advance_passively(self, motion: Motion) -> Motion:
        nothing = np.empty(motion.effort.shape[1:])
        with self._quiet(), np.errstate(all="ignore"):
            for step in range(len(motion.pose)):
                self._step(nothing, nothing)
                motion.pose[step], motion.twist[step] = self._bodies()
            self._mark_divergence(motion)
        return motion

    def loaded(self) -> Loaded | None:
        """After a reset and a step. None if the engine cannot say."""
        return None

    def close(self) -> None:  # noqa: B027 (optional for engines that hold nothing)
        """Free what the engine holds."""

    @abstractmethod
    def _start(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> None:
        """Set each lane's armature, damping, inertials and state, and forget all else."""

    @abstractmethod
    def _step(self, torque: Floats, friction: Floats) -> tuple[Floats, Floats]:
        """One step of every lane. The returned position and velocity may be live views."""

    @abstractmethod
    def _external_torque(self, is_start: bool) -> Floats:
        """Of gravity and the motion itself, in the state before the last step, or at the start."""

    def _place_bodies(self, bodies: Bodies) -> None:
        """Right after `_start`."""
        raise NotImplementedError

    def _bodies(self) -> Bodies:
        """After the last step. They may be live views."""
        raise NotImplementedError

    def _failed_lanes(self) -> Flags | bool:
        """Lanes that the engine itself gave up on, however plausible their numbers look."""
        return False

    def _quiet(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _mark_divergence(self, motion: Motion) -> None:
        speeds = np.abs(motion.velocity).max(axis=2, initial=0)
        speeds = np.maximum(speeds, np.abs(motion.twist).max(axis=(2, 3), initial=0))
        lost: Flags = ~(speeds < DIVERGED_SPEED)  # NaN too.
        lost[0] |= ~np.isnan(self.diverged_at) | (self._failed_lanes() & ~lost.any(axis=0))
        if lost.any():
            lost = np.logical_or.accumulate(lost)
            newly = lost[-1] & np.isnan(self.diverged_at)
            self.diverged_at[newly] = (
                self._steps + lost.argmax(axis=0)[newly] + 1
            ) * self._timestep
            for states in motion:
                states[lost] = np.nan
        self._steps += len(lost)
