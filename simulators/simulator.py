"""The seam that every engine sits behind: a batch of independent lanes."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, NamedTuple

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.errors import InputError
from gapmeter.simulators.actuator_law import Actuators, Commands, actuate, sensed
from gapmeter.simulators.delay_line import DelayLine
from gapmeter.simulators.mechanism import Mechanism
from gapmeter.simulators.parameters import LaneValues, torque_limit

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

    This class runs the actuator law. An engine supplies `_start` and `_step`.
    """

    name: ClassVar[str]
    max_lanes: ClassVar[int]
    # Rough cost of one step of one joint, to decide whether worker processes pay.
    seconds_per_joint_step: ClassVar[float]

    def __init__(self, mechanism: Mechanism) -> None:
        for feature, example in mechanism.features.items():
            if not self.supports(feature):
                raise InputError(
                    mechanism.source,
                    f"has {feature} ({example}), which {self.name} cannot simulate here",
                    "Use --sim mujoco, or take them out of the model",
                )
        self.mechanism = mechanism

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
        self._actuators = self._law_constants(values)
        self._delay_line = DelayLine(values.delay, timestep, earlier)
        self._position = position - values.encoder_offset
        self._velocity = velocity
        # Seconds from the reset to each lane's divergence; NaN while it is sound.
        self.diverged_at: Floats = np.full(len(position), np.nan)
        with self._quiet():
            self._start(values, self._position, velocity, timestep)

    def advance(self, commands: Commands) -> Motion:
        motion = Motion(*(np.empty(commands.target.shape) for _ in Motion._fields))
        position, velocity, actuators = self._position, self._velocity, self._actuators
        late = self._delay_line.pass_through(commands)
        with self._quiet(), np.errstate(all="ignore"):
            for step, fields in enumerate(zip(*late, strict=True)):
                torque, friction = actuate(Commands(*fields), position, velocity, actuators)
                position, velocity = self._step(torque, friction)
                motion.position[step] = position
                motion.velocity[step] = velocity
                motion.effort[step] = torque
            motion.position[:] = sensed(motion.position, actuators.encoder_offset)
            self._mark_divergence(motion)
        self._position, self._velocity = position, velocity
        self._steps += len(commands.target)
        return motion

    def close(self) -> None:  # noqa: B027 (optional for engines that hold nothing)
        """Free what the engine holds."""

    @abstractmethod
    def _start(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> None:
        """Load each lane's armature, damping and masses and set its state, forgetting all else."""

    @abstractmethod
    def _step(self, torque: Floats, friction: Floats) -> tuple[Floats, Floats]:
        """One step of every lane. The returned position and velocity may be live views."""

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

    def _law_constants(self, values: LaneValues) -> Actuators:
        # A model's range may be lopsided. The limit parameter scales it as a whole.
        shares = np.array(
            [
                (joint.drive.lowest_torque / limit, joint.drive.highest_torque / limit)
                if 0 < (limit := torque_limit(joint)) < math.inf
                else (-1.0, 1.0)
                for joint in self.mechanism.joints
            ]
        )
        limits = np.minimum(values.torque_limit, np.finfo(float).max)
        return Actuators(
            encoder_offset=values.encoder_offset,
            kp_scale=values.kp_scale,
            kd_scale=values.kd_scale,
            lowest_torque=shares[:, 0] * limits,
            highest_torque=shares[:, 1] * limits,
            torque_bias=values.torque_bias,
            friction=values.friction,
        )
