"""The posterior over the unit cube, from few replays and a uniform prior.

Gauss-Newton steps find the best point. Replays along each axis through it then give the errors as
a sum of piecewise linear terms. Unlike a Laplace approximation, that can show a bound on one side
only, such as the friction under feet that did not slip.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.rollout.box import sobol_points
from gapmeter.sysid.optimizers.cma import mirrored

# From (points, axes) to (points, columns, rows).
Errors = Callable[[Floats], Floats]

DRAWS = 2000
_STARTS_PER_AXIS, _MAX_STEPS, _MAX_ROUNDS = 2, 6, 4
_DIFFERENCE_STEP, _MAX_STEP, _RIDGE = 0.04, 0.4, 0.03
# The search ends when it cuts the squared error by less. The piecewise model does the rest.
_MIN_GAIN = 0.2
_NEAR, _FAR, _APART = (0.04, 0.15), (0.25, 0.5, 0.75), 0.08
# No column is trusted more than this many times the typical one.
_MAX_WEIGHT = 3.0
_WINDOWS_PER_BLOCK, _MAX_STAGES, _MOVES = 4, 100, 6
_PRIOR_VARIANCE = 1 / 12


@dataclass(frozen=True, eq=False)
class Posterior:
    """`errors` are the best point's, and `unbounded` is where it would go without the cube.

    `draws_without_nuisance` are the draws before the allowance for nuisance parameters.
    """

    draws: Floats
    draws_without_nuisance: Floats
    errors: Floats
    unbounded: Floats


def infer(
    errors: Errors,
    size: int,
    starts: Ints,
    random: np.random.Generator,
    on_share: Callable[[float], None],
    nuisance_errors: Errors | None = None,
) -> Posterior:
    """Sample the posterior. `starts` has the first row of each window.

    A column's rows in one window count as at most one observation.
    `nuisance_errors` gives one point's errors under some models that are each one deviation off.
    """
    points = np.vstack([np.full(size, 0.5), sobol_points(_STARTS_PER_AXIS * size, size, random)])
    point, error = _best(points, errors(points))
    for number in range(_MAX_ROUNDS):
        on_share((number + 0.5) / _MAX_ROUNDS)
        model = _PiecewiseModel(errors, *_descend(errors, point, error), starts)
        point, error = model.best
        if _cost(error) >= (1 - _MIN_GAIN) * _cost(model.error):
            break
    draws = _draw(model.misfit, size, random)
    spread = draws
    if nuisance_errors:
        shifts = model.shifts(nuisance_errors(model.point))
        spread = draws + random.normal(size=(DRAWS, len(shifts))) @ shifts
    return Posterior(mirrored(spread), draws, error, model.unbounded)


def _cost(errors: Floats) -> Floats:
    return np.asarray((errors**2).sum(axis=(-2, -1)))


def _best(points: Floats, errors: Floats) -> tuple[Floats, Floats]:
    place = _cost(errors).argmin()
    return points[place], errors[place]


def _descend(errors: Errors, point: Floats, error: Floats) -> tuple[Floats, Floats]:
    """Take bounded Gauss-Newton steps while they still cut the squared error."""
    from scipy.optimize import lsq_linear

    for _ in range(_MAX_STEPS):
        deltas = np.where(point < 0.5, _DIFFERENCE_STEP, -_DIFFERENCE_STEP)
        perturbed = point + np.diag(deltas)
        nearby, cost = errors(perturbed), _cost(error)
        slopes = (nearby - error).reshape(len(point), -1).T / deltas
        # The ridge holds still an axis that hardly moves the errors.
        system = np.vstack([slopes, np.sqrt(_RIDGE * cost + 1e-30) * np.eye(len(point))])
        bounds = np.maximum(-point, -_MAX_STEP), np.minimum(1 - point, _MAX_STEP)
        step = lsq_linear(system, np.r_[-error.ravel(), 0 * point], bounds, method="bvls").x
        tried = np.clip([point + step, point + step / 3], 0, 1)
        point, error = _best(
            np.vstack([point, perturbed, tried]),
            np.concatenate([error[None], nearby, errors(tried)]),
        )
        if _cost(error) >= (1 - _MIN_GAIN) * cost:
            break
    return point, error


class _PiecewiseModel:
    """The errors near a point, as a sum of one piecewise linear function for each axis."""

    def __init__(self, errors: Errors, point: Floats, error: Floats, starts: Ints) -> None:
        self.point, self.error, self.best = point, error, (point, error)
        self._knots = [_knots(centre) for centre in point]
        spread = np.sqrt((error**2).mean(axis=1, keepdims=True))
        typical = np.median(spread[spread > 0]) if spread.any() else 0.0
        spread = np.maximum(spread, max(typical / _MAX_WEIGHT, 1e-9))
        changes, slopes = [], []
        for axis, knots in enumerate(self._knots):
            points = np.where(np.arange(len(point)) == axis, knots[:, None], point)
            middle = int(np.searchsorted(knots, point[axis]))
            along = np.insert(errors(np.delete(points, middle, 0)), middle, error, 0)
            self.best = min(self.best, _best(points, along), key=lambda pair: float(_cost(pair[1])))
            changes.append((along - error) / spread)
            slopes.append(np.gradient(changes[-1], knots, axis=0)[middle])
        scaled, slope = error / spread, np.array(slopes)
        inflation = _inflation(slope, scaled, starts)
        table = np.concatenate(changes).reshape(-1, error.size)
        self._quadratic = table @ table.T / inflation
        self._linear = table @ scaled.ravel() / inflation
        slope = slope.reshape(len(point), -1)
        precision = slope @ slope.T / inflation + np.eye(len(point)) / _PRIOR_VARIANCE
        self._gain = np.linalg.solve(precision, slope / inflation) / spread.repeat(error.shape[1])
        self.unbounded = point - self._gain @ error.ravel()

    def shifts(self, others: Floats) -> Floats:
        """How far the optimum would move under each of the other errors, as (others, axes)."""
        return np.asarray((self.error - others).reshape(len(others), -1) @ self._gain.T)

    def misfit(self, points: Floats) -> Floats:
        """Minus the log likelihood, up to a constant."""
        weights = np.column_stack(
            [
                np.interp(values, knots, hat)
                for values, knots in zip(points.T, self._knots, strict=True)
                for hat in np.eye(len(knots))
            ]
        )
        return np.asarray(((weights @ self._quadratic / 2 + self._linear) * weights).sum(axis=1))


def _knots(centre: float) -> Floats:
    near = np.clip(centre + np.r_[_NEAR, np.negative(_NEAR), -1, 1], 0, 1)
    near = np.r_[centre, near[np.abs(near - centre) > _NEAR[0] / 10]]
    return np.unique(np.r_[near, [far for far in _FAR if np.abs(near - far).min() > _APART]])


def _inflation(slopes: Floats, errors: Floats, starts: Ints) -> float:
    """The rows in one independent observation: a window's, or more if they are correlated."""
    scores, expected = (slopes * errors).sum(axis=1), _cost(slopes)
    inflation = errors.shape[1] / len(starts)
    for edges in (starts, starts[::_WINDOWS_PER_BLOCK]):
        found = (np.add.reduceat(scores, edges, axis=1) ** 2).sum(axis=1)
        inflation = max(inflation, (found / np.maximum(expected, 1e-30)).max())
    return float(inflation)


