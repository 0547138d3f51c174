"""The actuator law, with its delay buffers, for one robot in the user's own simulation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.arrays import Floats
from gapmeter.errors import InputError
from gapmeter.simulators.actuators.chain import ActuatorChain
from gapmeter.simulators.actuators.drive_state import needs_of
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.actuators.transmission import link_side
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.parameters import Parameters
from gapmeter.simulators.robot import Robot


class JointDrive(ABC):
    """Call `command` once before every engine step, and `reset` after setting a new state.

    Attributes:
        joint_names: The order of the joints in every array.
        timestep: The step that the engine was set to, in seconds.
        notes: What could not be applied.
    """

    def __init__(self, robot: Robot, parameters: Parameters, timestep: float) -> None:
        self._robot, self._mechanism = robot, robot.mechanism
        self.joint_names = robot.mechanism.joint_names
        self.timestep = timestep
        self.notes: list[str] = []
        values = self._values = robot.layout.unpack(robot.layout.resolve(parameters)[None])
        if any(name.startswith(("contact.", "engine.")) for name in parameters.values):
            self.notes.append("contact and solver values are not applied; an MJCF export has them")
        self._armature, self._damping = (link_side(values)[k][0] for k in ("armature", "damping"))
        self._inertials = lane_inertials(robot.mechanism, values)
        self._needs_external = needs_of(values).external_torque
        self._chain: ActuatorChain | None = None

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
        if target is None:
            target, kp, kd = 0.0, 0.0, 0.0 if kd is None else kd
        kp = self._stated_gains("kp") if kp is None else kp
        kd = self._stated_gains("kd") if kd is None else kd
        given = zip(
            Commands._fields, (target, target_velocity, kp, kd, feedforward, enabled), strict=True
        )
        commands = Commands(*(self._by_joint(name, value)[None, None] for name, value in given))
        position, velocity = (state[None] for state in self._state())
        if self._chain is None:
            self._chain = self._start(commands, position, velocity)
        else:
            self._chain.sense(position, velocity)
        late = Commands(*(field[0] for field in self._chain.receive(commands)))
        external = self._external_torque()[None] if self._needs_external else 0 * position
        motor, torque, friction = self._chain.act(late, position, velocity, external)
        self._apply(torque[0], friction[0])
        result: Floats = motor[0]
        return result

    @abstractmethod
    def _state(self) -> tuple[Floats, Floats]:
        """The joints' positions and velocities."""

    @abstractmethod
    def _external_torque(self) -> Floats:
        """That of gravity and of the mechanism's own motion."""

    @abstractmethod
    def _apply(self, torque: Floats, friction: Floats) -> None:
        """Hand the engine each joint's torque and friction budget for one step."""

    def _start(self, first: Commands, position: Floats, velocity: Floats) -> ActuatorChain:
        values = self._values
        reading = position + values["encoder_offset"] - velocity * values["sensor_delay"]
        motor = self._robot.layout.motor
        return ActuatorChain(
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
