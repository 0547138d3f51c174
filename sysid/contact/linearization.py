"""The errors of some windows as a linear function of the parameters.

Under contact a replay is slow, and its errors are rough at every scale. So their slopes are taken
once, by long differences, and least squares, model selection and intervals then work on those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.metrics.start_uncertainty import shifted, start_deviations
from gapmeter.playback.losses import Loss
from gapmeter.playback.segments import Segment
from gapmeter.recordings.steps import usual_step
from gapmeter.sysid.checkpoint import digest
from gapmeter.sysid.contact.start_filter import StartFilter, start_filters
from gapmeter.sysid.problem import FitProblem
from gapmeter.sysid.residuals.residual import Blocks
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual, stable_timestep
from gapmeter.sysid.space import Space

# A difference is about a tenth of the value, and no less than this share of its whole range.
_UNIT_STEP, _LEAST_STEP = 0.02, 0.005
# Slopes may be taken at these multiples of the time step, up to so many seconds, if that moves the
# errors by under this share.
_LEAN, _LONGEST_STEP, _LEAN_ERROR = (2.5, 2), 0.005, 0.4
# Closer rows, in seconds, add little.
_ROW_SECONDS = 0.02
# A foot that lands a step later makes a window this many times as sensitive as is usual, or more.
_WILD = 3.0


@dataclass(frozen=True, eq=False)
class Linearization:
    """A `Residual` that replays nothing.

    Attributes:
        replayed: The windows, from the starts that they have under `vector`.
        indices: For each dimension, a place in the vector that holds it.
        at_vector: The errors under `vector`, (signals, rows), at every `stride`th row of a window.
        slopes: (dimensions, signals, rows), taken over the differences `steps`.
        filters: If the starts are free, one for each window. The errors and slopes have passed it.
        segments: Those of the windows that count, with only those rows.
    """

    replayed: TrajectoryResidual
    stride: int
    vector: Floats
    indices: Ints
    at_vector: Floats
    slopes: Floats
    steps: Floats
    segments: Sequence[Segment]
    filters: Sequence[StartFilter] = ()
    can_tip = False
    resolution = 0.0

    @property
    def blocks(self) -> Blocks:
        return self.replayed.blocks

    @property
    def independent_samples(self) -> float:
        return self.replayed.on(self.segments).independent_samples

    @property
    def key(self) -> str:
        return digest(self.at_vector, self.vector, self.indices, self._rows)

    @property
    def typical_error(self) -> float:
        """The mean size of the errors under `vector`, which a few wild windows do not rule."""
        return float(np.nanmean(np.abs(self.at_vector)))

    def on(self, segments: Sequence[Segment]) -> Self:
        return self if list(segments) == list(self.segments) else replace(self, segments=segments)

    def refined(self) -> Self:
        return self

    def cost(self, segments: Sequence[Segment] | None = None) -> float:
        return 1e-12  # Next to nothing, so that it is never cut into samples or chunks.

    def errors(self, vectors: Floats, stride: int = 1) -> Floats:
        moves = vectors[:, self.indices] - self.vector[self.indices]
        errors = self.at_vector + np.tensordot(moves, self.slopes, 1)
        if stride == 1 and sum(map(len, self._rows)) == errors.shape[-1]:
            return errors
        return errors[..., np.concatenate([own[::stride] for own in self._rows])]

    def losses(self, vectors: Floats, loss: Loss) -> Floats:
        ends = np.cumsum([len(own) for own in self._rows])
        by_window = np.split(self.errors(vectors), ends[:-1], axis=2)
        return np.transpose([loss.accumulate(np.zeros(len(vectors)), own) for own in by_window])

    def measured(self, segment: Segment) -> Flags:
        return self.replayed.measured(segment)[:: self.stride]

    def sparsity(self, groups: Sequence[Sequence[int]]) -> Flags:
        return np.ones((len(groups), len(self.at_vector)), bool)

    def is_feasible(self, vector: Floats) -> bool:
        return self.replayed.is_feasible(vector)

    def moved(self, problem: FitProblem, vector: Floats) -> Self:
        """With the same slopes, through the true errors under another vector."""
        replayed = self.replayed if self.filters else self.replayed.observed(vector)
        errors = _errors(problem, replayed, vector[None], self.stride)[0]
        return replace(self, replayed=replayed, vector=vector, at_vector=self._filtered(errors))

    def with_free_starts(self, problem: FitProblem) -> Self:
        """As if each window's start were fitted too, within its deviations (multiple shooting).

        Otherwise a fit would prefer whatever calms a start's noise, such as more damping.
        """
        runs, windows = problem.replayer.runs, self.replayed.segments
        deviations = {run: start_deviations(runs[run]) for run in {own.run for own in windows}}
        shifts = [np.diag(own)[own > 0] for own in (deviations[window.run] for window in windows)]
        starts = [shifted(own, x) for own, its in zip(windows, shifts, strict=True) for x in its]
        if not (starts and problem.budget.allows(max(map(len, shifts)))):
            return self
        problem.budget.evaluations += max(map(len, shifts))
        errors = _errors(problem, self.replayed.on(starts), self.vector[None], self.stride)[0]
        at_vector = [np.nan_to_num(self.at_vector[:, rows]) for rows in self._rows]
        ends = np.cumsum(
            [len(its) * len(rows) for its, rows in zip(shifts, self._rows, strict=True)]
        )
        effects = [
            np.nan_to_num(part.reshape(len(own), -1, own.shape[1]).swapaxes(0, 1) - own)
            for part, own in zip(np.split(errors, ends[:-1], axis=1), at_vector, strict=True)
        ]
        free = replace(self, filters=start_filters(effects, at_vector))
        return replace(
            free, at_vector=free._filtered(self.at_vector), slopes=free._filtered(self.slopes)
        )

    def _filtered(self, errors: Floats) -> Floats:
        pairs = zip(self.filters, self._rows, strict=False)
        return np.concatenate([own(errors[..., rows]) for own, rows in pairs] or [errors], axis=-1)

    @cached_property
    def _rows(self) -> list[Ints]:
        windows = self.replayed.segments
        ends = np.cumsum([0, *(len(own.rows[:: self.stride]) for own in windows)])
        places = {(own.run, own.start): place for place, own in enumerate(windows)}
        chosen = (places[own.run, own.start] for own in self.segments)
        return [np.arange(ends[place], ends[place + 1]) for place in chosen]


def linearize(
    problem: FitProblem, space: Space, vector: Floats, windows: Sequence[Segment], timestep: float
) -> Linearization:
    """In the dimensions of `space`, around a vector, and from the windows' starts as given."""
    replayed = problem.trajectories(timestep).on(windows)
    period = min(usual_step(run.track.time) for run in problem.replayer.runs)
    stride = max(int(_ROW_SECONDS / period + 0.01), 1)
    indices = np.array([item.indices[0] for item in space.dimensions], int)
    point = vector[indices]
    steps = space.from_unit(np.minimum(space.to_unit(point), 1 - _UNIT_STEP) + _UNIT_STEP) - point
    steps = np.maximum(steps, _LEAST_STEP * space.width)
    at_vector = _errors(problem, replayed, vector[None], stride)[0]
    lean = _lean(problem, replayed, vector, at_vector, stride) if len(space) else replayed
    slopes: dict[int, Floats] = {}
    # Every other window steps down, so that neither curvature nor roughness leans one way.
    for first, sign in enumerate((1, -1)[: len(windows)]):
        is_inside = space.clip(point + sign * steps) == point + sign * steps
        signed, vectors = (
            np.where(is_inside, sign, -sign) * steps,
            np.tile(vector, (len(space) + 1, 1)),
        )
        for lane, item, step in zip(vectors[1:], space.dimensions, signed, strict=True):
            lane[list(item.indices)] += step
        half = lean.on(replayed.segments[first::2])
        ends = np.cumsum([len(own.rows[::stride]) for own in half.segments])
        by_window = np.split(_errors(problem, half, vectors, stride), ends[:-1], axis=2)
        for place, errors in zip(range(first, len(windows), 2), by_window, strict=True):
            slopes[place] = np.nan_to_num(errors[1:] - errors[0]) / signed[:, None, None]
    problem.budget.evaluations += len(space) + 1
    return Linearization(
        replayed,
        stride,
        vector,
        indices,
        at_vector,
        _tamed([slopes[place] for place in sorted(slopes)]),
        steps,
        [replace(own, rows=own.rows[::stride]) for own in replayed.segments],
    )


