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

    NaN from the step at which a lane diverges.
    """

    position: Floats
    velocity: Floats
    effort: Floats


class Simulator(ABC):
    """Open it on a mechanism, reset its lanes, then advance them; state carries over.

    This class runs the actuator law. An engine supplies `_start`, `_step` and `_external_torque`.
    """

    name: ClassVar[str]
    max_lanes: ClassVar[int]
    # Rough cost of one step of one joint, to decide whether worker processes pay.
    seconds_per_joint_step: ClassVar[float]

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

    def reset(
        self,
        values: LaneValues,
        position: Floats,
        velocity: Floats,
        earlier: Commands,
        timestep: float,
    ) -> None:
        """Start up to `max_lanes` lanes afresh from a sensed state, (lanes, joints).

        `earlier` holds one or more steps of the commands sent just before, for the delay.
        """
        self._timestep = timestep
        self._steps = 0
        chain = self._chain = ActuatorChain(
            self.mechanism, self.motor, values, position, velocity, earlier, timestep
        )
        self._state = chain.start_position, velocity
        # Seconds from the reset to each lane's divergence; NaN while it is sound.
        self.diverged_at: Floats = np.full(len(position), np.nan)
        with self._quiet():
            self._start(chain.engine_values, *self._state, timestep)
            self._external = np.zeros_like(position)
            if chain.needs_external:
                self._external = self._external_torque(is_start=True)

    def advance(self, commands: Commands) -> Motion:
        motion = Motion(*(np.empty(commands.target.shape) for _ in Motion._fields))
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
            self._mark_divergence(motion)
        self._steps += len(commands.target)
        return motion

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

    def _failed_lanes(self) -> Flags | bool:
        """Lanes that the engine itself gave up on, however plausible their numbers look."""
        return False

    def _quiet(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _mark_divergence(self, motion: Motion) -> None:
        lost: Flags = ~(np.abs(motion.velocity).max(axis=2) < DIVERGED_SPEED)  # NaN too.
        lost[0] |= ~np.isnan(self.diverged_at) | (self._failed_lanes() & ~lost.any(axis=0))
        if lost.any():
            lost = np.logical_or.accumulate(lost)
            newly = lost[-1] & np.isnan(self.diverged_at)
            self.diverged_at[newly] = (
                self._steps + lost.argmax(axis=0)[newly] + 1
            ) * self._timestep
            for states in motion:
                states[lost] = np.nan
