"""The sampling period of a channel, and the holes in it."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.recording import Channel

# A hole is over this many usual steps. From this many seconds on, it changes a replay.
HOLE_STEPS, LONG_HOLE = 5, 0.05


def usual_step(time: Floats) -> float:
    """The median time between stamps; zero if there is only one."""
    steps = np.sort(np.diff(time))  # Several times faster than NumPy's median.
    return float(steps[(len(steps) - 1) // 2] + steps[len(steps) // 2]) / 2 if len(steps) else 0.0


def jumped_holes(command: Channel) -> list[tuple[float, float]]:
    """The long holes across which it jumps. One that was only paused goes on where it left off."""
    time = command.time
    rows = 1 + np.flatnonzero(np.diff(time)[1:-1] >= LONG_HOLE)
    if len(rows):
        rows = rows[time[rows + 1] - time[rows] > HOLE_STEPS * usual_step(time)]
    before, across, after = (
        np.abs(command.values[rows + n + 1] - command.values[rows + n]) for n in (-1, 0, 1)
    )
    rows = rows[(before * after > 0) & (across > before + after)]
    return list(zip(time[rows].tolist(), time[rows + 1].tolist(), strict=True))
