"""Reduces traces to figures, for each part: some joints of one unit, or half of a body's pose."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Flags, Floats
from gapmeter.metrics.results import JOINTS, SLIDERS, Figures, Worst
from gapmeter.playback.aligned_run import TIME_SLACK, AlignedRun
from gapmeter.playback.deviation import body_errors
from gapmeter.playback.jobs import Trace
from gapmeter.playback.losses import NORMS
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import DOWN, POSITION

# Nobody would care for a change of RMSE below this share, or what sensors resolve (rad or m).
NEGLIGIBLE_SHARE, NEGLIGIBLE_SIZE = 0.02, 1e-4
_ROWS_AT_ONCE = 2048
# The rows either side of the worst one that show whether it is stale.
_AROUND = 50


@dataclass(frozen=True, eq=False)
class JointPart:
    """Which joints count, with what weight, under which norm."""

    names: tuple[str, ...]
    joints: Flags
    weights: Floats
    unit: str
    norm: str

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(f"{name}.position" for name in compress(self.names, self.joints))

    def columns(self, run: AlignedRun) -> dict[str, float]:
        """The name and weight of each column of `errors`. Empty if the run measures none."""
        return dict(compress(zip(self.names, self.weights, strict=False), self.joints & run.scored))

    def errors(self, run: AlignedRun, rows: slice, position: Floats, pose: Floats) -> Floats:
        """Of some simulated states, which stand at those rows of the run."""
        return self.shown(run, run.track.position[rows] - position, pose)[1]

    def shown(self, run: AlignedRun, position: Floats, pose: Floats) -> tuple[list[str], Floats]:
        """The signals to plot. With no copy if all are chosen, as an hour's positions are large."""
        chosen = self.joints & run.scored
        return list(compress(self.names, chosen)), position if chosen.all() else position[:, chosen]


@dataclass(frozen=True, eq=False)
class BodyPart:
    """One error a row: the distance between origins in m, or the geodesic angle in rad."""

    body: str
    place: int
    unit: str
    norm: str = "l2"

    @property
    def channels(self) -> tuple[str, ...]:
        return (f"{self.body}.{'position' if self.unit == 'm' else 'rotation'}",)

    @property
    def _axes(self) -> slice:
        return slice(0, 3) if self.unit == "m" else slice(3, 6)

    def columns(self, run: AlignedRun) -> dict[str, float]:
        is_missing = np.isnan(run.track.pose[:, self.place, self._axes]).all()
        return {} if is_missing else {self.channels[0]: 1.0}

    def errors(self, run: AlignedRun, rows: slice, position: Floats, pose: Floats) -> Floats:
        errors = body_errors(run.track.pose[rows], pose, run.track.tilt_only)
        own = errors[:, self.place, self._axes]
        sizes = np.where(np.isnan(own).all(axis=1), np.nan, np.sqrt(np.nansum(own**2, axis=1)))
        return sizes[:, None]

    def shown(self, run: AlignedRun, position: Floats, pose: Floats) -> tuple[list[str], Floats]:
        """A rotation shows as gravity's direction in the body, which has no gimbal lock."""
        own = pose[:, self.place]
        if self.unit == "m":
            return [f"{self.body}.{axis}" for axis in POSITION], own[:, :3]
        down = quaternions.rotate(quaternions.inverse(own[:, 3:]), quaternions.DOWN)
        return [f"{self.body}.{axis}" for axis in DOWN], down


Part = JointPart | BodyPart


def measured_parts(replayer: Replayer, norm: str) -> dict[str, Part]:
    """Those that some run measures, and the joints' even if empty. Units mix only under weights."""
    names, scored = replayer.mechanism.joint_names, replayer.scored
    slides = np.array([joint.slides for joint in replayer.mechanism.joints], bool)
    by_unit = {"rad": scored & ~slides, "m": scored & slides}
    by_unit = {unit: own for unit, own in by_unit.items() if own.any()} or {"rad": scored}
    if replayer.robot.weights.keys() & names:
        by_unit = {"weighted": scored}
    parts: dict[str, Part] = {
        name: JointPart(names, joints, replayer.weights, unit, norm)
        for name, (unit, joints) in zip((JOINTS, SLIDERS), by_unit.items(), strict=False)
    }
    for place, body in enumerate(replayer.mechanism.bodies):
        for part in (BodyPart(body, place, "m"), BodyPart(body, place, "rad")):
            if any(map(part.columns, replayer.runs)):
                parts[part.channels[0]] = part
    return parts


def by_run(traces: Iterable[Trace]) -> dict[int, list[Trace]]:
    """Each run's traces must be adjacent."""
    return {run: list(own) for run, own in groupby(traces, lambda trace: trace.segment.run)}


def row_blocks(rows: range) -> Iterator[tuple[slice, slice]]:
    """A few at a time, to bound the memory: each block's place among the rows, and the block."""
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[first : first + _ROWS_AT_ONCE]
        yield slice(first, first + len(block)), slice(block.start, block.stop)


