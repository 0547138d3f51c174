"""DROPO's likelihood: of replayed ensembles, and in closed form where errors are linear.

The functions at the end find the variances and the epsilon under which the runs are likeliest.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.sysid.optimizers.cma import CMA

# The largest variances that are possible with some means.
Ceiling = Callable[[Floats], Floats]
_POPULATION, _GENERATIONS, _SEARCH_GROUPS = 10, 12, 24
# The search begins at a tenth of each usual size, in steps of about this factor.
_FIRST_SPREAD, _STEP = 0.1, 4.0
_MAX_STEPS, _GAIN, _MAX_CHANGE = 40, 0.01, 100.0
# A spread is kept if it raises the log likelihood by this much, as chance does one time in twelve.
_MIN_SPREAD_GAIN = 1.0


def log_likelihood(ensemble: Floats, recorded: Floats, epsilon: Floats) -> float:
    """log N(recorded; the ensemble's mean, its covariance + epsilon), for (draws, signals)."""
    miss, centered = recorded - ensemble.mean(axis=0), ensemble - ensemble.mean(axis=0)
    covariance = centered.T @ centered / max(len(ensemble) - 1, 1) + np.diag(epsilon)
    volume = np.linalg.slogdet(2 * math.pi * covariance)[1]
    return -float(volume + miss @ np.linalg.solve(covariance, miss)) / 2


def qr_triangle(rows: Floats) -> Floats:
    """R of the QR factorisation: the fewest rows that give the same sums of squares."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


@dataclass(frozen=True, eq=False)
class BoundsAndPrior:
    """Where the means may lie, and a prior on them that determines only what the runs do not."""

    low: Floats
    high: Floats
    prior_mean: Floats
    prior_std: Floats
    min_epsilon: float


@dataclass(frozen=True, eq=False)
class LinearData:
    """Each group of windows has one draw x, and errors of `roots` @ [x, 1] against unit noise.

    Attributes:
        roots: (groups, rows, parameters + 1), triangular: a sufficient statistic of the errors.
        values: How many independent errors each group has.
    """

    roots: Floats
    values: Floats
    limits: BoundsAndPrior

    def part(self, is_kept: Flags) -> "LinearData":
        return LinearData(self.roots[is_kept], self.values[is_kept], self.limits)

    def merged(self, owners: Ints) -> "LinearData":
        """With one draw for all the groups of each owner."""
        size = self.roots.shape[-1]
        roots = np.zeros((owners.max() + 1, size, size))
        for owner, root in enumerate(roots):
            found = qr_triangle(self.roots[owners == owner].reshape(-1, size))
            root[: len(found)] = found
        return LinearData(roots, np.bincount(owners, self.values).astype(float), self.limits)


class VarianceFit:
    """The likelihood under some variances and a factor on epsilon, at the best means.

    The means are integrated out, without which few runs would give too small a spread.
    """

    def __init__(self, data: LinearData, variances: Floats, epsilon: float) -> None:
        self.data, self.variances, self.epsilon = data, variances, epsilon
        roots, limits = data.roots, data.limits
        spread = (roots[..., :-1] * np.sqrt(variances))[..., variances > 0]
        covariances = spread @ spread.mT + epsilon * np.eye(roots.shape[1])
        factors = np.linalg.cholesky(covariances)
        white = np.linalg.solve(factors, roots)
        prior = np.column_stack([np.eye(len(variances)), -limits.prior_mean])
        stacked = np.vstack([*white, prior / limits.prior_std[:, None]])
        self._white, self._whole = white, qr_triangle(stacked)
        self.means = _bounded_solution(self._whole[:-1], limits)
        self._misses = white @ np.append(self.means, 1)
        volume = 2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum()
        volume += (data.values.sum() - roots[..., 0].size) * math.log(epsilon)
        volume += 2 * np.log(np.abs(self._whole.diagonal()[:-1])).sum()
        self.value = -float(volume + np.square(self._whole @ np.append(self.means, 1)).sum()) / 2

    @cached_property
    def scores(self) -> Floats:
        """(groups, parameters): the derivative of each group's log likelihood along each mean."""
        scores: Floats = -np.einsum("grp,gr->gp", self._white[..., :-1], self._misses)
        return scores

    @cached_property
    def precisions(self) -> Floats:
        """The variance that each score would have, if this fit were the truth."""
        jacobian = self._white[..., :-1]
        curvatures = jacobian.mT @ jacobian
        spent = np.square(curvatures @ np.linalg.inv(self._whole[:-1, :-1])).sum(axis=2)
        precisions: Floats = (curvatures.diagonal(axis1=1, axis2=2) - spent).clip(1e-30)
        return precisions

    @property
    def draws(self) -> Floats:
        """Each group's likeliest values."""
        return self.means + self.variances * self.scores

    @property
    def gains(self) -> Floats:
        """Roughly what the log likelihood would lose without each parameter's variance."""
        left = (1 - self.variances * self.precisions).clip(1e-9)
        gains: Floats = (np.log(left) + self.variances * self.scores**2 / left).sum(axis=0) / 2
        return gains


def _bounded_solution(root: Floats, limits: BoundsAndPrior) -> Floats:
    from scipy.optimize import lsq_linear

    free = np.asarray(np.linalg.solve(root[:, :-1], -root[:, -1]), float)
    if ((limits.low <= free) & (free <= limits.high)).all():
        return free
    scale = np.linalg.norm(root[:, :-1], axis=0)
    bounds = limits.low * scale, limits.high * scale
    bounded: Floats = lsq_linear(root[:, :-1] / scale, -root[:, -1], bounds, "bvls").x / scale
    return bounded


def search_kinds(data: LinearData, sizes: Floats, kinds: Ints, seed: int) -> VarianceFit:
    """Nevergrad's CMA-ES, over epsilon and one relative spread for each kind of parameter."""
    stride = -(-len(data.roots) // _SEARCH_GROUPS)
    sample = data.part(np.arange(len(data.roots)) % stride == 0)

    def fit_at(groups: LinearData, point: Floats) -> VarianceFit:
        factors = _STEP ** point.clip(-4, 2)
        epsilon = max(float(factors[-1]) ** 2, data.limits.min_epsilon)
        return VarianceFit(groups, (_FIRST_SPREAD * sizes * factors[kinds]) ** 2, epsilon)

    optimizer = CMA(np.zeros(int(kinds.max()) + 2), 1.0, _POPULATION, seed)
    points, losses = list[Floats](), list[float]()
    with warnings.catch_warnings(action="ignore"):
        for _ in range(_GENERATIONS):
            points += (asked := optimizer.ask())
            losses += [-fit_at(sample, point).value for point in asked]
            optimizer.tell(losses[-_POPULATION:])
    return fit_at(data, points[losses.index(min(losses))])


def maximize(found: VarianceFit, ceiling: Ceiling) -> VarianceFit:
    """Each variance is scaled by how far the groups' scores exceed what it would make them."""
    for _ in range(_MAX_STEPS):
        before, found = found.value, _step(found, ceiling)
        if abs(found.value - before) < _GAIN:
            break
    return found


def prune(found: VarianceFit, ceiling: Ceiling) -> VarianceFit:
    """Drop the spreads that chance explains, one at a time, as two may stand in for each other."""
    while True:
        gains = np.where(found.variances > 0, found.gains, np.inf)
        if gains.min() >= _MIN_SPREAD_GAIN:
            return found
        is_slight = (found.variances * found.precisions).sum(axis=0) < 0.05
        is_dropped = (gains == gains.min()) | (is_slight & (gains < _MIN_SPREAD_GAIN))
        variances = np.where(is_dropped, 0, found.variances)
        found = _step(VarianceFit(found.data, variances, found.epsilon), ceiling)


def _step(found: VarianceFit, ceiling: Ceiling) -> VarianceFit:
    data, expected = found.data, found.precisions.sum(axis=0)
    change = (np.square(found.scores).sum(axis=0) / expected).clip(1 / _MAX_CHANGE, _MAX_CHANGE)
    # One that a limit has pinned at zero may grow again, but not one that was dropped.
    variances = np.minimum(found.variances * change, ceiling(found.means).clip(1e-14))
    left = data.roots[..., :-1] @ found.draws[..., None] + data.roots[..., -1:]
    freedom = data.values.sum() - found.variances @ expected - len(variances)
    epsilon = max(float(np.square(left).sum() / max(freedom, 1)), data.limits.min_epsilon)
    return VarianceFit(data, variances, epsilon)
