"""Starts a thrown body just before it lands, at the velocity that its whole flight shows.

A tracker's velocity at one row is noisy, and an impact amplifies that. The flight itself teaches
nothing of contact.
"""

from dataclasses import replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.errors import InputError
from gapmeter.playback.body_log import BodyLog, angular_velocity
from gapmeter.playback.leg_odometry import ground_height, reach
from gapmeter.recordings.recording import ANGULAR, LINEAR, POSITION, Channel
from gapmeter.simulators.model.mechanism import Mechanism

_ROWS_BEFORE, _MIN_ROWS = 3, 4


def before_impact(
    mechanism: Mechanism, bodies: list[BodyLog], lag: float, run: str
) -> tuple[float, BodyLog]:
    """The stamp to start at, and the first body's log with its velocities there replaced."""
    if not bodies or not bodies[0].channels.keys() >= {*POSITION, "qw"}:
        cure = 'Record its position and quaternion, or take start = "impact" out of robot.toml'
        raise InputError(run, "holds no pose of a thrown body", cure)
    log = bodies[0]
    time = log.time
    path = np.column_stack([log.channels[n].at(time) for n in POSITION])
    row = max(
        int(np.argmax(path[:, 2] <= ground_height(mechanism) + reach(mechanism, 0))) - _ROWS_BEFORE,
        0,
    )
    if row < _MIN_ROWS:
        return float(time[row]), log
    elapsed, gravity = time[:row] - time[0], np.array(mechanism.gravity)
    level = path[:row] - np.outer(elapsed**2 / 2, gravity)
    linear = np.polyfit(elapsed, level, 1)[0] + gravity * (time[row] - time[0]) * (1 - lag / row)
    turns = quaternions.turn_between(log.orientation[:row], log.orientation[1 : row + 1])
    angular = turns.sum(axis=0) / (time[row] - time[0])
    spin = angular_velocity(log.orientation, np.gradient(log.orientation, time, axis=0))
    channels, rates = dict(log.channels), np.hstack([np.gradient(path, time, axis=0), spin])
    for name, value, rate in zip((*LINEAR, *ANGULAR), (*linear, *angular), rates.T, strict=True):
        values = channels[name].at(time) if name in channels else rate
        values[row] = value
        channels[name] = Channel(time, values)
    return float(time[row]), replace(log, channels=channels)
