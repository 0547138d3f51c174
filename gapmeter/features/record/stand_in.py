"""Stands in for an arm's own controller, when a simulator plays a plan that has no gains."""

from dataclasses import replace

import numpy as np

from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.playback.trajectory import check_held_tree, plan_values, whole_motion
from gapmeter.recordings.recording import Recording, split_channel
from gapmeter.simulators.actuators.gearing import rotor_inertias
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.dynamics.torque_model import TorqueModel
from gapmeter.simulators.model.limits import Limits
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.stability import link_masses

NOTE = (
    "the plan has no gains, so a soft PD law with the model's own torques as feedforward stands in "
    "for the arm's controller"
)
# An inertia over kd. A shorter time needs steps too short for a simulation in real time.
_DAMPING_SECONDS = 0.002
# kd over kp. A target that is late by as long then takes at most this share of the torque limit.
_LAG_SECONDS, _OF_LIMIT = 0.05, 0.25
_POSES, _ROWS_AT_ONCE = 200, 10_000


def lacks_gains(run: Recording, robot: Robot) -> bool:
    """Whether it is a trajectory alone, and robot.toml adds no gains to it."""
    quantities = {split_channel(name)[1] for name in run.channels}
    is_trajectory = quantities == {"target", "target_velocity"}
    return is_trajectory and robot.layout.motor == PD and not any(robot.kp.values())


def with_stand_in(
    plan: MotionPlan, robot: Robot, parameters: Parameters, limits: Limits
) -> MotionPlan:
    check_held_tree(robot)
    mechanism, values = robot.mechanism, plan_values(robot, parameters, plan)
    target, velocity = plan.commands[:2]
    states = np.array([target, velocity, np.gradient(velocity, plan.time, axis=0)])
    motion = whole_motion(mechanism, plan.joints, states)
    parts = (slice(row, row + _ROWS_AT_ONCE) for row in range(0, len(target), _ROWS_AT_ONCE))
    torques = np.hstack([TorqueModel(mechanism, motion.at(x)).torques(values)[0] for x in parts])

    rotors = np.diag(values["armature"][0]) + rotor_inertias(mechanism, values["motor_armature"])[0]
    masses = link_masses(mechanism, motion.position[:: len(target) // _POSES + 1], values) + rotors
    lightest = 1 / np.linalg.pinv(masses, hermitian=True).diagonal(0, 1, 2).max(axis=0)
    kd = np.minimum(
        lightest[plan.joints] / _DAMPING_SECONDS, _OF_LIMIT * limits.torque / limits.speed
    )
    kd = np.broadcast_to(kd, target.shape)
    law = {"kp": kd / _LAG_SECONDS, "kd": kd, "feedforward": torques[plan.joints].T}
    return replace(plan, commands=plan.commands._replace(**law))
