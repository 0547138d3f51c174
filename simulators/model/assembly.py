"""Closes a model's loops and mimic couplings around the joints whose state is known."""

import math
import pickle
import weakref

import mujoco
import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.mujoco_models import joint_ranges, plain_joints

# In radians. A loop can close in several ways, and small strides from the file's own pose keep
# to the way that it was built.
_STRIDE = 0.15
_MAX_STRIDES, _MAX_ITERATIONS = 60, 30
_TOLERANCE = 1e-10
# Redundant constraints, as of a planar loop, leave singular values of about this share.
_RANK_TOLERANCE = 1e-6


def assembled(
    mechanism: Mechanism, position: Floats, velocity: Floats, is_known: Flags
) -> tuple[Floats, Floats]:
    """Complete states (times, joints) so that the unknown joints satisfy the equalities."""
    if not mechanism.has_equalities or is_known.all():
        return position, velocity
    assembler = assembler_of(mechanism)
    qpos, qvel = assembler.solve(position, velocity, is_known)
    return qpos[:, assembler.angles], qvel[:, assembler.dofs]


def assembler_of(mechanism: Mechanism) -> "Assembler":
    if mechanism not in _assemblers:
        _assemblers[mechanism] = Assembler(pickle.loads(mechanism.mujoco_model))
    return _assemblers[mechanism]


