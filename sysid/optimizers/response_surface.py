"""Minimises a quadratic fitted through a ball of evaluations, for a rough loss.

The trend of such a loss is smooth though its derivatives are not. A bootstrap over the blocks of
the runs gives the intervals.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.progress import Progress
from gapmeter.playback.segments import Segment
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.results import Uncertainty

MAX_DIMENSIONS = 6
# In unit coordinates. The design reaches as far along each axis as raises the loss by this share.
_RADII, _RISE = np.array([0.004, 0.012, 0.035, 0.09, 0.2]), 0.05
_POINTS_PER_COEFFICIENT = 2.5
_RESAMPLES, _MIN_BLOCKS, _CANDIDATES, _DESCENT_STEPS = 400, 8, 4000, 200
# Past this share of resamples at the design's edge, the runs do not say where the best value lies.
_AT_EDGE = 0.25
# How often the design may move, and by what factor it then widens along such an axis.
_MOVES, _GROWTH = 3, 2.0


def design_size(dimensions: int) -> int:
    return round(_POINTS_PER_COEFFICIENT * (dimensions + 1) * (dimensions + 2) / 2)


def minimize_surface(
    objective: Objective, sample: Sequence[Segment], point: Floats, free: list[int], seed: int
) -> tuple[Floats, Uncertainty | None]:
    """`sample` is a cheap part of the runs, on which the design's first radii are found."""
    space, count, budget = objective.space, design_size(len(free)), objective.budget
    if not budget.allows(2 * len(_RADII) * len(free) + count + 3):
        return point, None
    objective.report(Progress("polish", 0.0))
    center, radii = point, _radii(objective.on(sample), point, free)
    random, segments = np.random.default_rng(seed % 2**32), objective.residual.segments

    # The search saw few runs, so the design first moves downhill, on a part of them each time.
    stride = min(_MOVES, max(len(segments) // _MIN_BLOCKS, 1))
    for move in range(_MOVES):
        if not budget.allows(2 * count + 3):
            break
        objective.report(Progress("polish", (move + 1) / (2 * _MOVES + 1)))
        part = objective.on(segments[move % stride :: stride])
        if (surface := _surface(part, center, free, radii, random)) is None:
            break
        center = surface.best
        if not surface.is_open.any():
            break
        radii = np.minimum(np.where(surface.is_open, _GROWTH * radii, radii), _RADII[-1])

    if (surface := _surface(objective, center, free, radii, random)) is None:
        return point, None
    # Where the loss is not rough, as on clean data, the search's own point may be the better.
    new, old = objective.values(np.array([surface.best, point]))
    new = objective.with_feasible_best(surface.best[None], np.array([new]), np.inf)[0]
    best = surface.best if new < (1 + _RISE / 2) * old else point
    if surface.blocks < _MIN_BLOCKS:
        return best, None

    resampled = surface.minima[:, free]
    half_width = np.quantile(np.abs(resampled - best[free]), 0.95, axis=0)
    # Resamples that all end at a bound do not spread, yet nothing finer than the design was tried.
    steps = space.to_unit(best)[free] + np.outer([-2, 2], radii) / (count - 1)
    half_width = np.maximum(
        half_width, np.abs(space.moved(best, free, steps) - best).max(axis=0)[free]
    )
    half_width = np.where(surface.is_open, space.width[free], half_width)
    return best, Uncertainty(free, half_width, np.atleast_2d(np.cov(resampled.T)), [])


class _Surface(NamedTuple):
    """`minima` has a point for each resample of the `blocks`, and `best` is their mean.

    `is_open` marks the axes along which they press against the design's edge.
    """

    best: Floats
    minima: Floats
    is_open: Flags
    blocks: int


def _surface(
    objective: Objective, point: Floats, free: list[int], radii: Floats, random: np.random.Generator
) -> _Surface | None:
    """None if too much of the design diverges."""
    space, count = objective.space, design_size(len(free))
    center = space.to_unit(point)[free]
    bounds = np.array([-center, 1 - center]) / radii

    def as_points(places: Floats) -> Floats:
        return space.moved(point, free, center + places * radii)

    hypercube = random.permuted(np.tile(np.linspace(-1, 1, count), (len(free), 1)), axis=1).T
    design = _in_ball(hypercube, bounds)
    totals = _totals_by_block(objective, as_points(design))
    is_finite = np.isfinite(totals).all(axis=1)
    if is_finite.sum() < 0.8 * count:
        return None
    quadratics = np.linalg.lstsq(_monomials(design[is_finite]), totals[is_finite], rcond=None)[0]
    places = _in_ball(random.uniform(-1, 1, (_CANDIDATES, len(free))), bounds)
    blocks = totals.shape[1]
    weights = random.multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES).T
    minima = _minima(quadratics @ weights, places, bounds)
    # On the rim, the axes that lead there, unless the parameter's own range ends them.
    is_at_edge = (_lengths(minima) > 0.9) & (np.abs(minima) > 0.9 / np.sqrt(len(free)))
    is_open = (is_at_edge & (bounds[0] < minima) & (minima < bounds[1])).mean(axis=0) > _AT_EDGE
    return _Surface(as_points(minima.mean(axis=0)), as_points(minima), is_open, blocks)


def _in_ball(cube: Floats, bounds: Floats) -> Floats:
    """Points of the cube, drawn into the unit ball, as no quadratic holds out to the corners.

    `bounds` are the ends of the parameters' ranges, (2, axes).
    """
    ball = cube * np.abs(cube).max(axis=1, keepdims=True) / _lengths(cube)
    inside: Floats = ball * np.minimum(np.where(ball < 0, -bounds[0], bounds[1]), 1)
    return inside


def _minima(quadratics: Floats, places: Floats, bounds: Floats) -> Floats:
    """For each column of coefficients, its least point in the unit ball and within the bounds.

    A quadratic may curve down, so the best of `places` is the start of a projected descent.
    """
    minima: Floats = places[(_monomials(places) @ quadratics).argmin(axis=0)]
    size = places.shape[1] + 1
    forms = np.zeros((len(minima), size, size))
    forms[:, *np.triu_indices(size)] = quadratics.T
    gradients = (forms + forms.mT)[:, 1:]
    gradients /= _lengths(gradients.reshape(len(minima), -1))[..., None]
    for _ in range(_DESCENT_STEPS):
        slopes = gradients[..., 0] + np.vecdot(gradients[..., 1:], minima[:, None])
        minima = np.clip(minima - slopes, *bounds)
        minima /= np.maximum(_lengths(minima), 1)
    return minima


def _lengths(rows: Floats) -> Floats:
    """(rows, 1), and never zero."""
    lengths: Floats = np.maximum(np.sqrt(np.vecdot(rows, rows))[:, None], 1e-300)
    return lengths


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
