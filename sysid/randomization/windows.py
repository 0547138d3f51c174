"""The windows on which a distribution is fitted and judged."""

from collections.abc import Iterator, Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment, cut
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual
from gapmeter.sysid.windows import shortest_window

_ENOUGH_WINDOWS = 16
# Replays that stray by more than this share of the motion are no longer linear in the parameters.
_STRAY = 0.25
_TRIAL_SECONDS = 1.0
_MIN_MOTION = 1e-3


def choose_window(
    replayer: Replayer, vector: Floats, timestep: float, lengths: Sequence[float]
) -> float | None:
    """The longest that leaves enough windows, in which replays stay near. None is whole runs."""
    options = replayer.options
    if options.window or options.horizon or replayer.robot.starts_at_impact:
        return options.window
    shortest = shortest_window(replayer)
    lengths = [max(length, shortest) for length in lengths]
    for length in lengths[:-1]:
        windows = cut_windows(replayer, length)
        if len(windows) >= _ENOUGH_WINDOWS:
            whole = TrajectoryResidual(replayer, windows, timestep)
            sample = random_sample(whole, _TRIAL_SECONDS, 4 * _ENOUGH_WINDOWS)
            errors = sample.errors(vector[None])[0].astype(float)
            if np.sqrt(np.square(errors).mean(axis=1).sum()) <= _STRAY * weighted_motion(replayer):
                return length
    return lengths[-1]


def cut_windows(replayer: Replayer, length: float | None) -> list[Segment]:
    """Without the stubs at the ends of runs."""
    if length is None:
        return replayer.segments
    windows = cut(replayer.runs, replayer.mechanism, length, replayer.options.horizon)
    usual = np.median([window.duration for window in windows])
    return [window for window in windows if window.duration >= usual / 2]


def random_sample(residual: TrajectoryResidual, seconds: float, limit: int) -> TrajectoryResidual:
    """On as many of its windows as take about those CPU seconds, drawn from all over the runs."""
    windows = residual.segments
    duration = float(np.mean([window.duration for window in windows]))
    each = residual.replayer.cost(duration / residual.timestep)
    count = int(np.clip(seconds / each, _ENOUGH_WINDOWS, limit))
    # Drawn, since a stride could follow a cycle in the motion.
    drawn = np.random.default_rng(0).permutation(len(windows))[:count]
    return residual.on([windows[index] for index in np.sort(drawn)])


def errors_by_window(
    residual: TrajectoryResidual, vectors: Floats, at_once: int
) -> Iterator[Floats]:
    """(candidates, signals, rows) for each window. Only so many are held in memory at once."""
    for first in range(0, len(residual.segments), at_once):
        windows = residual.segments[first : first + at_once]
        edges = np.cumsum([len(window.rows) for window in windows])[:-1]
        yield from np.split(residual.on(windows).errors(vectors), edges, axis=-1)


def weighted_motion(replayer: Replayer) -> float:
    """The scored joints' RMS distance from their means, weighted as errors are; else a radian."""
    weights = replayer.weights[: len(replayer.mechanism.joints)]
    squares = [
        np.nanvar((run.track.position * weights)[:, run.scored], axis=0).sum()
        for run in replayer.runs
        if run.scored.any()
    ]
    return max(float(np.sqrt(np.mean(squares or [1]))), _MIN_MOTION)
