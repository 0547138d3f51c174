"""The actuator law, from a command to a joint torque: delay, sensor, controller, motor, gearbox.

Each stage is a pure function of arrays or scalars, and every engine runs these same functions.
The only state is the history of commands, which the caller holds.
"""

from typing import NamedTuple

import numpy as np

from gapmeter.arrays import Floats


class Commands(NamedTuple):
    """Joint commands. In a batch each is (steps, lanes, joints), averaged over its step."""

    target: Floats
    target_velocity: Floats
    kp: Floats
    kd: Floats
    feedforward: Floats
    enabled: Floats


class Actuators(NamedTuple):
    """The law's constants, (lanes, joints) each."""

    encoder_offset: Floats
    kp_scale: Floats
    kd_scale: Floats
    lowest_torque: Floats
    highest_torque: Floats
    torque_bias: Floats
    friction: Floats


def delayed(newer: Floats, older: Floats, fraction: Floats) -> Floats:
    """A late command's average over a step that straddles two earlier steps.

    Blending the two, rather than picking one, makes a replay continuous in the delay.
    """
    return newer + fraction * (older - newer)


def sensed(position: Floats, encoder_offset: Floats) -> Floats:
    return position + encoder_offset


def controller(
    command: Commands,
    position: Floats,
    velocity: Floats,
    kp_scale: Floats | float = 1.0,
    kd_scale: Floats | float = 1.0,
) -> Floats:
    return (
        kp_scale * command.kp * (command.target - position)
        + kd_scale * command.kd * (command.target_velocity - velocity)
        + command.feedforward
    )


def motor(demand: Floats, enabled: Floats, actuators: Actuators) -> Floats:
    limited = np.minimum(np.maximum(demand, actuators.lowest_torque), actuators.highest_torque)
    torque: Floats = enabled * (limited + actuators.torque_bias)
    return torque


def actuate(
    command: Commands, position: Floats, velocity: Floats, actuators: Actuators
) -> tuple[Floats, Floats]:
    """The torque for one step, and the most dry friction that may oppose it.

    The engine's solver spends that budget, so that friction can stop a joint but not reverse it.
    """
    reading = sensed(position, actuators.encoder_offset)
    demand = controller(command, reading, velocity, actuators.kp_scale, actuators.kd_scale)
    return motor(demand, command.enabled, actuators), actuators.friction
