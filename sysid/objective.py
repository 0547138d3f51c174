"""The error that a fit minimises."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.playback.losses import Loss
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.timestep import choose_timestep
from gapmeter.sysid.checkpoint import digest
from gapmeter.sysid.space import Space
from gapmeter.sysid.workbench import Workbench

# Work is checkpointed in pieces of about this many seconds of one core.
_PIECE_SECONDS = 6.0
# For weighing priors: a joint's error is taken to be new evidence this often.
_INDEPENDENT_SECONDS = 0.5
# A generation that costs this many seconds is raced. After one part in so many of its segments, a
# candidate is hopeless if it is in the worse half, with this many times the leader's loss.
_RACE_SECONDS, _HEATS, _HOPELESS = 0.1, 3, 2.0


def needed_step(replayer: Replayer, vector: Floats, fitted_at: float | None) -> float:
    """Zero for a candidate that is too stiff for any step."""
    try:
        return choose_timestep(replayer, vector, fitted_at)[0]
    except InputError:
        return 0.0


@dataclass(frozen=True, eq=False)
class Objective:
    """A loss over some segments at one time step, raised by any priors that a point strains."""

    bench: Workbench
    space: Space
    segments: Sequence[Segment]
    timestep: float
    loss: Loss = field(default_factory=Loss)
    shortest_step: float = 0.0

    def values(self, points: Floats) -> Floats:
        """Infinite for a candidate that diverges."""
        self.bench.budget.evaluations += len(points)
        return self._as_values(points, self._totals(points))

    def raced_values(self, points: Floats) -> Floats:
        """Likewise, but where replays are dear, the hopeless stop after a third of the segments.

        They get a value above all the others', in the order in which they then stood.
        """
        steps = len(points) * sum(part.duration for part in self.segments) / self.timestep
        if len(self.segments) < 2 * _HEATS or self.bench.replayer.cost(steps) < _RACE_SECONDS:
            return self.values(points)
        heat = replace(self, segments=self.segments[::_HEATS])
        rest = replace(self, segments=[s for n, s in enumerate(self.segments) if n % _HEATS])
        self.bench.budget.evaluations += len(points)
        totals = heat._totals(points)
        early = heat._as_values(points, totals)
        goes_on = early <= max(_HOPELESS * early.min(), np.median(early))
        later = np.vstack([totals[:, goes_on], rest._totals(points[goes_on])])
        values = np.empty(len(points))
        values[goes_on] = self._as_values(points[goes_on], later)
        values[~goes_on] = values[goes_on].max() + early[~goes_on]
        return values

    def with_usable_best(self, points: Floats, values: Floats, to_beat: float) -> Floats:
        """Those values, but infinite for any would-be winner that is too stiff to be replayed.

        Friction or a torque limit can hold such a candidate together at this step.
        """
        values = values.copy()
        while values.min() < to_beat:
            best = values.argmin()
            step = needed_step(self.bench.replayer, self.space.vector(points[best]), self.timestep)
            if step > 0 and step >= self.shortest_step:
                break
            values[best] = math.inf
        return values

    def _totals(self, points: Floats) -> Floats:
        """(pieces, points)."""
        vectors, replayer = self.space.vectors(points), self.bench.replayer

        def totals(piece: Sequence[Segment]) -> Floats:
            return replayer.losses(vectors, piece, self.timestep, self.loss)

        return np.array(self.piecewise("loss", vectors, totals))

    def _as_values(self, points: Floats, totals: Floats) -> Floats:
        total = np.array([self.loss.combine(list(column)) for column in totals.T])
        values: Floats = self.loss.value(total, self._samples) * self.prior_penalty(points)
        return values

    def prior_penalty(self, points: Floats) -> Floats:
        """The factor by which the priors raise each point's loss."""
        mean, deviation = self.space.prior_mean, self.space.prior_std
        unavoidable = ((self.space.clip(mean) - mean) / deviation) ** 2
        strain = (((points - mean) / deviation) ** 2 - unavoidable).sum(axis=1)
        penalty: Floats = np.exp(np.minimum(strain / (2 * self.evidence), 100))
        return penalty

    def segment_totals(self, points: Floats) -> Floats:
        """(points, segments) of the loss, before any prior."""
        self.bench.budget.evaluations += len(points)
        vectors, replayer = self.space.vectors(points), self.bench.replayer

        def totals(piece: Sequence[Segment]) -> Floats:
            return replayer.lane_losses(vectors, piece, self.timestep, self.loss)

        return np.hstack(self.piecewise("totals", vectors, totals))

    def value(self, point: Floats) -> float:
        return float(self.values(point[None])[0])

    def piecewise(
        self, question: object, vectors: Floats, compute: Callable[[Sequence[Segment]], Floats]
    ) -> list[Floats]:
        """Answer a question piece by piece, through the journal."""
        pieces: list[list[Segment]] = [[]]
        seconds = 0.0
        for segment in self.segments:
            if seconds > _PIECE_SECONDS:
                pieces.append([])
                seconds = 0.0
            pieces[-1].append(segment)
            seconds += len(vectors) * self.bench.replayer.cost(segment.duration / self.timestep)
        asked = digest(self.bench.identity, question, vectors, self.timestep, self.loss)
        results = []
        for piece in pieces:
            starts = np.array(
                [np.r_[part.position, part.velocity, part.twist.ravel()] for part in piece]
            )
            key = digest(asked, [(part.run, part.start, part.rows) for part in piece], starts)
            results.append(self.bench.journal.result(key, lambda piece=piece: compute(piece)))  # type: ignore[misc]
        return results

    @cached_property
    def evidence(self) -> float:
        """Roughly how many independent errors the segments hold."""
        runs = self.bench.replayer.runs
        seconds = sum(part.duration * runs[part.run].scored.sum() for part in self.segments)
        return max(float(seconds) / _INDEPENDENT_SECONDS, 1.0)

    @cached_property
    def _samples(self) -> int:
        return max(1, sum(int(self.bench.is_measured(s).sum()) for s in self.segments))

    def typical_error(self, point: Floats) -> float:
        """The median absolute error, which gross outliers cannot move."""
        vector, bench = self.space.vector(point)[None], self.bench

        def median(piece: Sequence[Segment]) -> Floats:
            errors = bench.replayer.errors(vector, piece, self.timestep)[0].T
            errors = errors[np.concatenate([bench.is_measured(part) for part in piece])]
            present = np.abs(errors[~np.isnan(errors)])
            return np.array([np.median(present) if len(present) else math.inf], float)

        return float(np.median(self.piecewise("median", vector, median)))
