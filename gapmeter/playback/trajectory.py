"""The motion of a held robot whose own controller follows a plan exactly."""

import pickle

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.dynamics.torque_model import JointMotion, drive_axes
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters

# In rad/s. Friction turns over this speed, so that a torque has a slope everywhere.
_TURNING_SPEED = 0.05


def check_held_tree(robot: Robot) -> None:
    mechanism = robot.mechanism
    if mechanism.bodies:
        problem = "floats, so the torques of a motion depend on its contacts"
        raise InputError(robot.source, problem, f"Hang or clamp it: {option('base', 'fixed')}")
    if mechanism.has_equalities and pickle.loads(mechanism.mujoco_model).neq > len(
        mechanism.couplings
    ):
        problem = "has a closed loop, so its joints cannot each follow a path of their own"
        cure = f"Plan a motion with gains, without {option('signal', 'torque')}"
        raise InputError(robot.source, problem, cure)


def whole_motion(mechanism: Mechanism, joints: Ints, states: Floats) -> JointMotion:
    """From the (3, rows, joints) positions, velocities and accelerations of some joints.

    Those that mimic them follow, and any others rest.
    """
    transfer = np.eye(len(mechanism.joints))
    position, velocity, acceleration = whole = np.zeros((3, states.shape[1], len(transfer)))
    position[:], whole[..., joints] = mechanism.reference_pose, states
    for follower, (leader, offset, factor) in mechanism.couplings.items():
        transfer[follower] = factor * transfer[leader]
        whole[..., follower] = factor * whole[..., leader]
        position[:, follower] += offset
    transfer = transfer if mechanism.couplings else np.empty((0, 0))
    axes = drive_axes(mechanism)
    direction = np.tanh(velocity @ axes.T / np.abs(axes).max(axis=1) / _TURNING_SPEED)
    by_row = np.broadcast_to(transfer, (len(position), *transfer.shape))
    return JointMotion(position, velocity, acceleration, direction, by_row)


def plan_values(robot: Robot, parameters: Parameters, plan: MotionPlan) -> LaneValues:
    """One lane, under the plan's conditions."""
    vector = robot.layout.resolve(parameters)
    conditioned = robot.conditioned_values(plan.conditions, plan.name)
    vector[list(conditioned)] = list(conditioned.values())
    return robot.layout.unpack(vector[None])
