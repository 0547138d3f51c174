"""95% intervals by a jackknife over blocks and over runs, and what the data cannot separate.

Each leave-out refit is one Gauss-Newton step from the Jacobian already taken, so it needs no
replay. Directions are orthonormal rows, with every column of the Jacobian scaled to length 1.
"""

import math
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.progress import Progress
from gapmeter.playback.losses import Loss
from gapmeter.playback.replayer import Replayer
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import FiniteDifferences, NormalEquations
from gapmeter.sysid.optimizers.least_squares import Iterate
from gapmeter.sysid.results import Uncertainty
from gapmeter.sysid.windows import affordable_sample

# In CPU seconds: a Jacobian that is cheap enough for central differences, a sample that shows how
# noisy a slower one is, and what measuring the weak directions again may take.
_CENTRAL_SECONDS, _SAMPLE_SECONDS, _REMEASURE_SECONDS = 5.0, 1.0, 60.0
# An eigenvalue this small is lost in the error of the finite differences.
_FLAT_CENTRAL, _FLAT_FORWARD = 1e-5, 1e-4
# An eigenvalue under the first is often only the Jacobian's noise, and under the second it can be.
_WEAK, _MAYBE_WEAK = 0.02, 0.2
# The Jacobian is noisy along a direction if a replay along it misses this share of its power.
_NOISY = 0.25
# An eigenvalue that falls this many times over was mostly noise, and may still hold some.
_COLLAPSE = 2.0
_MAX_PASSES = 4
# A dimension takes part in some directions if they hold this share of it.
_SHARE = 0.01
_MIN_BLOCKS = 4


def jackknife_uncertainty(
    replayer: Replayer, solution: Iterate, free: list[int], samples: float = math.inf
) -> Uncertainty | None:
    """None if the budget allows no Jacobian, or there are too few blocks to learn a spread from.

    No interval is narrower than that many independent errors would make it.
    """
    objective, point, equations = solution.objective, solution.point, solution.equations
    if objective.loss.kind == "delta":  # One row decides Δ, which gives no spread to learn from.
        objective, equations = replace(objective, loss=Loss()), None
    differences, budget = FiniteDifferences(objective, free), objective.budget
    central = differences.seconds < _CENTRAL_SECONDS
    with budget.optional():
        objective.report(Progress("intervals", 0.0))
        if equations is None and budget.allows((1 + central) * differences.evaluations):
            equations = differences.normal_equations(point, central)
        if equations is None:
            return None
        limit = _MAYBE_WEAK
        if not central:
            sample = objective.on(affordable_sample(replayer, objective, free, _SAMPLE_SECONDS))
            limit = _MAYBE_WEAK if _is_noisy(sample, point, free, equations) else _WEAK
        equations, unchecked = _remeasure_below(limit, objective, point, free, equations, central)
    return _intervals(objective, point, equations, free, unchecked, samples)


def _intervals(
    objective: Objective,
    point: Floats,
    equations: NormalEquations,
    free: list[int],
    unchecked: Floats,
    samples: float,
) -> Uncertainty | None:
    """`unchecked` holds the weak directions that were not measured again, and so may be flat."""
    from scipy.special import stdtrit

    used, residual = equations.hessian.any(axis=(1, 2)), objective.residual
    if used.sum() < _MIN_BLOCKS:
        return None
    prior, squares = objective.prior.near(point, free), float(equations.squares.sum())
    total = equations.hessian.sum(axis=0) + squares * prior.hessian
    scale = np.sqrt(np.maximum(total.diagonal(), 1e-300))
    outer, flat = np.outer(scale, scale), _flat(equations)
    total, hessian = total / outer, equations.hessian[used] / outer
    covariance, gradient = _inverse(total, flat), equations.gradient[used] / scale
    # Centred, as a value on a bound or an early stop leaves some gradient in the whole.
    gradient = gradient - hessian @ (covariance @ gradient.sum(axis=0))

    def jackknife(labels: Ints) -> Floats:
        groups = [labels == label for label in np.unique(labels)]
        if len(groups) < 2:
            return np.zeros(outer.shape)
        shifts = [
            _inverse(total - hessian[left_out].sum(axis=0), flat) @ gradient[left_out].sum(axis=0)
            for left_out in groups
        ]
        centred = shifts - np.mean(shifts, axis=0)
        scatter: Floats = (1 - 1 / len(groups)) * centred.T @ centred
        return scatter

    # Blocks see slow errors within a run, and runs see what changes from one to the next.
    spreads = np.array([jackknife(np.arange(used.sum())), jackknife(residual.blocks.runs[used])])
    # What a prior determines is only as sure as that prior, though no block would move it.
    spreads += squares**2 * (covariance @ (prior.scatter / outer) @ covariance)
    spreads = np.array([*spreads, squares / samples * covariance])
    units = stdtrit(used.sum() - 1, 0.975) * objective.space.width[free] / scale
    spreads *= np.outer(units, units)
    half_width = np.sqrt(spreads.diagonal(axis1=1, axis2=2).max(axis=0))
    half_width[(unchecked**2).sum(axis=0) > _SHARE] = np.nan
    # A default prior picks one point along a flat direction, but does not make it known.
    stated = replace(objective, joints=0).prior.near(point, free).hessian
    known = equations.hessian.sum(axis=0) + squares * stated
    norms = np.sqrt(np.maximum(known.diagonal(), 1e-300))
    groups = _flat_groups(known / np.outer(norms, norms), flat)
    inseparable = [[free[place] for place in group] for group in groups]
    return Uncertainty(free, half_width, covariance, inseparable, spreads, int(used.sum()) - 1)


