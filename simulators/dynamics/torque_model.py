"""The torque that each joint's drive must give for a motion, under many candidates' values."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.simulators.actuators.law import LaneValues, friction_budget
from gapmeter.simulators.dynamics.regressor import (
    INERTIAL_PARAMETERS,
    body_regressors,
    inertial_parameters,
)
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.kinds import kinds_of_stage

# Of each joint and each motor. They multiply its acceleration, its speed and its direction.
_DRIVE_KINDS = ("armature", "damping", "friction")
_INERTIAL_UNITS = ("kg", *["kg·m"] * 3, *["kg·m²"] * 6)
_DRIVE_UNITS = ("kg·m²", "N·m·s/rad", "N·m")


class JointMotion(NamedTuple):
    """States of all the joints, with a row for each.

    Attributes:
        direction: From -1 to 1, which way each of the `drive_axes` turns.
        transfer: (n, joints, joints): the joints' speeds for a unit speed of each driven one, if
            equality constraints tie them. Otherwise (n, 0, 0).
    """

    position: Floats
    velocity: Floats
    acceleration: Floats
    direction: Floats
    transfer: Floats

    def at(self, rows: slice | Ints) -> "JointMotion":
        return JointMotion(*(field[rows] for field in self))


def plain_motion(
    mechanism: Mechanism, position: Floats, velocity: Floats, acceleration: Floats
) -> JointMotion:
    """Of a tree whose friction turns at once."""
    direction = np.sign(velocity @ drive_axes(mechanism).T)
    return JointMotion(position, velocity, acceleration, direction, np.empty((len(position), 0, 0)))


def drive_axes(mechanism: Mechanism) -> Floats:
    """What takes the joints' speeds to those of the joints and then of the motors."""
    return np.vstack([np.eye(len(mechanism.joints)), mechanism.motor_ratios])


def linear_names(mechanism: Mechanism) -> dict[str, str]:
    """The names and units of the parameters that the torque is linear in."""
    joints = mechanism.joints
    drives = [*(f"joint.{x.name}" for x in joints), *(f"motor.{x.name}" for x in mechanism.motors)]
    names = {
        f"body.{mechanism.links[joint.link].name}{_rank(mechanism, place)}.{kind}": unit
        for place, joint in enumerate(joints)
        for kind, unit in zip(INERTIAL_PARAMETERS, _INERTIAL_UNITS, strict=True)
    }
    for kind, unit in zip(_DRIVE_KINDS, _DRIVE_UNITS, strict=True):
        names |= {f"{drive}.{kind}": unit for drive in drives}
    return names | {f"actuator.{joint.name}.torque_bias": "N·m" for joint in joints}


def _rank(mechanism: Mechanism, joint: int) -> str:
    """Of several joints on one link, only the last one carries it."""
    is_last = mechanism.carriers[mechanism.joints[joint].link] == joint
    return "" if is_last else f" ({mechanism.joints[joint].name})"


def linear_parameters(mechanism: Mechanism, values: LaneValues) -> Floats:
    """(lanes, parameters), in the order of `linear_names`."""
    inertial = inertial_parameters(mechanism, values).reshape(len(values["mass"]), -1)
    drives = [values[f"{owner}{kind}"] for kind in _DRIVE_KINDS for owner in ("", "motor_")]
    return np.hstack([inertial, *drives, values["torque_bias"]])


