"""Minimises a quadratic fitted through a Latin hypercube of evaluations, for a rough loss.

The trend of such a loss is smooth though its derivatives are not. A bootstrap over the blocks of
the runs gives the intervals.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.playback.segments import Segment
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.results import Uncertainty

MAX_DIMENSIONS = 6
# In unit coordinates. The design reaches as far along each axis as raises the loss by this share.
_RADII, _RISE = np.array([0.004, 0.012, 0.035, 0.09, 0.2]), 0.05
_POINTS_PER_COEFFICIENT = 2.5
_RESAMPLES, _MIN_BLOCKS, _CANDIDATES = 400, 8, 4000
# Past this share of resamples at the design's edge, the runs do not say where the best value lies.
_AT_EDGE = 0.25


def design_size(dimensions: int) -> int:
    return round(_POINTS_PER_COEFFICIENT * (dimensions + 1) * (dimensions + 2) / 2)


def minimize_surface(
    objective: Objective, sample: Sequence[Segment], point: Floats, free: list[int], seed: int
) -> tuple[Floats, Uncertainty | None]:
    """`sample` is a cheap part of the runs, on which the design's radii are found."""
    space, count = objective.space, design_size(len(free))
    if not objective.budget.allows(2 * len(_RADII) * len(free) + count + 3):
        return point, None
    objective.report(Progress("polish", 0.0))
    center, radii = space.to_unit(point)[free], _radii(objective.on(sample), point, free)
    low, high = np.maximum(center - radii, 0), np.minimum(center + radii, 1)
    random = np.random.default_rng(seed % 2**32)

    def as_points(places: Floats) -> Floats:
        return space.moved(point, free, low + (places + 1) / 2 * (high - low))

    design = random.permuted(np.tile(np.linspace(-1, 1, count), (len(free), 1)), axis=1).T
    objective.report(Progress("polish", 0.3))
    totals = _totals_by_block(objective, as_points(design))
    is_finite = np.isfinite(totals).all(axis=1)
    if is_finite.sum() < 0.8 * count:
        return point, None
    quadratics = np.linalg.lstsq(_monomials(design[is_finite]), totals[is_finite], rcond=None)[0]

    places, blocks = random.uniform(-1, 1, (_CANDIDATES, len(free))), totals.shape[1]
    weights = random.multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES).T
    minima = places[(_monomials(places) @ (quadratics @ weights)).argmin(axis=0)]
    best = as_points(minima.mean(axis=0))
    # Where the loss is not rough, as on clean data, the search's own point may be the better.
    new, old = objective.values(np.array([best, point]))
    new = objective.with_feasible_best(best[None], np.array([new]), np.inf)[0]
    best = best if new < (1 + _RISE / 2) * old else point
    if blocks < _MIN_BLOCKS:
        return best, None

    resampled = as_points(minima)[:, free]
    half_width = np.quantile(np.abs(resampled - best[free]), 0.95, axis=0)
    is_at_edge = ((minima < -0.9) & (low > 0)) | ((minima > 0.9) & (high < 1))
    half_width = np.where(is_at_edge.mean(axis=0) > _AT_EDGE, space.width[free], half_width)
    return best, Uncertainty(free, half_width, np.atleast_2d(np.cov(resampled.T)), [])


def _radii(objective: Objective, point: Floats, free: list[int]) -> Floats:
    steps = np.einsum("s,r,dk->dsrk", [-1, 1], _RADII, np.eye(len(free))).reshape(-1, len(free))
    units = np.clip(objective.space.to_unit(point)[free] + steps, 0, 1)
    values = objective.values(np.vstack([point, objective.space.moved(point, free, units)]))
    around = values[1:].reshape(len(free), 2, -1).mean(axis=1)
    # The search's point is partly lucky, so its neighbours stand for the loss there.
    has_risen = around > (1 + _RISE) * max(values[0], around[:, 0].min())
    has_risen[:, -1] = True
    radii: Floats = _RADII[has_risen.argmax(axis=1)]
    return radii


def _totals_by_block(objective: Objective, points: Floats) -> Floats:
    """(points, blocks) totals of the loss, for the blocks that the segments start in."""
    by_segment = objective.segment_totals(points) * objective.prior.penalty(points)[:, None] ** 2
    blocks, segments = objective.residual.blocks, objective.residual.segments
    labels = np.array([blocks.of_rows(part.run, part.rows[:1])[0] for part in segments])
    return np.column_stack([by_segment[:, labels == x].sum(axis=1) for x in np.unique(labels)])


def _monomials(places: Floats) -> Floats:
    columns = [np.ones(len(places)), *places.T]
    return np.column_stack([a * b for a, b in itertools.combinations_with_replacement(columns, 2)])
