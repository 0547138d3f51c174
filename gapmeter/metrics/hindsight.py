"""How much of a gap is due to the part of a base's start state that the log lacks.

In hindsight, that part can be chosen to suit the rows after the start. This also takes up some of
the model's own error, so what it gains is an upper bound. No score uses such a start.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.noise import evenly_spaced_indices
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.recordings.recording import ANGULAR, LINEAR, POSITION

# Of the height, the velocity and the spin, in m, m/s and rad/s: how far off each is likely to be.
_DOUBTS = np.array([0.002, *[0.05] * 3, *[0.1] * 3])
# Later rows say little of a start.
_SECONDS = 0.5
_WINDOWS = 24


def unlogged(run: AlignedRun) -> Floats:
    """The doubt in each of a base's height, velocity and spin. It is 0 where the log has them."""
    if run.is_hung or not (run.bodies and run.bodies[0].name == "base" and run.scored.any()):
        return np.zeros(len(_DOUBTS))
    has = run.bodies[0].channels
    is_logged = ["z" in has, *(x in has or v in has for x, v in zip(POSITION, LINEAR, strict=True))]
    doubts: Floats = _DOUBTS * ~np.array([*is_logged, *(name in has for name in ANGULAR)])
    return doubts


def hindsight_shifts(
    replayer: Replayer, vector: Floats, segments: Sequence[Segment], timestep: float
) -> Floats:
    """For each segment, one Gauss-Newton step in those seven, held back by their doubts."""
    shifts = np.zeros((len(segments), len(_DOUBTS)))
    for shift, segment in zip(shifts, segments, strict=True):
        doubts = unlogged(replayer.runs[segment.run])
        if len(steps := np.diag(doubts)[doubts > 0]):
            short = _shortened(replayer, segment)
            starts = [short, *(shifted(short, step) for step in steps)]
            errors = np.nan_to_num(replayer.errors(vector[None], starts, timestep)[0])
            own, *others = (part.ravel() for part in np.split(errors, len(starts), axis=1))
            slopes = np.array(others) - own
            # A window's errors are far from independent, so each signal counts once.
            pull = (own @ own / len(errors) + 1e-30) * np.eye(len(steps))
            shift[:] = -np.linalg.solve(slopes @ slopes.T + pull, slopes @ own) @ steps
    return shifts


def shifted(segment: Segment, shift: Floats) -> Segment:
    if not shift.any():
        return segment
    pose, twist = segment.pose.copy(), segment.twist.copy()
    pose[0, 2], twist[0] = pose[0, 2] + shift[0], twist[0] + shift[1:]
    return replace(segment, pose=pose, twist=twist)


def start_share(
    replayer: Replayer, vector: Floats, traces: list[Trace], timestep: float
) -> float | None:
    """The share of the joints' squared error that hindsight removes, on some of the windows."""
    windows = [own.segment for own in traces if unlogged(replayer.runs[own.segment.run]).any()]
    if not (windows and replayer.options.window):
        return None
    windows = [windows[place] for place in evenly_spaced_indices(len(windows), _WINDOWS)]
    better = list(map(shifted, windows, hindsight_shifts(replayer, vector, windows, timestep)))
    errors = replayer.errors(vector[None], windows + better, timestep)[0, : len(replayer.scored)]
    firsts = np.cumsum([0, *(len(own.rows) for own in windows + better)])[:-1]
    before, after = np.split(np.add.reduceat(np.square(errors).sum(axis=0), firsts), 2)
    left = np.fmin(before, after).sum()
    return float(1 - left / before.sum()) if before.sum() > 0 else None


def _shortened(replayer: Replayer, segment: Segment) -> Segment:
    elapsed = replayer.runs[segment.run].track.time[segment.span] - segment.start
    kept = max(int(elapsed.searchsorted(_SECONDS + 1e-6)), min(len(elapsed), 2))
    return replace(segment, rows=segment.rows[:kept], duration=float(elapsed[kept - 1]))
