"""How much of a gap is due to the part of a walking robot's start state that the log lacks.

In hindsight, that part can be chosen to suit the rows after the start. This also takes up some of
the model's own error, so what it gains is an upper bound. No score uses such a start.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.noise import evenly_spaced_indices
from gapmeter.metrics.start_uncertainty import shifted, unlogged
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment

# Later rows say little of a start.
_SECONDS = 0.5
_WINDOWS = 12


def hindsight_shifts(
    replayer: Replayer, vector: Floats, segments: Sequence[Segment], timestep: float
) -> Floats:
    """For each segment, one Gauss-Newton step in what the log lacks, within its uncertainty."""
    by_run = {run: unlogged(replayer.runs[run]) for run in {own.run for own in segments}}
    shifts = np.zeros((len(segments), len(by_run[segments[0].run])))
    for shift, segment in zip(shifts, segments, strict=True):
        deviations = by_run[segment.run]
        if len(steps := np.diag(deviations)[deviations > 0]):
            short = _shortened(replayer, segment)
            starts = [short, *(shifted(short, step) for step in steps)]
            errors = np.nan_to_num(replayer.errors(vector[None], starts, timestep)[0])
            own, *others = (part.ravel() for part in np.split(errors, len(starts), axis=1))
            slopes = np.array(others) - own
            # A window's errors are far from independent, so each signal counts once.
            pull = (own @ own / len(errors) + 1e-30) * np.eye(len(steps))
            shift[:] = -np.linalg.solve(slopes @ slopes.T + pull, slopes @ own) @ steps
    return shifts


def in_hindsight(
    replayer: Replayer, vector: Floats, windows: Sequence[Segment], timestep: float
) -> tuple[list[Segment], float]:
    """Each from the better of its own start and one step on, and the squared error's share left."""
    moved = list(map(shifted, windows, hindsight_shifts(replayer, vector, windows, timestep)))
    both = [*windows, *moved]
    errors = replayer.errors(vector[None], both, timestep)[0, : len(replayer.scored)]
    firsts = np.cumsum([0, *(len(own.rows) for own in both)])[:-1]
    before, after = np.split(np.add.reduceat(np.square(errors).sum(axis=0), firsts), 2)
    better = [both[place + len(windows) * gains] for place, gains in enumerate(after < before)]
    return better, float(np.fmin(before, after).sum() / before.sum()) if before.sum() > 0 else 1.0


def start_share(
    replayer: Replayer, vector: Floats, traces: list[Trace], timestep: float
) -> float | None:
    """The share of the joints' squared error that hindsight removes, on some of the windows.

    With no tilt in the log, a start may be too far off for one step to bound that share.
    """
    has_tilt = [bool(run.bodies and len(run.bodies[0].time)) for run in replayer.runs]
    lacks = [own and unlogged(run).any() for own, run in zip(has_tilt, replayer.runs, strict=True)]
    windows = [own.segment for own in traces if lacks[own.segment.run]]
    if not (windows and replayer.options.window):
        return None
    windows = [windows[place] for place in evenly_spaced_indices(len(windows), _WINDOWS)]
    return 1 - in_hindsight(replayer, vector, windows, timestep)[1]


def _shortened(replayer: Replayer, segment: Segment) -> Segment:
    elapsed = replayer.runs[segment.run].track.time[segment.span] - segment.start
    kept = max(int(elapsed.searchsorted(_SECONDS + 1e-6)), min(len(elapsed), 2))
    return replace(segment, rows=segment.rows[:kept], duration=float(elapsed[kept - 1]))
