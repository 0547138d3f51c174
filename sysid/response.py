"""How the errors respond when each dimension is moved by itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.playback.segments import Segment
from gapmeter.sysid.objective import Objective

# Responses are kept at evenly thinned rows once a piece would pass this many numbers.
MAX_VALUES = 20_000_000
# In unit coordinates: about 1% of a value, which steps over the small kinks of dry friction.
_DIFFERENCE = 2e-3
# The moment at which a foot lands is a larger kink.
_DIFFERENCE_UNDER_CONTACT = 0.02
# A weak combination responds little, so a step along it is this many times as long.
_LONG_STEP = 5


@dataclass(frozen=True, eq=False)
class Slopes:
    """By block: JᵀWJ, JᵀWr and rᵀWr, for errors r, loss weights W, and slopes J per range."""

    curvature: Floats
    gradient: Floats
    squares: Floats
    is_central: bool


class Probe:
    """Limbs on a held base cannot feel each other, so one replay serves one change in each."""

    def __init__(self, objective: Objective, dimensions: Sequence[int]) -> None:
        self._objective, self._dimensions = objective, list(dimensions)
        replayer = objective.bench.replayer
        limbs, parameters = np.array(replayer.mechanism.limbs), replayer.layout.parameters
        limbs = np.append(limbs, [0] * (len(replayer.weights) - len(limbs)))  # A body feels all.
        reach, group_of, taken = [], [], list[Flags]()
        for index in dimensions:
            joints = [parameters[i].joint for i in objective.space.dimensions[index].indices]
            reach.append(np.isin(limbs, limbs[joints] if min(joints) >= 0 else limbs))
            vacant = (n for n, used in enumerate(taken) if not (used & reach[-1]).any())
            group_of.append(next(vacant, len(taken)))
            if group_of[-1] == len(taken):
                taken.append(np.zeros(len(limbs), bool))
            taken[group_of[-1]] |= reach[-1]
        self._reach, self._group_of = np.array(reach), np.array(group_of, int)
        self._groups = len(taken)
        self._difference = _DIFFERENCE_UNDER_CONTACT if replayer.mechanism.shapes else _DIFFERENCE
        self.cost = 1 + self._groups

    def largest_changes(self, point: Floats, moved: Floats) -> Floats:
        """The most that moving each dimension to `moved` changes any scored position."""
        vectors = self._vectors(point, [moved])

        def changes(piece: Sequence[Segment]) -> Floats:
            errors, _ = self._errors(vectors, piece)
            by_joint = np.nan_to_num(np.abs(errors[1:] - errors[0]).max(axis=2), nan=math.inf)
            largest: Floats = np.where(self._reach, by_joint[self._group_of], 0).max(axis=1)
            return largest

        largest: Floats = np.max(self._objective.piecewise("change", vectors, changes), axis=0)
        return largest

    def slopes(self, point: Floats, central: bool = False, along: Floats | None = None) -> Slopes:
        """Each row of `along`, a move in shares of the ranges, adds its slope after the others."""
        space = self._objective.space
        unit = space.to_unit(point)
        step = np.where(unit < 0.9, self._difference, -self._difference)
        ends = [space.from_unit(unit + step), *([space.from_unit(unit - step)] if central else [])]
        run = ((ends[0] - (ends[1] if central else point)) / space.width)[self._dimensions]
        vectors = self._vectors(point, ends)
        if along is not None:
            pairs, lengths = self._steps_along(point, along, np.abs(run) / len(ends))
            self._objective.bench.budget.evaluations += len(pairs)
            vectors, run = np.vstack([vectors, space.vectors(pairs)]), np.append(run, lengths)
        size, question = len(run), ("slopes", run.tolist())
        pieces = self._objective.piecewise(
            question, vectors, lambda piece: self._products(vectors, piece, run)
        )
        products = np.zeros((self._objective.bench.blocks.count, size + 1, size + 1))
        for row in np.concatenate(pieces):
            products[int(row[0])] += row[1:].reshape(size + 1, size + 1)
        return Slopes(products[:, :-1, :-1], products[:, :-1, -1], products[:, -1, -1], central)

    def _steps_along(self, point: Floats, along: Floats, usual: Floats) -> tuple[Floats, Floats]:
        """The upper ends and then the lower ends of a step along each row, and its length."""
        space = self._objective.space
        half = _LONG_STEP / (np.abs(along) / usual).max(axis=1)
        moves = np.zeros((len(along), len(point)))
        moves[:, self._dimensions] = half[:, None] * along * space.width[self._dimensions]
        # Clipping an end would turn the step, so near a bound the whole step moves inwards.
        middle = np.clip(point, space.low + np.abs(moves), space.high - np.abs(moves))
        return space.clip(np.vstack([middle + moves, middle - moves])), 2 * half

    def _vectors(self, point: Floats, ends: list[Floats]) -> Floats:
        points = np.tile(point, (1 + len(ends) * self._groups, 1))
        for number, end in enumerate(ends):
            points[1 + number * self._groups + self._group_of, self._dimensions] = end[
                self._dimensions
            ]
        self._objective.bench.budget.evaluations += len(points)
        return self._objective.space.vectors(points)

    def _errors(self, vectors: Floats, piece: Sequence[Segment]) -> tuple[Floats, Ints]:
        """(candidates, joints, rows), 0 if unmeasured and NaN if diverged; each row's block."""
        bench = self._objective.bench
        size = len(vectors) * len(bench.replayer.weights) * sum(len(s.rows) for s in piece)
        stride = math.ceil(size / MAX_VALUES)
        errors = bench.replayer.errors(vectors, piece, self._objective.timestep, stride)
        blocks = [bench.blocks.of_rows(part.run, part.rows[::stride]) for part in piece]
        return errors, np.concatenate(blocks)

    def _products(self, vectors: Floats, piece: Sequence[Segment], run: Floats) -> Floats:
        """A row for each block in the piece: its number, then [J r]ᵀW[J r] flattened."""
        errors, blocks = self._errors(vectors, piece)
        base, size, loss = np.nan_to_num(errors[0]), len(run), self._objective.loss
        roots = None if loss.kind == "rmse" else np.sqrt(loss.weights(base.astype(float)))
        combinations = size - len(self._dimensions)
        singles = len(errors) - 2 * combinations
        upper = 1 + self._group_of
        lower = upper + self._groups if singles > self.cost else 0 * upper
        upper = np.append(upper, singles + np.arange(combinations))
        lower = np.append(lower, singles + combinations + np.arange(combinations))
        present, slots = np.unique(blocks, return_inverse=True)
        products = np.zeros((len(present), size + 1, size + 1))
        edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1), len(blocks)]
        reaches, limbs = np.unique(self._reach, axis=1, return_inverse=True)
        for limb, reach in enumerate(reaches.T):
            felt, joints = np.flatnonzero(np.append(reach, np.ones(combinations))), limbs == limb
            places, own = np.ix_([*felt, size], [*felt, size]), errors[:, joints]
            lengths = np.append(run[felt], 1)
            for rows in map(slice, edges, edges[1:]):
                columns = np.empty((len(felt) + 1, *own[0, :, rows].shape))
                np.subtract(own[upper[felt], :, rows], own[lower[felt], :, rows], out=columns[:-1])
                columns[-1] = base[joints, rows]
                if roots is not None:
                    columns *= roots[joints, rows]
                products[slots[rows.start]][places] += _gram(columns) / np.outer(lengths, lengths)
        return np.column_stack([present, products.reshape(len(present), -1)])


def _gram(columns: Floats) -> Floats:
    """A diverged replay's part counts as zero."""
    flat = columns.reshape(len(columns), -1)
    if np.isnan(flat.sum()):
        flat = np.nan_to_num(flat)
    return flat @ flat.T
