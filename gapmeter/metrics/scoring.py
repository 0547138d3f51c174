"""Reduces replayed segments to figures."""

import math
from collections.abc import Sequence

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.metrics.results import Figures, Worst
from gapmeter.metrics.yardsticks import Yardstick
from gapmeter.playback.aligned_run import TIME_SLACK, AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.playback.norms import NORMS, fill_missing
from gapmeter.playback.segments import Segment


class SegmentScore:
    """One segment's errors under one yardstick. The norm is infinite once it has diverged."""

    def __init__(
        self, run: AlignedRun, segment: Segment, trace: Trace, yardstick: Yardstick
    ) -> None:
        self.run, self.segment, self.diverged_after = run, segment, trace.diverged_after
        rows = slice(segment.rows.start, segment.rows.stop)
        names, errors = yardstick.errors(run, rows, trace)
        self.elapsed = run.track.time[rows] - segment.start
        self.samples = int((~np.isnan(errors)).sum())
        self.squared_sum = float(np.nansum(np.square(errors)))
        self.absolute_sum = float(np.nansum(np.abs(errors)))
        errors = fill_missing(errors)
        self.norms = NORMS[yardstick.norm](errors)
        self._worst_row = int(self.norms.argmax())
        self._worst_joint = names[np.abs(errors[self._worst_row]).argmax()]
        self.norms[trace.has_diverged] = math.inf
        self.delta = float(self.norms.max())

    def delta_at(self, horizons: Floats) -> Floats:
        rows = np.searchsorted(self.elapsed, horizons + TIME_SLACK, side="right")
        return np.concatenate([[0.0], np.maximum.accumulate(self.norms)])[rows]

    def time_to(self, tolerance: float) -> float:
        passed = self.norms > tolerance
        return float(self.elapsed[passed.argmax()]) if passed.any() else math.inf

    def worst(self) -> Worst:
        row, track = self.segment.rows[self._worst_row], self.run.track
        stale = _is_stale(track.position[:, self.run.scored], row)
        return Worst(self.run.recording.name, float(track.time[row]), self._worst_joint, stale)


def pooled(scores: Sequence[SegmentScore], unit: str, tolerance: float | None) -> Figures:
    passed_after = None
    if tolerance is not None:
        passed_after = finite(min((score.time_to(tolerance) for score in scores), default=math.inf))
    divergences = [
        score.segment.start + score.diverged_after
        for score in scores
        if score.diverged_after is not None
    ]
    samples = sum(score.samples for score in scores)
    if divergences or not samples:
        diverged_at = min(divergences, default=None)
        return Figures(unit, None, None, None, None, None, passed_after, diverged_at)
    worst = max(scores, key=lambda score: score.delta)
    return Figures(
        unit=unit,
        delta=worst.delta,
        p99=float(np.quantile(np.concatenate([score.norms for score in scores]), 0.99)),
        rmse=math.sqrt(sum(score.squared_sum for score in scores) / samples),
        mae=sum(score.absolute_sum for score in scores) / samples,
        worst=worst.worst(),
        time_to_tolerance=passed_after,
        diverged_at=None,
    )


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _is_stale(position: Floats, row: int) -> bool:
    """A frozen reading is followed by a leap; a robot at rest moves off gently."""
    if row == 0 or not position.size or not np.array_equal(position[row], position[row - 1]):
        return False
    moves = np.abs(np.diff(position[max(row - 50, 0) : row + 50], axis=0)).max(axis=1)
    ahead = moves[min(row, 50) :]
    if not (ahead > 0).any():
        return False
    return bool(ahead[(ahead > 0).argmax()] > 1.5 * np.median(moves[moves > 0]))
