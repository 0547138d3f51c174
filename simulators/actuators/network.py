"""The learned residual: a small network at each joint, which adds a bounded torque and friction.

A joint's network is one row of numbers: its limit, the centre of its positions, a scale for each of
the `INPUTS`, and then the weights of each hidden unit and of the two outputs, each led by a bias.
The outputs see the inputs as well as the hidden units.
"""

from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.law import Commands, smoothed

INPUTS = (
    "position",
    "velocity",
    "direction",
    "torque",
    "error",
    "velocity_change",
    "torque_change",
    "slow_torque_change",
    "target_change",
    "error_change",
)
WIDTH = len(INPUTS)
LIMIT, MIDDLE, SCALES, WEIGHTS = 0, 1, 2, 2 + WIDTH
# What a joint's network remembers from step to step.
MEMORY = ("has_begun", "travel", "velocity", "torque", "slow_torque", "target", "error")

# The time constants of the averages from which the changes are taken.
_FAST_SECONDS, _SLOW_SECONDS = 0.02, 0.15
# The direction turns over within twice this travel, in radians or metres, and stays at rest.
_PLAY = 0.003
# An average that decayed to zero would pass through subnormal numbers, which are slow.
_TRACE = 1e-9


class Layers(NamedTuple):
    """Views of rows of numbers, with their leading axes."""

    limit: Floats
    center: Floats
    scales: Floats
    hidden: Floats
    output: Floats


def row_length(units: int) -> int:
    return WEIGHTS + units * (1 + WIDTH) + 2 * (1 + WIDTH + units)


def hidden_units(length: int) -> int:
    return (length - WEIGHTS - 2 * (1 + WIDTH)) // (3 + WIDTH)


def layers_of(rows: Floats) -> Layers:
    lead, units = rows.shape[:-1], hidden_units(rows.shape[-1])
    split = WEIGHTS + units * (1 + WIDTH)
    return Layers(
        rows[..., LIMIT],
        rows[..., MIDDLE],
        rows[..., SCALES:WEIGHTS],
        rows[..., WEIGHTS:split].reshape(*lead, units, 1 + WIDTH),
        rows[..., split:].reshape(*lead, 2, 1 + WIDTH + units),
    )


def idle_rows(joints: int, units: int) -> Floats:
    """Networks that add nothing."""
    rows = np.zeros((joints, row_length(units)))
    rows[:, SCALES:WEIGHTS] = 1
    return rows


def squashed(value: Floats) -> Floats:
    """Between −1 and 1 like tanh, and cheaper."""
    result: Floats = value / np.sqrt(1 + value * value)
    return result


def signals(
    command: Commands,
    position: Floats,
    velocity: Floats,
    torque: Floats,
    memory: dict[str, Floats],
    timestep: float,
) -> tuple[Floats, ...]:
    """The `INPUTS` in SI at one step. `memory` starts at zero, and is updated."""
    fast = memory["has_begun"] * np.exp(-timestep / _FAST_SECONDS)
    slow = memory["has_begun"] * np.exp(-timestep / _SLOW_SECONDS)
    memory["has_begun"] = np.maximum(memory["has_begun"], 1)
    memory["travel"] = np.clip(memory["travel"] + timestep * velocity, -_PLAY, _PLAY)
    memory["velocity"] = smoothed(memory["velocity"], velocity + _TRACE, fast)
    memory["torque"] = smoothed(memory["torque"], torque + _TRACE, fast)
    memory["slow_torque"] = smoothed(memory["slow_torque"], torque + _TRACE, slow)
    memory["target"] = smoothed(memory["target"], command.target + _TRACE, fast)
    has_target, error = command.kp * command.enabled > 0, command.target - position
    memory["error"] = smoothed(memory["error"], error + _TRACE, fast)
    return (
        position,
        velocity,
        memory["travel"],
        torque,
        np.where(has_target, error, 0),
        velocity - memory["velocity"],
        torque - memory["torque"],
        torque - memory["slow_torque"],
        np.where(has_target, command.target - memory["target"], 0),
        np.where(has_target, error - memory["error"], 0),
    )


def outputs(layers: Layers, inputs: Floats) -> tuple[Floats, Floats]:
    """The added torque and dry friction, for `signals` along the last axis.

    The compiled engine has the same sums as loops, in `compiled/network.py`.
    """
    shifted = np.copy(inputs)
    shifted[..., 0] -= layers.center
    seen = squashed(shifted / layers.scales)
    seen = np.concatenate([seen, squashed(_weighed(layers.hidden, seen))], axis=-1)
    added = squashed(_weighed(layers.output, seen))
    return layers.limit * added[..., 0], layers.limit * added[..., 1]


def _weighed(weights: Floats, values: Floats) -> Floats:
    total: Floats = weights[..., 0] + (weights[..., 1:] * values[..., None, :]).sum(axis=-1)
    return total
