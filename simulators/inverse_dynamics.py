"""The torques that a held mechanism needs for a motion, by MuJoCo's inverse dynamics."""

import mujoco
import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.engines.mujoco_engine import MujocoSimulator
from gapmeter.simulators.mechanism import Mechanism


def needed_torques(
    mechanism: Mechanism,
    values: LaneValues,
    position: Floats,
    velocity: Floats,
    acceleration: Floats,
) -> Floats:
    """(samples, joints), under one lane's values: with armature and damping, but no friction."""
    model = MujocoSimulator(mechanism).configured_model(values, mechanism.timestep)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
    model.opt.enableflags &= ~mujoco.mjtEnableBit.mjENBL_INVDISCRETE.value
    data, torques = mujoco.MjData(model), np.empty_like(position)
    for torque, *state in zip(torques, position, velocity, acceleration, strict=True):
        data.qpos[:], data.qvel[:], data.qacc[:] = state
        mujoco.mj_inverse(model, data)
        torque[:] = data.qfrc_inverse
    return torques
