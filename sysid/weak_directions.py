"""Measures again the combinations of dimensions to which the replay responds least.

A combination's slope is a small difference of large ones. Dry friction roughens each of those, and
what is left of their errors makes a flat combination look determined. A replay along the
combination itself has no such cancellation.

Directions are orthonormal rows, with every slope scaled to length 1.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.playback.segments import Segment
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.response import Probe, Slopes
from gapmeter.sysid.uncertainty import flat_curvature

# A curvature under the first is often the slopes' own roughness, and under the second it can be.
_WEAK, _DOUBTFUL = 0.02, 0.2
# Slopes are rough along a direction if a replay along it misses this share of their power.
_ROUGH = 0.25
# A curvature that falls this many times over was mostly roughness, and may still hold some.
_COLLAPSE = 2.0
_MAX_PASSES = 4


def check_weak_directions(
    objective: Objective,
    point: Floats,
    free: list[int],
    slopes: Slopes,
    sample: Sequence[Segment] | None,
    passes: int,
) -> tuple[Slopes, Floats]:
    """Better slopes, and the weak directions that the budget left unchecked.

    Where replays are dear, a `sample` of the runs decides whether the doubtful ones need it.
    """
    bench, probe = objective.bench, Probe(objective, free)
    cost, limit = (1 + slopes.is_central) * probe.cost, _DOUBTFUL
    if sample:
        doubtful = _directions(slopes, _WEAK, _DOUBTFUL)
        can_test = len(doubtful) and bench.budget.allows(cost + 2 * len(doubtful))
        small = Probe(replace(objective, segments=sample), free)
        if not (can_test and _is_rough(small, point, slopes, doubtful)):
            limit = _WEAK
    for number in range(1, min(passes, _MAX_PASSES) + 1):
        weak = _directions(slopes, -np.inf, limit)
        if not (len(weak) and bench.budget.allows(cost + 2 * len(weak))):
            return slopes, _directions(slopes, -np.inf, _WEAK)
        bench.report(Progress("intervals", number / (number + 1)))
        before, slopes = slopes, _remeasured(probe, point, slopes, weak)
        if not _is_still_falling(before, slopes):
            break
    return slopes, np.empty((0, len(free)))


def _directions(slopes: Slopes, least: float, most: float) -> Floats:
    values, directions = _spectrum(slopes)
    chosen: Floats = directions[(least <= values) & (values < most)]
    return chosen


def _is_rough(probe: Probe, point: Floats, slopes: Slopes, directions: Floats) -> bool:
    along = directions / _lengths(slopes)
    products = probe.slopes(point, slopes.is_central, along).curvature.sum(axis=0)
    expected, missed = (
        np.einsum("ij,jk,ik->i", mix, products, mix)
        for mix in (np.hstack([along, -share * np.eye(len(along))]) for share in (0, 1))
    )
    return bool((missed > _ROUGH * expected).any())


def _remeasured(probe: Probe, point: Floats, slopes: Slopes, weak: Floats) -> Slopes:
    """The slopes at `point`, with their part along each weak direction replayed directly."""
    scale = _lengths(slopes)
    along, shares = weak / scale, weak * scale
    both = probe.slopes(point, slopes.is_central, along)
    # J + (D − J·alongᵀ)·shares, as a mix of the columns of [J D].
    mix = np.vstack([np.eye(len(scale)) - along.T @ shares, shares])
    return replace(both, curvature=mix.T @ both.curvature @ mix, gradient=both.gradient @ mix)


def _is_still_falling(before: Slopes, after: Slopes) -> bool:
    """Whether one more pass could show another direction to be flat."""
    pairs = zip(_spectrum(before)[0], _spectrum(after)[0], strict=False)
    return any(flat_curvature(after) < now < then / _COLLAPSE for then, now in pairs)


def _spectrum(slopes: Slopes) -> tuple[Floats, Floats]:
    """The curvatures, least first, and their directions as rows. Slopes of zero are left out."""
    curvature, scale = slopes.curvature.sum(axis=0), _lengths(slopes)
    felt = np.flatnonzero(curvature.diagonal() > 0)
    values, vectors = np.linalg.eigh((curvature / np.outer(scale, scale))[np.ix_(felt, felt)])
    directions = np.zeros((len(values), len(scale)))
    directions[:, felt] = vectors.T
    return values, directions


def _lengths(slopes: Slopes) -> Floats:
    squares = slopes.curvature.sum(axis=0).diagonal()
    lengths: Floats = np.sqrt(np.where(squares > 0, squares, 1))
    return lengths