class Assembler:
    """Gauss-Newton on MuJoCo's equality residuals. Ball joints are always among the unknowns."""

    def __init__(self, model: mujoco.MjModel) -> None:
        off = mujoco.mjtDisableBit
        for flag in (off.mjDSBL_CONTACT, off.mjDSBL_LIMIT, off.mjDSBL_FRICTIONLOSS):
            model.opt.disableflags |= flag.value
        model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
        joints = plain_joints(model)
        self._model = model
        self.angles, self.dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._low, self._high = joint_ranges(model).T
        # Where a loop leaves a choice, a sprung joint gives way last.
        self._compliance = 1 / np.sqrt(1 + np.abs(model.jnt_stiffness[model.dof_jntid]))
        self._compliance *= model.jnt_type[model.dof_jntid] != mujoco.mjtJoint.mjJNT_FREE.value

    def solve(self, position: Floats, velocity: Floats, is_known: Flags) -> tuple[Floats, Floats]:
        """MuJoCo's qpos and qvel for each row."""
        data, compliance = mujoco.MjData(self._model), self._compliance.copy()
        compliance[self.dofs[is_known]] = 0
        qpos = np.tile(self._model.qpos0, (len(position), 1))
        qvel = np.zeros((len(position), self._model.nv))
        qpos[:, self.angles], qvel[:, self.dofs] = position, velocity
        for pose, speed in zip(qpos, qvel, strict=True):
            data.qpos[:] = pose
            jacobian, free = self._close(data, self.angles[is_known], compliance)
            pose[:] = data.qpos
            speed += _least_change(jacobian, jacobian @ speed, free)
        return qpos, qvel

    def along(
        self, position: Floats, is_driven: Flags, is_measured: Flags
    ) -> tuple[Floats, Floats]:
        """Assembled positions along a path, and for each what makes its speeds keep it so.

        Those are (n, joints, joints) matrices. They leave the speeds of the driven joints alone.
        """
        data, compliance = mujoco.MjData(self._model), self._compliance.copy()
        compliance[self.dofs[is_driven]] = 0
        closed, transfer = position.copy(), np.empty((*position.shape, len(self.dofs)))
        is_tied, identity = np.arange(len(self.dofs)), np.eye(self._model.nv)
        for row, pose in enumerate(position):
            if row and (np.abs(pose - position[row - 1]) < _TOLERANCE)[is_tied].all():
                closed[row, is_tied], transfer[row] = closed[row - 1, is_tied], transfer[row - 1]
                continue
            data.qpos[self.angles[is_measured]] = pose[is_measured]
            # Only the first row has far to go from the file's own pose.
            jacobian, free = self._close(data, self.angles[is_driven & (row == 0)], compliance)
            closed[row], is_tied = (
                data.qpos[self.angles],
                np.flatnonzero(jacobian[:, self.dofs].any(axis=0)),
            )
            inverse = np.linalg.pinv(jacobian * free, rcond=_RANK_TOLERANCE)
            whole = identity - free[:, None] * inverse @ jacobian
            transfer[row] = whole[np.ix_(self.dofs, self.dofs)]
        return closed, transfer

    def loaded(self, position: Floats, torque: Floats, is_sprung: Flags, feet: list[str]) -> Floats:
        """Positions in which those springs bear what the motors' torques press on some feet.

        Every other joint is in balance, and that gives the forces on the feet and in the loops.
        """
        model, data, loaded = self._model, mujoco.MjData(self._model), position.copy()
        springs, angles = self.dofs[is_sprung], self.angles[is_sprung]
        others = np.setdiff1d(np.flatnonzero(self._compliance), springs)
        on_feet = np.zeros((len(feet), 2, 3, model.nv))
        poses = self.solve(position, 0 * position, np.ones(len(self.dofs), bool))[0]
        for row, pose in enumerate(poses):
            data.qpos[:] = pose
            mujoco.mj_fwdPosition(model, data)
            mujoco.mj_fwdVelocity(model, data)
            for foot, (linear, angular) in zip(feet, on_feet, strict=True):
                mujoco.mj_jacBody(model, data, linear, angular, model.body(foot).id)
            levers = (
                np.r_[data.efc_J[: data.ne * model.nv], on_feet.ravel()].reshape(-1, model.nv).T
            )
            load = data.qfrc_passive - data.qfrc_bias
            load[self.dofs] += torque[row]
            load -= levers @ np.linalg.lstsq(levers[others], load[others], _RANK_TOLERANCE)[0]
            stiffness = model.jnt_stiffness[model.dof_jntid[springs]]
            loaded[row, is_sprung] = pose[angles] + load[springs] / stiffness
        return loaded

    def _close(
        self, data: mujoco.MjData, known: Floats, compliance: Floats
    ) -> tuple[Floats, Floats]:
        """Returns the constraints' Jacobian, and `compliance` with 0 for joints at a limit."""
        goal, built = data.qpos[known], self._model.qpos0[known]
        strides = min(math.ceil(np.abs(goal - built).max(initial=0) / _STRIDE), _MAX_STRIDES)
        for stride in range(1, strides):
            data.qpos[known] = built + (goal - built) * stride / strides
            self._correct(data, compliance)
        data.qpos[known] = goal
        for _ in range(_MAX_ITERATIONS):
            jacobian, free, size = self._correct(data, compliance)
            if size < _TOLERANCE:
                break
        return jacobian, free

    def _correct(self, data: mujoco.MjData, compliance: Floats) -> tuple[Floats, Floats, float]:
        model, free = self._model, compliance.copy()
        mujoco.mj_fwdPosition(model, data)
        jacobian = data.efc_J[: data.ne * model.nv].reshape(data.ne, model.nv).copy()
        position, pinned = data.qpos[self.angles], np.zeros(model.nv)
        for _ in self.dofs:
            change = pinned + _least_change(
                jacobian, data.efc_pos[: data.ne] + jacobian @ pinned, free
            )
            allowed = np.clip(position + change[self.dofs], self._low, self._high) - position
            stops = (np.abs(allowed - change[self.dofs]) > _TOLERANCE) & (free[self.dofs] > 0)
            if not stops.any():
                break
            pinned[self.dofs[stops]], free[self.dofs[stops]] = allowed[stops], 0
        mujoco.mj_integratePos(model, data.qpos, change, 1.0)
        return jacobian, free, float(np.abs(change).max())


def _least_change(jacobian: Floats, residual: Floats, compliance: Floats) -> Floats:
    change: Floats = (
        -compliance * np.linalg.lstsq(jacobian * compliance, residual, rcond=_RANK_TOLERANCE)[0]
    )
    return change


_assemblers = weakref.WeakKeyDictionary[Mechanism, Assembler]()