def _lean(
    problem: FitProblem, replayed: TrajectoryResidual, vector: Floats, errors: Floats, stride: int
) -> TrajectoryResidual:
    """At a longer time step, if that changes the errors by little beside their size."""
    for step in (factor * replayed.timestep for factor in _LEAN):
        if step <= _LONGEST_STEP and stable_timestep(problem.searcher, vector, step) == step:
            lean = replace(replayed, timestep=step)
            change = _errors(problem, lean, vector[None], stride)[0] - errors
            if np.abs(change).mean() < _LEAN_ERROR * np.abs(errors).mean():
                return lean
    return replayed


def _errors(
    problem: FitProblem, replayed: TrajectoryResidual, vectors: Floats, stride: int
) -> Floats:
    objective = problem.objective(problem.space, replayed)
    chunks = objective.in_chunks(
        ("errors", stride), vectors, lambda own: own.errors(vectors, stride)
    )
    return np.concatenate(chunks, axis=2)


def _tamed(by_window: list[Floats]) -> Floats:
    """Joined, with no window's slopes far above the others'."""
    sizes = np.array([np.sqrt(np.mean(own**2, axis=(1, 2))) for own in by_window])
    limit = _WILD * np.quantile(sizes, 0.75, axis=0)
    shares = np.minimum(limit / np.maximum(sizes, 1e-300), 1)[..., None, None]
    return np.concatenate(
        [own * share for own, share in zip(by_window, shares, strict=True)], axis=2
    )
