"""The stages of the actuator law, each a pure function of arrays. `wiring` puts them in order.

At its parameter's default, each stage returns its input unchanged to the last bit, so that a lane's
result does not depend on which stages the other lanes of its batch need.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats

# Parameters by kind, such as "damping": (lanes, joints) each, or (lanes, links) for a link's.
LaneValues = Mapping[str, Floats]


class Commands(NamedTuple):
    """Joint commands. In a batch each is (steps, lanes, joints), averaged over its step."""

    target: Floats
    target_velocity: Floats
    kp: Floats
    kd: Floats
    feedforward: Floats
    enabled: Floats


def delayed(newer: Floats, older: Floats, fraction: Floats) -> Floats:
    """A late signal's average over a step that straddles two earlier steps.

    Blending the two, rather than picking one, makes a replay continuous in the delay.
    """
    return newer + fraction * (older - newer)


def clipped(value: Floats, lowest: Floats, highest: Floats) -> Floats:
    """Like np.clip, but several times faster on small arrays."""
    result: Floats = np.minimum(np.maximum(value, lowest), highest)
    return result


def slewed(previous: Floats, target: Floats, max_step: Floats) -> Floats:
    return clipped(target, previous - max_step, previous + max_step)


def stepped(gain: Floats, step: Floats) -> Floats:
    """A gain rounded down to a whole number of steps, as firmware may store it."""
    whole = np.floor(gain / np.where(step > 0, step, 1) + 1e-9)
    return np.where(step > 0, whole * step, gain)


def smoothed(previous: Floats, value: Floats, memory: Floats) -> Floats:
    """A first-order filter that keeps the share `memory` of its past at each step."""
    return value + memory * (previous - value)


def pd(command: Commands, position: Floats, velocity: Floats) -> Floats:
    return command.kp * (command.target - position) + command.kd * (
        command.target_velocity - velocity
    )


def damped_share(demand: Floats, passed: Floats, own_servo: Floats) -> Floats:
    """How much of kd still resists a change of speed, once a limit lets `passed` through.

    MuJoCo's own servos keep none, and so can chatter. Given gains keep the share that passes,
    with which a step never overshoots the speed at which the demand ends.
    """
    return np.where(
        passed == demand, 1, (1 - own_servo) * passed / np.where(demand == 0, 1, demand)
    )


def speed_limited(
    lowest: Floats, highest: Floats, velocity: Floats, stall_torque: Floats, no_load_speed: Floats
) -> tuple[Floats, Floats]:
    """A DC motor's torque range, which falls from the stall torque to zero at no-load speed."""
    share = velocity / no_load_speed
    return (
        clipped(stall_torque * (-1 - share), lowest, highest),
        clipped(stall_torque * (1 - share), lowest, highest),
    )


def friction_budget(velocity: Floats, motor: Floats, external: Floats, p: LaneValues) -> Floats:
    """The most torque that dry friction can exert at this speed and load.

    This is the dry part of BAM's model M6, of which M1 to M5 are special cases (arXiv 2410.08650).
    """
    near_rest = np.exp(-(np.abs(velocity / p["stribeck_speed"]) ** p["stribeck_exponent"]))
    load = np.abs(
        (p["load_friction"] + p["motor_load_friction"]) * motor
        - (p["load_friction"] + p["external_load_friction"]) * external
    )
    load_at_rest = np.abs(
        (p["load_stribeck"] + p["motor_load_stribeck"]) * motor
        - (p["load_stribeck"] + p["external_load_stribeck"]) * external
    )
    quadratic = (motor * external < 0) * np.where(
        np.abs(motor) > np.abs(external),
        p["external_quadratic"] * external**2,
        p["motor_quadratic"] * motor**2,
    )
    budget: Floats = (
        p["friction"] + load + near_rest * (p["stribeck_friction"] + load_at_rest + quadratic)
    )
    return budget


def coupling_torque(
    twist: Floats, twist_rate: Floats, backlash: Floats, stiffness: Floats, damping: Floats
) -> Floats:
    """The torque between rotor and link: zero within the play, and beyond it never pulling."""
    strain = twist - clipped(twist, -backlash / 2, backlash / 2)
    torque = stiffness * strain + damping * twist_rate
    return np.where((backlash == 0) | (torque * strain > 0), torque, 0)


def rotor_velocity(
    velocity: Floats,
    torque: Floats,
    inertia: Floats,
    damping: Floats,
    friction: Floats,
    step: float,
) -> Floats:
    """The rotor's speed after one step, in which friction can stop it but not reverse it."""
    momentum = inertia * velocity + step * torque
    return (momentum - clipped(momentum, -step * friction, step * friction)) / (
        inertia + step * damping
    )
