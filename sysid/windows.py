"""Parts of the runs that stand in for the whole, where the whole would cost too much."""

from collections.abc import Sequence

import numpy as np

from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment, cut
from gapmeter.recordings.steps import usual_step
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import FiniteDifferences

SEARCH_WINDOWS = 12
_MIN_ROWS = 10
SHORT_WINDOW, _BLOCK_SECONDS = 0.5, 2.5
_MIN_BLOCKS = 6
# Runs up to this long are not cut, if there are enough of them.
_SHORT_RUN_SECONDS = 8.0


def short_windows(replayer: Replayer, stretch: int = 1) -> list[Segment]:
    """Windows within which even a poor model stays near the robot, or `stretch` times as long."""
    return _windows(replayer, stretch * SHORT_WINDOW)


def shortest_window(replayer: Replayer) -> float:
    """In seconds: the least that holds enough rows of every run."""
    return _MIN_ROWS * max(usual_step(run.track.time) for run in replayer.runs)


def all_blocks(replayer: Replayer) -> list[Segment]:
    blocks = replayer.segments
    longest = max(block.duration for block in blocks)
    if len(blocks) < _MIN_BLOCKS or longest > _SHORT_RUN_SECONDS:
        total = sum(block.duration for block in blocks)
        blocks = _windows(replayer, min(_BLOCK_SECONDS, total / _MIN_BLOCKS))
    return blocks


def affordable_sample(
    replayer: Replayer, whole: Objective, active: Sequence[int], jacobian_seconds: float
) -> Sequence[Segment]:
    """The runs, or as many blocks of them as a Jacobian can cover in those CPU seconds."""
    segments, share = (
        whole.residual.segments,
        jacobian_seconds / FiniteDifferences(whole, active).seconds,
    )
    if share >= 1:
        return segments
    blocks = all_blocks(replayer)
    count = share * sum(part.duration for part in segments) / np.mean([b.duration for b in blocks])
    return subsample(replayer, blocks, max(round(count), 2 * _MIN_BLOCKS))


def subsample(replayer: Replayer, windows: Sequence[Segment], count: int) -> list[Segment]:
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
    length = min(max(seconds, shortest_window(replayer)), options.window or np.inf)
    is_as_cut = length == options.window
    return replayer.segments if is_as_cut else cut(replayer.runs, replayer.mechanism, length)


def _travel(replayer: Replayer, window: Segment) -> float:
    track, rows = replayer.runs[window.run].track, slice(window.rows.start, window.rows.stop)
    travel = np.nansum(np.abs(track.position[rows] - window.position))
    return float(travel + np.nansum(np.abs(track.pose[rows] - window.pose))) / len(window.rows)
