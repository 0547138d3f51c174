"""95% intervals by a jackknife over blocks and over runs, and what the data cannot separate.

Each leave-out refit is one Gauss-Newton step from the slopes already taken, so it needs no replay.
"""

from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.polish import prior_precision
from gapmeter.sysid.response import Slopes

# With every slope scaled to length 1, a direction this flat is lost in the error of the finite
# differences. Central ones are the finer.
_FLAT_CENTRAL, _FLAT_FORWARD = 1e-5, 1e-4
# A dimension is caught in the flat directions if they hold this share of it.
_SHARE = 0.01
_MIN_BLOCKS = 4


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """For the dimensions in `free`, in that order.

    Attributes:
        half_width: Of the 95% interval, in each dimension's own unit. NaN if unknown.
        inseparable: Groups of dimensions that trade off with no change in the replay.
    """

    free: list[int]
    half_width: Floats
    correlation: Floats
    inseparable: list[list[int]]


def estimate_uncertainty(
    objective: Objective, slopes: Slopes, free: list[int], unchecked: Floats
) -> Uncertainty | None:
    """None if there are too few blocks to learn a spread from.

    `unchecked` holds the weak directions that were not measured again, and so may be flat.
    """
    from scipy.special import stdtrit

    used = slopes.curvature.any(axis=(1, 2))
    if used.sum() < _MIN_BLOCKS:
        return None
    prior = np.diag(prior_precision(objective, slopes, free))
    total = slopes.curvature.sum(axis=0) + prior
    scale = np.sqrt(np.maximum(total.diagonal(), 1e-300))
    outer = np.outer(scale, scale)
    flat = flat_curvature(slopes)
    jackknife = _Jackknife(
        total / outer, slopes.curvature[used] / outer, slopes.gradient[used] / scale, flat
    )
    # Blocks see slow errors within a run, and runs see what changes from one to the next.
    variance = np.maximum(
        jackknife.variance(np.arange(used.sum())),
        jackknife.variance(objective.bench.blocks.runs[used]),
    )
    covariance = _inverse(total / outer, flat)
    # What a prior settles is only as sure as that prior, though no block would move it.
    noise = float(slopes.squares.sum()) / objective.evidence
    variance += noise * (covariance @ (prior / outer) @ covariance).diagonal()
    spread = stdtrit(used.sum() - 1, 0.975) * np.sqrt(variance) / scale
    spread[(unchecked**2).sum(axis=0) > _SHARE] = np.nan
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    groups = _flat_groups(total / outer, flat)
    return Uncertainty(
        free,
        spread * objective.space.width[free],
        covariance / np.outer(deviation, deviation),
        [[free[place] for place in group] for group in groups],
    )


def flat_curvature(slopes: Slopes) -> float:
    return _FLAT_CENTRAL if slopes.is_central else _FLAT_FORWARD


class _Jackknife:
    def __init__(self, total: Floats, curvature: Floats, gradient: Floats, flat: float) -> None:
        self._total, self._curvature, self._flat = total, curvature, flat
        # Centred, as a value on a bound or a loose stop leaves some slope in the whole.
        step = _inverse(total, flat) @ gradient.sum(axis=0)
        self._gradient = gradient - curvature @ step

    def variance(self, labels: Ints) -> Floats:
        """Of the estimate, from leaving out the blocks of one label at a time."""
        groups = [labels == label for label in np.unique(labels)]
        if len(groups) < 2:
            return np.zeros(len(self._total))
        shifts = np.array([self._shift(group) for group in groups])
        variance: Floats = (len(groups) - 1) * shifts.var(axis=0)
        return variance

    def _shift(self, left_out: Flags) -> Floats:
        rest = self._total - self._curvature[left_out].sum(axis=0)
        shift: Floats = _inverse(rest, self._flat) @ self._gradient[left_out].sum(axis=0)
        return shift


def _inverse(matrix: Floats, flat: float) -> Floats:
    """Within the directions that are not flat."""
    values, vectors = np.linalg.eigh(matrix)
    kept = vectors[:, values > flat]
    inverse: Floats = kept / values[values > flat] @ kept.T
    return inverse


def _flat_groups(matrix: Floats, flat: float) -> list[list[int]]:
    from scipy.sparse.csgraph import connected_components

    values, vectors = np.linalg.eigh(matrix)
    projector = vectors[:, values <= flat] @ vectors[:, values <= flat].T
    caught = np.flatnonzero(projector.diagonal() > _SHARE**2)
    linked = np.abs(projector[np.ix_(caught, caught)]) > _SHARE / 10
    count, labels = connected_components(linked, directed=False) if len(caught) else (0, None)
    return [caught[labels == label].tolist() for label in range(count)]
