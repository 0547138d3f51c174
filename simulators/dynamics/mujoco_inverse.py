"""The torques that a held mechanism needs for a motion, by MuJoCo's inverse dynamics."""

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.mujoco_models import joint_addresses


class InverseDynamics:
    """Uses one lane's values. A body that floats is held where the model places it."""

    def __init__(self, mechanism: Mechanism, values: LaneValues) -> None:
        model = MujocoSimulator(mechanism).configured_model(values, mechanism.timestep)
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
        model.opt.enableflags &= ~mujoco.mjtEnableBit.mjENBL_INVDISCRETE.value
        self._model, self._data = model, mujoco.MjData(model)
        self._angles, self._dofs = joint_addresses(mechanism, model)

    def torques(self, position: Floats, velocity: Floats, acceleration: Floats) -> Floats:
        """The torques (samples, joints) for a motion, with armature and damping but no friction."""
        torques = np.empty_like(position)
        for torque, *state in zip(torques, position, velocity, acceleration, strict=True):
            self._solve(*state)
            torque[:] = self._data.qfrc_inverse[self._dofs]
        return torques

    def bias(self, position: Floats, velocity: Floats) -> Floats:
        """The torque that gravity and the Coriolis forces take in one state."""
        self._solve(position, velocity, np.zeros_like(velocity))
        torque: Floats = self._data.qfrc_bias[self._dofs]
        return torque

    def _solve(self, position: Floats, velocity: Floats, acceleration: Floats) -> None:
        data = self._data
        data.qpos[self._angles] = position
        data.qvel[self._dofs], data.qacc[self._dofs] = velocity, acceleration
        mujoco.mj_inverse(self._model, data)
