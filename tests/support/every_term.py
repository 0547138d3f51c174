"""Synthetic values that switch on every term of the actuator law, and their replay in gapmeter."""

import numpy as np

from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.actuators.network import LIMIT, WEIGHTS, idle_rows
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.parameters.learned_residual import from_rows

# For the joints j1 and j2 of a two-link arm. Any trainer holds these.
IN_THE_ACTUATOR = {
    "joint.*.armature": 0.02,
    "joint.*.damping": 0.05,
    "joint.*.friction": 0.1,
    "actuator.j1.delay": 0.0124,
    "actuator.j2.delay": 0.0031,
    "actuator.*.torque_bias": 0.15,
    "actuator.*.torque_limit": 3.0,
    "actuator.*.strength": 1.1,
    "actuator.j1.encoder_offset": 0.1,
    "actuator.*.kp_scale": 1.2,
    "actuator.*.kp_step": 3.0,
    "actuator.*.kd_step": 0.1,
    "actuator.j1.integral_gain": 20.0,
    "actuator.j1.integral_limit": 0.5,
    "actuator.j1.integral_preload": 0.8,
    "actuator.*.gravity_compensation": 0.6,
    "actuator.j2.deadband": 0.01,
    "actuator.j2.control_period": 0.0033,
    "actuator.j1.stall_torque": 4.0,
    "actuator.j1.no_load_speed": 6.0,
    "actuator.j1.target_rate_limit": 3.0,
    "actuator.j1.target_filter": 0.01,
    "actuator.j2.target_lead": 0.02,
    "actuator.*.velocity_filter": 0.004,
    "actuator.j1.sensor_delay": 0.0047,
    "actuator.j2.series_stiffness": 60.0,
    "actuator.j2.series_damping": 0.1,
    "actuator.j2.backlash": 0.02,
}
VARYING_FRICTION = {
    "joint.*.stribeck_friction": 0.1,
    "joint.*.load_friction": 0.1,
    "joint.j1.external_load_stribeck": 0.1,
    "joint.j1.motor_quadratic": 0.02,
}


def seeded_networks(mechanism):
    rows = idle_rows(len(mechanism.joints), 4)
    rows[:, LIMIT] = 0.2
    rows[:, WEIGHTS:] = np.random.default_rng(0).normal(0, 0.3, rows[:, WEIGHTS:].shape)
    return from_rows(rows, mechanism.joint_names)


def waves(steps, lanes, joints, period):
    time = period * np.arange(steps)[:, None, None]
    return 0.4 * np.sin(9 * time + np.arange(lanes)[:, None] + 2 * np.arange(joints))


def engine_replay(robot, values, start, targets, gains, repeat, timestep, bodies=None):
    """What the encoders read after each target, which is held for `repeat` steps.

    `values` are a row for each lane, `start` has the lanes' readings and velocities, and `targets`
    are (rows, lanes, joints).
    """
    held = np.repeat(targets, repeat, axis=0)
    kp, kd = (np.broadcast_to(gain, held.shape) for gain in gains)
    commands = Commands(held, 0 * held, kp, kd, 0 * held, np.ones_like(held))
    engine = MujocoSimulator(robot.mechanism, robot.layout.motor)
    engine.reset(values, *start, Commands(*(own[:1] for own in commands)), timestep, bodies)
    return engine.advance(commands).position[repeat - 1 :: repeat]
