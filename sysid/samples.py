"""Parts of the runs that stand in for the whole, where the whole would cost too much."""

from collections.abc import Sequence

import numpy as np

from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment, cut
from gapmeter.recordings.steps import usual_step

_WINDOW_ROWS = 10
_PROBE_SECONDS = 0.5
# One impact says little, so more are taken, while they cost one core under this many seconds.
_MORE_UNDER_CONTACT, _CONTACT_SECONDS = 4, 0.6
_BLOCK_SECONDS = 2.5
_MIN_BLOCKS = 6
# Runs up to this long are not cut, if there are enough of them.
_SHORT_RUN_SECONDS = 8.0


def probe_windows(replayer: Replayer, count: int, stretch: int = 1) -> list[Segment]:
    """Short windows from all over the runs, on which even a poor model stays near the robot."""
    windows = _windows(replayer, stretch * _PROBE_SECONDS)
    if replayer.mechanism.shapes:
        steps = np.mean([window.duration for window in windows]) / replayer.mechanism.timestep
        affordable = _CONTACT_SECONDS / replayer.cost(float(steps))
        count = int(np.clip(affordable, count, count * _MORE_UNDER_CONTACT))
    return spread(replayer, windows, count)


def all_blocks(replayer: Replayer) -> list[Segment]:
    blocks = replayer.segments
    longest = max(block.duration for block in blocks)
    if len(blocks) < _MIN_BLOCKS or longest > _SHORT_RUN_SECONDS:
        total = sum(block.duration for block in blocks)
        blocks = _windows(replayer, min(_BLOCK_SECONDS, total / _MIN_BLOCKS))
    return blocks


def split_blocks(replayer: Replayer, seconds: float) -> tuple[list[Segment], list[Segment]]:
    """About that many seconds to fit on, and separate blocks to validate on."""
    blocks = all_blocks(replayer)
    count = max(round(seconds / np.mean([block.duration for block in blocks])), _MIN_BLOCKS)
    # Shuffled, since runs are often recorded in a cycle of conditions that a stride would follow.
    order = np.random.default_rng(0).permutation(len(blocks))
    halves = [[blocks[index] for index in np.sort(order[half::2])] for half in (0, 1)]
    return spread(replayer, halves[0], count), spread(replayer, halves[1], 4 * count)


def spread(replayer: Replayer, windows: Sequence[Segment], count: int) -> list[Segment]:
    """Only windows that move say anything of inertia and damping, so travel weights the choice."""
    if len(windows) <= count:
        return list(windows)
    travel = np.array([_travel(replayer, window) for window in windows])
    weight = np.cumsum(np.minimum(travel, travel.mean()) + 0.1 * travel.mean() + 1e-12)
    chosen = np.searchsorted(weight, (np.arange(count) + 0.5) / count * weight[-1])
    return [windows[index] for index in np.unique(chosen)]


def _windows(replayer: Replayer, seconds: float) -> list[Segment]:
    options = replayer.options
    # Nothing past the horizon is fitted on, and a thrown body's velocity is good only in flight.
    if options.horizon or replayer.robot.starts_at_impact:
        return replayer.segments
    period = max(usual_step(run.track.time) for run in replayer.runs)
    length = min(max(seconds, _WINDOW_ROWS * period), options.window or np.inf)
    return cut(replayer.runs, replayer.mechanism, length)


def _travel(replayer: Replayer, window: Segment) -> float:
    track, rows = replayer.runs[window.run].track, slice(window.rows.start, window.rows.stop)
    travel = np.nansum(np.abs(track.position[rows] - window.position))
    return float(travel + np.nansum(np.abs(track.pose[rows] - window.pose))) / len(window.rows)
