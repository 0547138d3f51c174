"""The Jacobian of a residual by finite differences, and the parameters that it does not feel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.residuals.residual import Residual

# Rows are evenly thinned once the errors of a chunk would pass this many numbers.
MAX_VALUES = 20_000_000
# The errors respond little along a weak direction, so a step along one is this many times as long.
_LONG_STEP = 5
# A block is near a tipping point if it is this many times as sensitive as the typical one.
_WILD = 5.0


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """JᵀWJ, JᵀWr and rᵀWr for each block of the runs, along the first axis.

    r holds the errors, W the loss's weights, and J the derivatives of r per whole range of each
    dimension. J itself would be too large to keep.
    """

    hessian: Floats
    gradient: Floats
    squares: Floats
    is_central: bool
    can_tip: bool = True

    def tamed(self) -> Self:
        """With less weight on blocks near a tipping point. Their huge slopes would bar any step."""
        by_column = self.hessian.diagonal(axis1=1, axis2=2)
        sensitivity = (by_column / (by_column.sum(axis=0) + 1e-300)).sum(axis=1)
        limit = _WILD * np.median(sensitivity[sensitivity > 0].tolist() or [1])
        if not self.can_tip or sensitivity.max() <= limit:
            return self
        weights = limit / np.maximum(sensitivity, limit)[:, None]
        return replace(
            self, hessian=weights[..., None] * self.hessian, gradient=weights * self.gradient
        )


class Probe(NamedTuple):
    """A further column of a Jacobian: the change under these values by index, over `length`."""

    values: dict[int, float]
    length: float


# The column for the change in the errors if the time step went to zero.
NO_STEP = Probe({}, 0.5)


def insensitive_dimensions(
    objective: Objective, point: Floats, dimensions: Sequence[int]
) -> list[int] | None:
    """Those that change no error when set near either end of their range.

    A fit of them would "converge" at once. None if the budget cannot pay for finding out.
    """
    left, resolution = list(dimensions), objective.residual.resolution
    for unit in (0.8, 0.1):
        if not left:
            break
        differences = FiniteDifferences(objective, left)
        if not objective.budget.allows(differences.evaluations):
            return None
        moved = objective.space.from_unit(np.full(len(point), unit))
        changes = differences.largest_changes(point, moved)
        left = [index for index, change in zip(left, changes, strict=True) if change < resolution]
    return left


class FiniteDifferences:
    """Dimensions that affect different signals are moved in the same evaluation.

    Attributes:
        evaluations: What one forward Jacobian takes. `seconds` is the same in CPU time.
    """

    def __init__(
        self, objective: Objective, dimensions: Sequence[int], probes: Sequence[Probe] = ()
    ) -> None:
        self._objective, self._dimensions, self._probes = objective, list(dimensions), probes
        indices = [objective.space.dimensions[place].indices for place in dimensions]
        indices += [tuple(probe.values) for probe in probes]
        self._sparsity = objective.residual.sparsity(indices)
        self._group_of = _greedy_groups(self._sparsity)
        self._groups = len(set(self._group_of))
        self.evaluations = 1 + self._groups

    @property
    def seconds(self) -> float:
        return self.evaluations * self._objective.residual.cost()

    def largest_changes(self, point: Floats, moved: Floats) -> Floats:
        """The most that moving each dimension to `moved` changes any error."""
        vectors = self._vectors(point, [moved])

        def changes(chunk: Residual) -> Floats:
            errors = chunk.errors(vectors, self._stride(vectors, chunk))
            by_signal = np.nan_to_num(np.abs(errors[1:] - errors[0]).max(axis=2), nan=math.inf)
            largest: Floats = np.where(self._sparsity, by_signal[self._group_of], 0).max(axis=1)
            return largest

        largest: Floats = np.max(self._objective.in_chunks("change", vectors, changes), axis=0)
        return largest

    def normal_equations(
        self, point: Floats, central: bool = False, along: Floats | None = None
    ) -> NormalEquations:
        """Each row of `along`, a move in shares of the ranges, adds a column after the others."""
        objective, space = self._objective, self._objective.space
        unit = space.to_unit(point)
        step = objective.difference_step * np.array([item.difference for item in space.dimensions])
        step = np.where(unit < 0.9, step, -step)
        ends = [space.from_unit(unit + step), *([space.from_unit(unit - step)] if central else [])]
        lengths = ((ends[0] - (ends[1] if central else point)) / space.width)[self._dimensions]
        vectors = self._vectors(point, ends)
        for group, probe in zip(self._group_of[len(lengths) :], self._probes, strict=True):
            vectors[1 + group, list(probe.values)] = list(probe.values.values())
        lengths = np.append(lengths, [probe.length for probe in self._probes])
        if along is not None:
            pairs, more = self._steps_along(point, along, np.abs(lengths) / len(ends))
            objective.budget.evaluations += len(pairs)
            vectors, lengths = np.vstack([vectors, space.vectors(pairs)]), np.append(lengths, more)
        label, size = ("jacobian", lengths.tolist()), len(lengths) + 1
        chunks = objective.in_chunks(label, vectors, partial(self._products, vectors, lengths))
        products = np.zeros((objective.residual.blocks.count, size, size))
        for row in np.concatenate(chunks):
            products[int(row[0])] += row[1:].reshape(size, size)
        hessian, gradient, squares = (
            products[:, :-1, :-1],
            products[:, :-1, -1],
            products[:, -1, -1],
        )
        return NormalEquations(hessian, gradient, squares, central, objective.residual.can_tip)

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
        """The point itself, and then for each end the point with one group moved to it."""
        points, own = np.tile(point, (1 + len(ends) * self._groups, 1)), self._dimensions
        for number, end in enumerate(ends):
            points[1 + number * self._groups + self._group_of[: len(own)], own] = end[own]
        self._objective.budget.evaluations += len(points)
        return self._objective.space.vectors(points)

    def _stride(self, vectors: Floats, chunk: Residual) -> int:
        rows = sum(len(segment.rows) for segment in chunk.segments)
        return math.ceil(len(vectors) * len(self._sparsity[0]) * rows / MAX_VALUES)

    def _products(self, vectors: Floats, lengths: Floats, chunk: Residual) -> Floats:
        """A row for each block in the chunk: its number, then [J r]ᵀW[J r] flattened."""
        stride, of_rows = self._stride(vectors, chunk), self._objective.residual.blocks.of_rows
        errors = chunk.errors(vectors, stride)
        if NO_STEP in self._probes:
            row = 1 + self._group_of[len(self._dimensions) + self._probes.index(NO_STEP)]
            errors[row] = chunk.refined().errors(vectors[:1], stride)[0]
        blocks = np.concatenate([of_rows(part.run, part.rows[::stride]) for part in chunk.segments])
        base, size, loss = np.nan_to_num(errors[0]), len(lengths), self._objective.loss
        roots = None if loss.kind == "rmse" else np.sqrt(loss.weights(base.astype(float)))

        # Column c of J is the difference between the errors of candidates upper[c] and lower[c].
        directions = size - len(self._group_of)
        singles = len(errors) - 2 * directions
        upper = 1 + self._group_of
        lower = upper + self._groups if singles > self.evaluations else 0 * upper
        upper = np.append(upper, singles + np.arange(directions))
        lower = np.append(lower, singles + directions + np.arange(directions))

        present, slots = np.unique(blocks, return_inverse=True)
        products = np.zeros((len(present), size + 1, size + 1))
        edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1), len(blocks)]
        patterns, pattern_of = np.unique(self._sparsity, axis=1, return_inverse=True)
        for number, pattern in enumerate(patterns.T):
            felt = np.flatnonzero(np.append(pattern, np.ones(directions)))
            signals, steps = np.flatnonzero(pattern_of == number), np.append(lengths[felt], 1)
            places, areas = np.ix_([*felt, size], [*felt, size]), np.outer(steps, steps)
            ends = upper[felt, None], lower[felt, None] if lower.any() else 0
            for rows in map(slice, edges, edges[1:]):
                columns = np.empty((len(felt) + 1, len(signals), rows.stop - rows.start))
                above, below = (errors[end, signals, rows] for end in ends)
                np.subtract(above, below, out=columns[:-1])
                columns[-1] = base[signals, rows]
                if roots is not None:
                    columns *= roots[signals, rows]
                products[slots[rows.start]][places] += _gram(columns) / areas
        return np.column_stack([present, products.reshape(len(present), -1)])


def _greedy_groups(sparsity: Flags) -> Ints:
    """A group for each row, such that no two rows of a group share a column."""
    group_of, taken = [], list[Flags]()
    for row in sparsity:
        vacant = (number for number, used in enumerate(taken) if not (used & row).any())
        group_of.append(next(vacant, len(taken)))
        if group_of[-1] == len(taken):
            taken.append(np.zeros_like(row))
        taken[group_of[-1]] |= row
    return np.array(group_of, int)


def _gram(columns: Floats) -> Floats:
    """A diverged candidate's part counts as zero."""
    flat = columns.reshape(len(columns), -1)
    gram: Floats = flat @ flat.T
    if np.isnan(gram).any():
        flat = np.nan_to_num(flat)
        gram = flat @ flat.T
    return gram
