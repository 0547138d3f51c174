"""What the optimisers minimise: a loss of a residual, over a search space with priors."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import OnProgress
from gapmeter.playback.losses import Loss
from gapmeter.playback.segments import Segment
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.checkpoint import Checkpoint
from gapmeter.sysid.priors import Prior
from gapmeter.sysid.residuals.residual import Residual
from gapmeter.sysid.space import Space

# Work is checkpointed in chunks of about this many CPU seconds.
_CHUNK_SECONDS = 6.0
# A generation that costs this many CPU seconds is first tried on every third segment.
_RACE_SECONDS, _RACE_STRIDE = 0.1, 3
# A candidate stops there if it is in the worse half, with this many times the leader's loss.
_RACE_FACTOR = 2.0


@dataclass(frozen=True, eq=False)
class Objective:
    """`points` are rows of coordinates in `space`. Each that is evaluated counts against `budget`.

    `difference_step` is the step for finite differences, in the space's unit coordinates.
    `joints` and `pooled_at` are as for `Prior`.
    """

    residual: Residual
    space: Space
    difference_step: float
    loss: Loss = field(default_factory=Loss)
    budget: Budget = field(default_factory=Budget)
    checkpoint: Checkpoint | None = None
    report: OnProgress = field(default=lambda _: None)
    joints: int = 0
    pooled_at: Floats | None = None

    def on(self, segments: Sequence[Segment]) -> Self:
        return replace(self, residual=self.residual.on(segments))

    def value(self, point: Floats) -> float:
        return float(self.values(point[None])[0])

    def values(self, points: Floats) -> Floats:
        """Infinite for a candidate that diverges."""
        self.budget.evaluations += len(points)
        return self._as_values(points, self._totals(points))

    def raced_values(self, points: Floats) -> Floats:
        """Like `values`, but if evaluation is slow, candidates that are far behind stop early.

        They get a value above all the others', in the order in which they then stood.
        """
        segments, seconds = self.residual.segments, len(points) * self.residual.cost()
        if len(segments) < 2 * _RACE_STRIDE or seconds < _RACE_SECONDS:
            return self.values(points)
        first = self.on(segments[::_RACE_STRIDE])
        rest = self.on([part for number, part in enumerate(segments) if number % _RACE_STRIDE])
        self.budget.evaluations += len(points)
        totals = first._totals(points)
        early = first._as_values(points, totals)
        goes_on = early <= max(_RACE_FACTOR * early.min(), np.median(early))
        later = np.vstack([totals[:, goes_on], rest._totals(points[goes_on])])
        values = np.empty(len(points))
        values[goes_on] = self._as_values(points[goes_on], later)
        values[~goes_on] = values[goes_on].max() + early[~goes_on]
        return values

    def with_feasible_best(self, points: Floats, values: Floats, to_beat: float) -> Floats:
        """Those values, but infinite for any would-be winner that is not feasible."""
        values = values.copy()
        while values.min() < to_beat:
            best = values.argmin()
            if self.residual.is_feasible(self.space.vector(points[best])):
                break
            values[best] = math.inf
        return values

    @cached_property
    def prior(self) -> Prior:
        return Prior(self.space, self.residual.independent_samples, self.joints, self.pooled_at)

    def segment_totals(self, points: Floats) -> Floats:
        """(points, segments) of the loss, before any prior."""
        self.budget.evaluations += len(points)
        vectors = self.space.vectors(points)
        return np.hstack(
            self.in_chunks("totals", vectors, lambda chunk: chunk.losses(vectors, self.loss))
        )

    def median_error(self, point: Floats) -> float:
        """The median absolute error, which gross outliers cannot move."""
        vector = self.space.vector(point)[None]

        def median(chunk: Residual) -> Floats:
            is_measured = np.concatenate([chunk.measured(part) for part in chunk.segments])
            errors = chunk.errors(vector)[0].T[is_measured]
            present = np.abs(errors[~np.isnan(errors)])
            return np.array([np.median(present) if len(present) else math.inf], float)

        return float(np.median(self.in_chunks("median", vector, median)))

    def in_chunks(
        self, label: object, vectors: Floats, compute: Callable[[Residual], Floats]
    ) -> list[Floats]:
        """The result for each chunk of the segments, from the checkpoint if that has it.

        `label` must tell `compute` from any other function that is given the same vectors.
        """
        results, checkpoint = [], self.checkpoint
        for chunk in self._chunks(len(vectors)):
            if checkpoint is None:
                results.append(compute(chunk))
                continue
            key = checkpoint.key(label, chunk.key, vectors, self.loss)
            if (result := checkpoint.load(key)) is None:
                checkpoint.save(key, result := compute(chunk))
            results.append(result)
        return results

    def _chunks(self, candidates: int) -> Iterator[Residual]:
        segments, first, seconds = self.residual.segments, 0, 0.0
        for end, segment in enumerate(segments, 1):
            seconds += candidates * self.residual.cost([segment])
            if seconds > _CHUNK_SECONDS or end == len(segments):
                yield self.residual.on(segments[first:end])
                first, seconds = end, 0.0

    def _totals(self, points: Floats) -> Floats:
        """(chunks, points)."""
        vectors, loss = self.space.vectors(points), self.loss

        def totals(chunk: Residual) -> Floats:
            return np.array([loss.combine(row) for row in chunk.losses(vectors, loss).tolist()])

        return np.array(self.in_chunks("loss", vectors, totals))

    def _as_values(self, points: Floats, totals: Floats) -> Floats:
        total = np.array([self.loss.combine(list(column)) for column in totals.T])
        values: Floats = self.loss.value(total, self._samples) * self.prior.penalty(points)
        return values

    @cached_property
    def _samples(self) -> int:
        residual = self.residual
        return max(1, sum(int(residual.measured(part).sum()) for part in residual.segments))