class TorqueModel:
    """Rigid links and drives, with the actuator law's friction and bias."""

    def __init__(self, mechanism: Mechanism, motion: JointMotion) -> None:
        self._mechanism, self._motion = mechanism, motion
        axes, joints = drive_axes(mechanism), len(mechanism.joints)
        # By joint: the parameters that it feels, and its torque for a unit of each in each row.
        columns: list[list[int]] = [[] for _ in range(joints)]
        slopes: list[list[Floats]] = [[] for _ in range(joints)]
        size = len(INERTIAL_PARAMETERS)
        for body, bearers, block in body_regressors(mechanism, *motion[:3]):
            for joint, own in zip(bearers, block.transpose(1, 2, 0), strict=True):
                columns[joint] += range(size * body, size * (body + 1))
                slopes[joint].append(own)
        signals = [axes @ motion.acceleration.T, axes @ motion.velocity.T, motion.direction.T]
        of_drives = np.vstack([*signals, -np.ones((joints, len(motion.position)))])
        for joint, shares in enumerate(np.vstack([axes, axes, axes, mechanism.drive_matrix]).T):
            felt = np.flatnonzero(shares)
            columns[joint] += (size * joints + felt).tolist()
            slopes[joint].append(shares[felt, None] * of_drives[felt])
        self.columns, self.slopes = columns, [np.vstack(own) for own in slopes]

    def torques(self, values: LaneValues, rows: slice | Ints = slice(None)) -> Floats:
        """(lanes, joints, rows). The bias gives a part of what is needed, so it is not in them."""
        mechanism, motion = self._mechanism, self._motion.at(rows)
        linear = linear_parameters(mechanism, values)
        torques = np.empty((len(linear), *motion.position.T.shape))
        for joint, (columns, slopes) in enumerate(zip(self.columns, self.slopes, strict=True)):
            np.matmul(linear[:, columns], slopes[:, rows], out=torques[:, joint])
        stiffness, rest = mechanism.springs
        if stiffness.any():
            torques += (stiffness * (motion.position - rest)).T
        varies = np.any([values[kind] for kind in kinds_of_stage("varying_friction")], axis=(0, 2))
        if varies.any():
            own = {kind: value[varies] for kind, value in values.items()}
            torques[varies] = self._with_varying_friction(torques[varies], own, rows)
        if motion.transfer.size:
            torques = (torques.transpose(2, 0, 1) @ motion.transfer).transpose(1, 2, 0)
        return torques

    def regressor(self) -> Floats:
        """(rows, joints, parameters), for the `linear_parameters`."""
        whole = np.zeros((*self._motion.position.shape, len(linear_names(self._mechanism))))
        for joint, (columns, slopes) in enumerate(zip(self.columns, self.slopes, strict=True)):
            whole[:, joint, columns] = slopes.T
        return whole

    def _with_varying_friction(
        self, torques: Floats, values: LaneValues, rows: slice | Ints
    ) -> Floats:
        motion, own = self._motion.at(rows), {kind: x[..., None] for kind, x in values.items()}
        direction = motion.direction.T[: torques.shape[1]]
        has_load = any(values[kind].any() for kind in kinds_of_stage("external_torque"))
        external = -self._unaccelerated.rigid_torques(values, rows) if has_load else np.zeros(1)

        def with_friction(guess: Floats) -> Floats:
            budget = friction_budget(motion.velocity.T, guess + own["torque_bias"], external, own)
            return torques + direction * (budget - own["friction"])

        first = with_friction(torques)
        if not has_load:
            return first
        # Friction grows with the torque that it is part of. Aitken's step sums that series.
        step, next_step = first - torques, with_friction(first) - first
        ratio = np.divide(next_step, step, out=np.zeros_like(step), where=step != 0)
        settled: Floats = first + next_step / (1 - ratio.clip(-0.9, 0.9))
        return settled

    def rigid_torques(self, values: LaneValues, rows: slice | Ints = slice(None)) -> Floats:
        """What the links alone need: (lanes, joints, rows)."""
        inertial = inertial_parameters(self._mechanism, values).reshape(len(values["mass"]), -1)
        by_joint = []
        for columns, slopes in zip(self.columns, self.slopes, strict=True):
            own = [column for column in columns if column < inertial.shape[1]]
            by_joint.append(inertial[:, own] @ slopes[: len(own), rows])
        return np.stack(by_joint, axis=1)

    @cached_property
    def _unaccelerated(self) -> "TorqueModel":
        """To the law, the load on a drive is that of gravity and of the speeds."""
        motion = self._motion._replace(acceleration=np.zeros_like(self._motion.acceleration))
        return TorqueModel(self._mechanism, motion)
