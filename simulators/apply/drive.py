"""The actuator law, with its delay buffers, for one robot in the user's own simulation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.simulators.actuators.chain import ActuatorChain
from gapmeter.simulators.actuators.controllers import command_ranges, controllers_of
from gapmeter.simulators.actuators.coupled_chain import chain_for
from gapmeter.simulators.actuators.drive_state import needs_of
from gapmeter.simulators.actuators.gearing import on_joints
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.actuators.transmission import link_side
from gapmeter.simulators.coupled_motors import APPROXIMATION, CoupledMotors
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.stops import joint_stops

# From gains, by "kp" or "kd" and then by joint, to the values that hold under them.
ValuesUnder = Callable[[Mapping[str, Mapping[str, float]]], Parameters]


class JointDrive(ABC):
    """Call `command` once before every engine step, and `reset` after setting a new state.

    Attributes:
        joint_names: The order of the joints in every array.
        timestep: The step that the engine was set to, in seconds.
        notes: What could not be applied.
    """

    def __init__(
        self, robot: Robot, parameters: Parameters, under: ValuesUnder, timestep: float
    ) -> None:
        self._robot, self._mechanism = robot, robot.mechanism
        self.joint_names = robot.mechanism.joint_names
        self.timestep = timestep
        self.notes: list[str] = []
        self._vector = robot.layout.resolve(parameters)
        values = self._values = on_joints(self._mechanism, robot.layout.unpack(self._vector[None]))
        self._given = {robot.layout.parameters[i].name for i in robot.layout.places_of(parameters)}
        self._armature, self._damping = (link_side(values)[k][0] for k in ("armature", "damping"))
        self._coupled_motors: CoupledMotors | None = None
        if self._mechanism.coupled_motors:
            self._armature = self._armature + self._couple(0 * values["armature"]).armature[0]
            self.notes.append(f"a loaded model {APPROXIMATION}")
        self._inertials = lane_inertials(robot.mechanism, values)
        self._stops = joint_stops(values)[0]
        self._needs_external = needs_of(values).external_torque
        self._chain: ActuatorChain | None = None
        self._values_under = under
        self._own = np.zeros(len(self.joint_names), bool)

    def reset(self) -> None:
        """Empty the delay buffers. The next command fills them, as if it had always stood."""
        self._chain = None

    def command(
        self,
        target: ArrayLike | None = None,
        *,
        kp: ArrayLike | None = None,
        kd: ArrayLike | None = None,
        target_velocity: ArrayLike = 0.0,
        feedforward: ArrayLike = 0.0,
        enabled: ArrayLike = 1.0,
    ) -> Floats:
        """Apply the torques for the next step, and return them. Each is a number or one a joint.

        With a target, gains default to robot.toml's or the fit's, then to the model's own servo's.
        """
        has_target = target is not None
        own = self._has_no_gains & (has_target and kp is None and kd is None)
        if (own != self._own).any():
            self._own, self._chain = own, None
        if target is None:
            target, kp, kd = 0.0, 0.0, 0.0 if kd is None else kd
        if self._chain is None:
            self._take_damping({"kp": kp, "kd": kd} if has_target else {})
        kp = self._stated_gains("kp") if kp is None else kp
        kd = self._stated_gains("kd") if kd is None else kd
        given = zip(
            Commands._fields, (target, target_velocity, kp, kd, feedforward, enabled), strict=True
        )
        commands = Commands(*(self._by_joint(name, value)[None, None] for name, value in given))
        if own.any():
            ends = command_ranges(self._mechanism, "target", own)
            commands = commands._replace(target=commands.target.clip(*ends))
        position, velocity = (state[None] for state in self._state())
        if self._chain is None:
            self._chain = self._start(commands, position, velocity)
            self._coupled_motors = (
                self._couple(velocity) if self._mechanism.coupled_motors else None
            )
        else:
            self._chain.sense(position, velocity)
        late = Commands(*(field[0] for field in self._chain.receive(commands)))
        external = self._external_torque()[None] if self._needs_external else 0 * position
        motor, torque, friction = self._chain.act(late, position, velocity, external)
        implicit = self._chain.implicit_damping if self._chain.needs.implicit_kd else 0 * torque
        if self._coupled_motors:
            implicit = self._coupled_motors.damp(implicit)
            torque = self._coupled_motors.added_to(torque, friction, position, velocity)
        self._apply(torque[0], friction[0], implicit[0])
        result: Floats = motor[0]
        return result

    @abstractmethod
    def _state(self) -> tuple[Floats, Floats]:
        """The joints' positions and velocities."""

    @abstractmethod
    def _external_torque(self) -> Floats:
        """The torque of gravity and of the mechanism's own motion."""

    @abstractmethod
    def _apply(self, torque: Floats, friction: Floats, implicit_kd: Floats) -> None:
        """Hand the engine each joint's torque and friction budget for one step.

        `implicit_kd` is the part of the torque's damping that the engine is to take implicitly.
        """

    @cached_property
    def _has_no_gains(self) -> Flags:
        """The joints that the model's own servo drives, unless a command has gains."""
        robot, stated = self._robot, {*self._robot.kp, *self._robot.kd}
        has_none = [name not in stated and robot.layout.motor == PD for name in self.joint_names]
        return np.array(has_none, bool)

    def _take_damping(self, gains: Mapping[str, ArrayLike | None]) -> None:
        """Update the damping, which depends on the commanded gains if the fit was given no kd."""
        commanded = {
            gain: dict(zip(self.joint_names, self._by_joint(gain, own).tolist(), strict=True))
            for gain, own in gains.items()
            if own is not None
        }
        layout = self._robot.layout
        places = layout.of_kind["damping"]
        self._vector[places] = layout.resolve(self._values_under(commanded))[places]
        values = on_joints(self._mechanism, layout.unpack(self._vector[None]))
        self._damping = link_side(values)["damping"][0]

    def _couple(self, velocity: Floats) -> CoupledMotors:
        return CoupledMotors(self._mechanism, link_side(self._values), velocity, self.timestep)

    def _start(self, first: Commands, position: Floats, velocity: Floats) -> ActuatorChain:
        controllers = controllers_of(self._mechanism, self._own)
        values = self._robot.layout.unpack(self._vector[None], controllers)
        values = on_joints(self._mechanism, values)
        reading = position + values["encoder_offset"] - velocity * values["sensor_delay"]
        motor = self._robot.layout.motor
        return chain_for(self._mechanism)(
            self._mechanism, motor, values, reading, velocity, first, self.timestep
        )

    def _stated_gains(self, gain: str) -> list[float]:
        gains = []
        for joint in self._mechanism.joints:
            value = getattr(self._robot, gain).get(joint.name, self._robot.servo_gain(joint, gain))
            if value is None and (gain == "kp" or self._robot.layout.motor == PD):
                raise InputError(
                    "command", f"{joint.name} has a target but no {gain}", "Pass kp and kd"
                )
            gains.append(value or 0.0)
        return gains

    def _by_joint(self, name: str, value: ArrayLike) -> Floats:
        array, joints = np.asarray(value, dtype=float), len(self.joint_names)
        if array.shape not in ((), (joints,)) or not np.isfinite(array).all():
            cure = f"Give one finite number, or {joints} in the order of joint_names"
            raise InputError(name, f"has shape {array.shape}, or holds NaN or infinity", cure)
        return np.full(joints, array)

    def _require_joints(self, present: Sequence[str], where: str) -> None:
        for name in self.joint_names:
            if name not in present:
                cure = f"Load it from {self._mechanism.source} or from an export of that"
                raise InputError(where, f"has no joint {name!r}", cure)
