"""An engine that takes torques step by step, from the actuator law run in NumPy."""

from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.simulators.actuators.coupled_chain import chain_for
from gapmeter.simulators.actuators.gearing import on_joints
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.transmission import link_side
from gapmeter.simulators.coupled_motors import APPROXIMATION, CoupledMotors
from gapmeter.simulators.engine import CONTACT_LOADS, DIVERGED_SPEED, Bodies, Engine, Motion


class Simulator(Engine):
    """The base class for an engine that takes torques.

    A subclass supplies `_start`, `_step` and `_external_torque`. To support free bodies it also
    supplies `_place_bodies` and `_bodies`.
    """

    def reset(
        self,
        values: LaneValues,
        position: Floats,
        velocity: Floats,
        earlier: Commands,
        timestep: float,
        bodies: Bodies | None = None,
    ) -> None:
        self._timestep = timestep
        self._steps = 0
        values = on_joints(self.mechanism, values)
        self._new_chain = partial(chain_for(self.mechanism), self.mechanism, self.motor, values)
        chain = self._chain = self._new_chain(position, velocity, earlier, timestep)
        if (
            chain.needs.external_torque
            and self.mechanism.shapes
            and not self.supports(CONTACT_LOADS)
        ):
            raise InputError(
                self.mechanism.source,
                f"load-dependent friction does not feel the forces of contacts in {self.name}",
                f"Use {option('sim', 'mujoco')}, or set those parameters to 0",
            )
        is_rounded = self.mechanism.shapes and values["contact_edge_radius"].any()
        if is_rounded and "edge_radius" not in self.contact_parameters:
            cure = f"Set it to 0, or use {option('sim', 'mujoco')}"
            raise InputError(option("sim", self.name), "has no contact.edge_radius", cure)
        self._state = chain.start_position, velocity
        self._damped = np.zeros_like(position)
        self.diverged_at = np.full(len(position), np.nan)
        values, self._coupled_motors = link_side(values), None
        if self.mechanism.coupled_motors and not self.has_coupled_motors:
            self._coupled_motors = CoupledMotors(self.mechanism, values, velocity, timestep)
            values = {**values, "armature": values["armature"] + self._coupled_motors.armature}
        with self._quiet():
            self._start(values, *self._state, timestep)
            if bodies is not None and self.mechanism.bodies:
                self._place_bodies(bodies)
            self._external = np.zeros_like(position)
            if chain.needs.external_torque:
                self._external = self._external_torque(is_start=True)

    def all_approximations(self, values: LaneValues) -> list[str]:
        values = on_joints(self.mechanism, values)
        notes = super().all_approximations(values)
        is_late = values["motor_armature"].any() or values["motor_friction"].any()
        return notes + [f"{self.name} {APPROXIMATION}"] * bool(
            is_late and not self.has_coupled_motors
        )

    def advance(self, commands: Commands) -> Motion:
        with self._quiet(), np.errstate(all="ignore"):
            motion = self._run(self._chain.receive(commands))
            self._mark_divergence(motion)
        return motion

    def _run(self, commands: Commands) -> Motion:
        shape, body_count = commands.target.shape, len(self.mechanism.bodies)
        of_bodies = (np.empty((*shape[:2], body_count, size)) for size in (7, 6))
        motion = Motion(np.empty(shape), np.empty(shape), np.empty(shape), *of_bodies)
        chain, nothing = self._chain, np.empty(shape[1:])
        for step, fields in enumerate(zip(*commands, strict=True)):
            if self.mechanism.joints:
                motion.effort[step], torque, friction = chain.act(
                    Commands(*fields), *self._state, self._external
                )
                if chain.needs.implicit_kd and (chain.implicit_damping != self._damped).any():
                    self._damped = chain.implicit_damping
                    self._damp_drives(self._damped)
                if self._coupled_motors:
                    torque = self._coupled_motors.added_to(torque, friction, *self._state)
                self._state = self._step(torque, friction)
                if chain.needs.external_torque:
                    self._external = self._external_torque(is_start=False)
                chain.sense(*self._state)
                motion.position[step], motion.velocity[step] = chain.reading
            else:
                self._step(nothing, nothing)
            if body_count:
                motion.pose[step], motion.twist[step] = self._bodies()
        return motion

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
        """The torque of gravity and motion in the state before the last step, or at the start.

        An engine that supports CONTACT_LOADS adds that of the contacts during that step.
        """

    def _damp(self, damping: Floats) -> None:
        """With `has_implicit_kd`: from now on, add step × this to each joint's rotor inertia."""
        raise NotImplementedError

    def _damp_drives(self, damping: Floats) -> None:
        """As `_damp`, for a damping in the coordinates of the law."""
        self._damp(self._coupled_motors.damp(damping) if self._coupled_motors else damping)

    def _place_bodies(self, bodies: Bodies) -> None:
        """Set the floating bodies' state. This is called right after `_start`."""
        raise NotImplementedError

    def _bodies(self) -> Bodies:
        """The floating bodies' state after the last step. The arrays may be live views."""
        raise NotImplementedError

    def _failed_lanes(self) -> Flags | bool:
        """Lanes that the engine itself gave up on, however plausible their numbers look."""
        return False

    def _quiet(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _mark_divergence(self, motion: Motion) -> None:
        fastest = abs(motion.velocity).max(initial=0), abs(motion.twist).max(initial=0)
        is_sound = np.isnan(self.diverged_at).all() and not np.count_nonzero(self._failed_lanes())
        if is_sound and fastest[0] < DIVERGED_SPEED and fastest[1] < DIVERGED_SPEED:
            self._steps += len(motion.velocity)
            return
        speeds = np.abs(motion.velocity).max(axis=2, initial=0)
        speeds = np.maximum(speeds, np.abs(motion.twist).max(axis=(2, 3), initial=0))
        lost: Flags = ~(speeds < DIVERGED_SPEED)  # NaN too.
        lost[0] |= ~np.isnan(self.diverged_at) | (self._failed_lanes() & ~lost.any(axis=0))
        lost = np.logical_or.accumulate(lost)
        newly = lost[-1] & np.isnan(self.diverged_at)
        self.diverged_at[newly] = (self._steps + lost.argmax(axis=0)[newly] + 1) * self._timestep
        for states in motion:
            states[lost] = np.nan
        self._steps += len(lost)
