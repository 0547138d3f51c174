"""What a motion that an arm's own controller follows may do, and how much of that it uses."""

from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.trajectory import whole_motion
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.dynamics.torque_model import JointMotion, TorqueModel
from gapmeter.simulators.model.clearance import Clearance
from gapmeter.simulators.model.limits import Limits, limits_of
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.excitation.shaping import HEADROOM, HEADROOM_OF_TRAVEL

# Where no limit is stated, a joint takes this long to reach its speed limit.
_RISE_SECONDS = 0.5
# Of a geared drive's torque: what its dry friction may take, its viscous friction at full speed,
# and its rotor at full acceleration.
_ALLOWANCES = {"friction": 0.1, "damping": 0.2, "armature": 0.1}


@dataclass(frozen=True, eq=False)
class Envelope:
    """Arrays are for the plan's `joints`. States are (3, rows, joints): the offsets from the
    centre, the velocities and the accelerations. A usage over 1 breaks a margin.

    Attributes:
        amplitude: Zero for a joint that holds still.
        allowance: (3, joints): the friction, damping and armature that the model may lack.
    """

    mechanism: Mechanism
    values: LaneValues
    joints: Ints
    limits: Limits
    acceleration: Floats
    center: Floats
    amplitude: Floats
    allowance: Floats
    clearance: Clearance

    def motion(self, states: Floats) -> JointMotion:
        placed = np.array([states[0] + self.center, *states[1:]])
        return whole_motion(self.mechanism, self.joints, placed)

    def bounds(self, states: Floats) -> Floats:
        """The bound that each of the states is heading for, with its sign."""
        room = HEADROOM_OF_TRAVEL * np.abs([self.limits.low, self.limits.high] - self.center)
        below, above = np.minimum(room, np.where(self.amplitude > 0, self.amplitude, np.inf))
        rates = HEADROOM * np.array([self.limits.speed, self.acceleration])
        highest, lowest = np.array([above, *rates]), -np.array([below, *rates])
        return np.where(states > 0, highest[:, None], lowest[:, None])

    def torques(self, states: Floats, model: TorqueModel | None = None) -> Floats:
        """(rows, joints): the larger of a joint's torque and its motor's, plus the allowance."""
        model = model or TorqueModel(self.mechanism, self.motion(states))
        at_joints = model.torques(self.values)[0]
        at_motors = self.mechanism.drive_inverse.T @ at_joints
        drives = self.mechanism.drive_matrix[np.ix_(self.joints, self.joints)]
        speed, acceleration = np.maximum(abs(states[1:]), abs(states[1:] @ drives.T))
        friction, damping, armature = self.allowance
        needed = np.maximum(abs(at_joints), abs(at_motors)).T[:, self.joints]
        torques: Floats = needed + friction + damping * speed + armature * acceleration
        return torques

    def torque_usage(self, states: Floats, model: TorqueModel | None = None) -> Floats:
        return self.torques(states, model) / (HEADROOM * self.limits.torque)

    def gaps(self, offsets: Floats) -> Floats:
        return self.clearance.gaps(self.motion(np.array([offsets] * 3)).position)

    def gap_usage(self, offsets: Floats) -> Floats:
        usage: Floats = 2 - self.gaps(offsets) / self.clearance.needed
        return usage

    def check_center(self, source: str) -> None:
        still = np.zeros((3, 1, len(self.joints)))
        for joint in np.flatnonzero(self.torque_usage(still)[0] >= 1):
            problem = (
                f"even to hold its centre pose, {self.limits.names[joint]} needs a torque of "
                f"{self.torques(still)[0, joint]:.3g}, with {self.allowance[0, joint]:.3g} allowed "
                f"for friction, which is over {HEADROOM:.0%} of {self.limits.torque[joint]:.3g}"
            )
            cure = (
                f"Choose another pose with {option('center')}, raise the limit, or give the true "
                f"friction with {option('params')}"
            )
            raise InputError(source, problem, cure)


def acceleration_limits(robot: Robot, limits: Limits, given: float | None) -> Floats:
    """`given` is for all joints alike, so it loosens nothing that robot.toml states."""
    stated = robot.limits.get("acceleration", {})
    usual = limits.speed / _RISE_SECONDS
    if given is not None:  # Beside hinges it was meant in rad/s², and not in as many metres.
        usual = np.where(limits.scale < limits.scale.max(), usual, given)
    own = [stated.get(name, value) for name, value in zip(limits.names, usual, strict=True)]
    for name in (name for name, value in zip(limits.names, own, strict=True) if not value):
        problem = f"leave {name} no acceleration"
        raise InputError(f"{robot.source}, limits", problem, "Keep it over 0")
    return np.minimum(own, given or np.inf)


def drive_allowance(robot: Robot, parameters: Parameters, joints: Ints, limits: Limits) -> Floats:
    """It follows the drive's own rating, as a lower limit on the plan takes no friction away."""
    layout, speed = robot.layout, limits_of(robot, parameters).speed[joints]
    torque = layout.stock[layout.of_kind["torque_limit"]][joints]
    torque = np.nan_to_num(np.where(np.isfinite(torque), torque, limits.torque), posinf=0)
    stated = [layout.parameters[i] for i in layout.stated | layout.places_of(parameters)]
    known = {(item.kind.removeprefix("motor_"), item.joint) for item in stated}
    shares = [[x * ((kind, j) not in known) for j in joints] for kind, x in _ALLOWANCES.items()]
    allowance: Floats = shares * torque / [np.ones(len(joints)), speed, speed / _RISE_SECONDS]
    return allowance
