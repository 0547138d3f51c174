"""The windows on which a distribution is fitted and judged."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.deviation import is_measured
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment, cut
from gapmeter.recordings.steps import usual_step
from gapmeter.sysid.randomization.signals import motion

_LENGTHS = (1.0, 0.5, 0.25, 0.125)
_MIN_ROWS = 10
_ENOUGH_WINDOWS = 16
# Replays that stray by more than this share of the motion no longer answer to the parameters.
_STRAY = 0.25
_TRIAL_SECONDS = 1.0


def choose_window(replayer: Replayer, vector: Floats, timestep: float) -> float | None:
    """The longest that leaves enough windows, in which replays stay near. None is whole runs."""
    options = replayer.options
    if options.window or options.horizon or replayer.robot.starts_at_impact:
        return options.window
    shortest = _MIN_ROWS * max(usual_step(run.track.time) for run in replayer.runs)
    lengths = [max(length, shortest) for length in _LENGTHS[bool(replayer.mechanism.shapes) :]]
    for length in lengths[:-1]:
        windows = cut_windows(replayer, length)
        if len(windows) >= _ENOUGH_WINDOWS:
            sample = affordable(replayer, windows, timestep, _TRIAL_SECONDS, 4 * _ENOUGH_WINDOWS)
            errors = replayer.errors(vector[None], sample, timestep)[0].astype(float)
            if np.sqrt(np.square(errors).mean(axis=1).sum()) <= _STRAY * motion(replayer):
                return length
    return lengths[-1]


def cut_windows(replayer: Replayer, length: float | None) -> list[Segment]:
    """Without the stubs at the ends of runs."""
    if length is None:
        return replayer.segments
    windows = cut(replayer.runs, replayer.mechanism, length, replayer.options.horizon)
    usual = np.median([window.duration for window in windows])
    return [window for window in windows if window.duration >= usual / 2]


def affordable(
    replayer: Replayer, windows: Sequence[Segment], timestep: float, seconds: float, most: int
) -> list[Segment]:
    """As many as one core replays in about that time, drawn from all over the runs."""
    each = replayer.cost(float(np.mean([window.duration for window in windows])) / timestep)
    count = int(np.clip(seconds / each, _ENOUGH_WINDOWS, most))
    # Drawn, since a stride could follow a cycle in the motion.
    drawn = np.random.default_rng(0).permutation(len(windows))[:count]
    return [windows[index] for index in np.sort(drawn)]


def measured(replayer: Replayer, window: Segment) -> Flags:
    """(rows, signals)."""
    return is_measured(replayer.runs[window.run].track, slice(window.rows.start, window.rows.stop))