def _remeasure_below(
    limit: float,
    objective: Objective,
    point: Floats,
    free: list[int],
    equations: NormalEquations,
    central: bool,
) -> tuple[NormalEquations, Floats]:
    """Better equations, and the weak directions that the budget left unchecked.

    The derivative along a weak direction is a small difference of large ones. Dry friction adds
    noise to each of those, which makes a flat direction look determined. A replay along the
    direction itself has no such cancellation. Each pass takes a whole new Jacobian, so the first
    can use the optimiser's last one to find those directions.
    """
    differences = FiniteDifferences(objective, free)
    cost = (1 + central) * differences.evaluations
    passes = min(max(int(_REMEASURE_SECONDS / differences.seconds), 1), _MAX_PASSES)
    for number in range(1, passes + 1):
        weak = _directions(equations, -np.inf, limit)
        is_wanted = len(weak) or central != equations.is_central
        if not (is_wanted and objective.budget.allows(cost + 2 * len(weak))):
            return equations, _directions(equations, -np.inf, _WEAK)
        objective.report(Progress("intervals", number / (number + 1)))
        before, scale = _spectrum(equations)[0], _column_norms(equations)
        along, shares = weak / scale, weak * scale
        both = differences.normal_equations(point, central, along)
        size = len(free)
        plain = replace(
            both, hessian=both.hessian[:, :size, :size], gradient=both.gradient[:, :size]
        )
        powers = np.vecdot(along @ plain.hessian.sum(axis=0), along)
        if central != equations.is_central and (powers > _COLLAPSE * limit).any():
            equations = plain  # It has a jump that the optimiser's missed, which would spread.
            continue
        # J + (D − J·alongᵀ)·shares, as a mix of the columns of [J D].
        mix = np.vstack([np.eye(len(scale)) - along.T @ shares, shares])
        equations = replace(both, hessian=mix.T @ both.hessian @ mix, gradient=both.gradient @ mix)
        # Only if an eigenvalue is still falling could another pass show it to be flat.
        pairs = zip(before, _spectrum(equations)[0], strict=False)
        if not any(_flat(equations) < now < then / _COLLAPSE for then, now in pairs):
            break
    return equations, np.empty((0, len(free)))


def _is_noisy(
    sample: Objective, point: Floats, free: list[int], equations: NormalEquations
) -> bool:
    """Whether the directions that may be weak need measuring again, judged on a cheap sample."""
    directions = _directions(equations, _WEAK, _MAYBE_WEAK)
    differences, along = FiniteDifferences(sample, free), directions / _column_norms(equations)
    cost = (1 + equations.is_central) * differences.evaluations + 2 * len(along)
    if not (len(along) and sample.budget.allows(cost)):
        return False
    products = differences.normal_equations(point, equations.is_central, along).hessian.sum(axis=0)
    expected, missed = (
        np.einsum("ij,jk,ik->i", mix, products, mix)
        for mix in (np.hstack([along, -share * np.eye(len(along))]) for share in (0, 1))
    )
    return bool((missed > _NOISY * expected).any())


def _flat(equations: NormalEquations) -> float:
    return _FLAT_CENTRAL if equations.is_central else _FLAT_FORWARD


def _directions(equations: NormalEquations, low: float, high: float) -> Floats:
    """Those whose eigenvalues lie in that range."""
    values, directions = _spectrum(equations)
    chosen: Floats = directions[(low <= values) & (values < high)]
    return chosen


def _spectrum(equations: NormalEquations) -> tuple[Floats, Floats]:
    """The eigenvalues, least first, and their directions. Columns of zeros are left out."""
    hessian, scale = equations.hessian.sum(axis=0), _column_norms(equations)
    felt = np.flatnonzero(hessian.diagonal() > 0)
    values, vectors = np.linalg.eigh((hessian / np.outer(scale, scale))[np.ix_(felt, felt)])
    directions = np.zeros((len(values), len(scale)))
    directions[:, felt] = vectors.T
    return values, directions


def _column_norms(equations: NormalEquations) -> Floats:
    squares = equations.hessian.sum(axis=0).diagonal()
    norms: Floats = np.sqrt(np.where(squares > 0, squares, 1))
    return norms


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
    involved = np.flatnonzero(projector.diagonal() > _SHARE**2)
    linked = np.abs(projector[np.ix_(involved, involved)]) > _SHARE / 10
    count, labels = connected_components(linked, directed=False) if len(involved) else (0, None)
    return [involved[labels == label].tolist() for label in range(count)]
