"""The variances and the epsilon under which the runs are likeliest."""

import warnings
from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.sysid.optimizers.cma import CMA
from gapmeter.sysid.randomization.likelihood import LinearData, VarianceFit

# The largest variances that are possible with some means.
Ceiling = Callable[[Floats], Floats]

_POPULATION, _GENERATIONS, _SEARCH_GROUPS = 10, 12, 24
# The search begins at a tenth of each usual size, in steps of about this factor.
_FIRST_SPREAD, _STEP = 0.1, 4.0
_MAX_STEPS, _GAIN, _MAX_CHANGE = 40, 0.01, 100.0
# A spread is kept if it raises the log likelihood by this much, as chance does one time in twelve.
_MIN_SPREAD_GAIN = 1.0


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