def _draw(misfit: Callable[[Floats], Floats], size: int, random: np.random.Generator) -> Floats:
    """Sequential Monte Carlo, tempered so that each stage keeps half of the effective draws."""
    points = sobol_points(DRAWS, size, random)
    costs, power = misfit(points), 0.0
    for _ in range(_MAX_STAGES):
        step, above = 1 - power, costs - costs.min()
        while np.exp(-step * above).sum() ** 2 < DRAWS / 2 * np.exp(-2 * step * above).sum():
            step /= 2
        weights, power = np.exp(-step * above), power + step
        chosen = random.choice(DRAWS, DRAWS, p=weights / weights.sum())
        points, costs = points[chosen], costs[chosen]
        for _ in range(_MOVES):
            # Differences between draws have the posterior's own shape and size.
            jumps = points[random.permutation(DRAWS)] - points[random.permutation(DRAWS)]
            moved = points + jumps * random.uniform(0, 2 / np.sqrt(size), (DRAWS, 1))
            new = misfit(moved)
            is_taken = power * (new - costs) < random.exponential(size=DRAWS)
            is_taken &= ((moved >= 0) & (moved <= 1)).all(axis=1)
            points[is_taken], costs[is_taken] = moved[is_taken], new[is_taken]
        if power > 1 - 1e-9:
            break
    return points