class Score:
    """One trace's errors under one part. The norm is infinite once it has diverged.

    `samples`, `sums`, `squares` and `largest` are of the errors' sizes by column, unweighted.
    """

    def __init__(
        self, run: AlignedRun, trace: Trace, part: Part, names: list[str], weights: Floats
    ) -> None:
        self.run, self.segment, self.diverged_after = run, trace.segment, trace.diverged_after
        self.elapsed = run.track.time[self.segment.span] - self.segment.start
        self.names, self.weights = names, weights
        self.samples, self.sums, self.squares, self.largest = np.zeros((4, len(names)))
        self.norms, latest = np.zeros(len(self.elapsed)), np.zeros(len(names))
        self._worst_row, self._worst_name = 0, self.names[0]
        for own, rows in row_blocks(self.segment.rows):
            errors = part.errors(run, rows, trace.position[own], trace.pose[own])
            sizes = np.abs(errors.T, order="C")
            self.samples += len(errors)
            if (missing := np.isnan(sizes)).any():
                sizes[missing] = 0
                self.samples -= missing.sum(axis=1)
                errors = _with_latest(np.vstack([latest, errors]))[1:]
            self.sums += sizes.sum(axis=1)
            self.squares += np.einsum("jr,jr->j", sizes, sizes)
            self.largest = np.maximum(self.largest, sizes.max(axis=1))
            latest, errors = errors[-1], errors * self.weights
            norms = NORMS[part.norm](errors)
            if norms[row := int(norms.argmax())] > self.norms[self._worst_row]:
                self._worst_row = own.start + row
                self._worst_name = self.names[np.abs(errors[row]).argmax()]
            self.norms[own] = norms
        if trace.diverged_after is not None:
            self.norms[trace.has_diverged] = self.squares[:] = self.largest[:] = math.inf
        self.delta, self.count = float(self.norms.max()), int(self.samples.sum())

    def delta_at(self, horizons: Floats) -> Floats:
        rows = self.elapsed.searchsorted(horizons + TIME_SLACK, side="right")
        return np.concatenate([[0.0], np.maximum.accumulate(self.norms)])[rows]

    def time_to(self, tolerance: float) -> float:
        passed = self.norms > tolerance
        return float(self.elapsed[passed.argmax()]) if passed.any() else math.inf

    def worst(self) -> Worst:
        row, track = self.segment.rows[self._worst_row], self.run.track
        near = track.position[max(row - _AROUND, 0) : row + _AROUND, self.run.scored]
        stale = _is_stale(near, min(row, _AROUND))
        return Worst(self.run.recording.name, float(track.time[row]), self._worst_name, stale)


def scores_of(runs: Sequence[AlignedRun], traces: Iterable[Trace], part: Part) -> list[Score]:
    """Of the traces whose runs measure the part."""
    scores = []
    for run, own in by_run(traces).items():
        if columns := part.columns(runs[run]):
            names, weights = list(columns), np.array(list(columns.values()))
            scores += [Score(runs[run], trace, part, names, weights) for trace in own]
    return scores


def pooled_rmse(scores: Sequence[Score]) -> float:
    if any(score.diverged_after is not None for score in scores):
        return math.inf
    samples = max(sum(score.count for score in scores), 1)
    return math.sqrt(sum(score.squares @ score.weights**2 for score in scores) / samples)


def pooled(scores: Sequence[Score], unit: str, tolerance: float | None = None) -> Figures:
    passed_after = None
    if tolerance is not None:
        passed_after = finite(min((score.time_to(tolerance) for score in scores), default=math.inf))
    ends = [s.segment.start + s.diverged_after for s in scores if s.diverged_after is not None]
    samples = sum(score.count for score in scores)
    if ends or not samples:
        return Figures(unit, None, None, None, None, None, passed_after, min(ends, default=None))
    worst = max(scores, key=lambda score: score.delta)
    return Figures(
        unit=unit,
        delta=worst.delta,
        p99=float(np.quantile(np.concatenate([score.norms for score in scores]), 0.99)),
        rmse=pooled_rmse(scores),
        mae=float(sum(score.sums @ score.weights for score in scores) / samples),
        worst=worst.worst(),
        time_to_tolerance=passed_after,
        diverged_at=None,
    )


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _with_latest(errors: Floats) -> Floats:
    """A joint with no sample on a row keeps its latest error, so the norm spans all joints."""
    rows = np.where(np.isnan(errors), 0, np.arange(len(errors))[:, None])
    return np.take_along_axis(errors, np.maximum.accumulate(rows), axis=0)


def _is_stale(position: Floats, row: int) -> bool:
    """A frozen reading is followed by a leap; a robot at rest moves off gently."""
    if row == 0 or not position.size or not np.array_equal(position[row], position[row - 1]):
        return False
    moves = np.abs(np.diff(position, axis=0)).max(axis=1)
    ahead = moves[row:]
    if not (ahead > 0).any():
        return False
    return bool(ahead[(ahead > 0).argmax()] > 1.5 * np.median(moves[moves > 0]))
