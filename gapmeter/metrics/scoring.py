"""Reduces replayed segments to figures."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.parts import Part
from gapmeter.metrics.results import Figures, Worst
from gapmeter.playback.aligned_run import TIME_SLACK, AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.playback.losses import NORMS
from gapmeter.playback.segments import Segment

# Nobody would care for a change of RMSE below this share, or what sensors resolve (rad or m).
NEGLIGIBLE_SHARE, NEGLIGIBLE_SIZE = 0.02, 1e-4
_ROWS_AT_ONCE = 2048
# The rows either side of the worst one that show whether it is stale.
_AROUND = 50


def row_blocks(rows: range) -> Iterator[tuple[slice, slice]]:
    """A few at a time, to bound the memory: each block's place among the rows, and the block."""
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[first : first + _ROWS_AT_ONCE]
        yield slice(first, first + len(block)), slice(block.start, block.stop)


class SegmentScore:
    """One segment's errors under one part. The norm is infinite once it has diverged."""

    def __init__(self, run: AlignedRun, segment: Segment, trace: Trace, part: Part) -> None:
        self.run, self.segment, self.diverged_after = run, segment, trace.diverged_after
        self.elapsed = run.track.time[segment.rows.start : segment.rows.stop] - segment.start
        self.samples, self.squared_sum, self.absolute_sum = 0, 0.0, 0.0
        self.norms = np.empty(len(segment.rows))
        latest: Floats | None = None
        for own, rows in row_blocks(segment.rows):
            names, errors = part.errors(run, rows, trace.position[own], trace.pose[own])
            missing = np.isnan(errors)
            known = errors[~missing] if missing.any() else errors.ravel()
            self.samples += len(known)
            self.squared_sum += float(np.square(known).sum())
            self.absolute_sum += float(np.abs(known).sum())
            if len(known) < errors.size:
                errors = _fill_missing(errors if latest is None else np.vstack([latest, errors]))[
                    -len(errors) :
                ]
            norms = self.norms[own] = NORMS[part.norm](errors)
            row = int(norms.argmax())
            if latest is None or norms[row] > self.norms[self._worst_row]:
                self._worst_row: int = own.start + row
                self._worst_joint = names[np.abs(errors[row]).argmax()]
            latest = errors[-1]
        if trace.diverged_after is not None:
            self.norms[trace.has_diverged] = math.inf
        self.delta = float(self.norms.max())

    def delta_at(self, horizons: Floats) -> Floats:
        rows = np.searchsorted(self.elapsed, horizons + TIME_SLACK, side="right")
        return self._largest_so_far[rows]

    @cached_property
    def _largest_so_far(self) -> Floats:
        return np.concatenate([[0.0], np.maximum.accumulate(self.norms)])

    def time_to(self, tolerance: float) -> float:
        passed = self.norms > tolerance
        return float(self.elapsed[passed.argmax()]) if passed.any() else math.inf

    def worst(self) -> Worst:
        row, track = self.segment.rows[self._worst_row], self.run.track
        stale = _is_stale(
            track.position[max(row - _AROUND, 0) : row + _AROUND, self.run.scored],
            min(row, _AROUND),
        )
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
    moves = np.abs(np.diff(position, axis=0)).max(axis=1)
    ahead = moves[row:]
    if not (ahead > 0).any():
        return False
    return bool(ahead[(ahead > 0).argmax()] > 1.5 * np.median(moves[moves > 0]))


def _fill_missing(errors: Floats) -> Floats:
    """A joint with no sample on a row keeps its latest error, so the norm spans all joints."""
    missing = np.isnan(errors)
    if not missing.any():
        return errors
    latest = np.maximum.accumulate(np.where(missing, 0, np.arange(len(errors))[:, None]))
    return np.nan_to_num(np.take_along_axis(errors, latest, axis=0))
