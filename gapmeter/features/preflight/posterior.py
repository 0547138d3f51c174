"""The belief over the unit cube, from few replays and a uniform prior.

Gauss-Newton steps find the best point. Replays along each axis through it then give the errors as
a sum of one broken line an axis. Unlike a Laplace approximation, that can show a bound on one side
only, such as the friction under feet that did not slip.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.features.widen.box import even_points

# From (points, axes) to (points, columns, rows).
Errors = Callable[[Floats], Floats]

DRAWS = 2000
_STARTS_AN_AXIS, _MAX_STEPS, _MAX_ROUNDS = 2, 6, 4
_NUDGE, _LONGEST_STEP, _RIDGE = 0.04, 0.4, 0.03
# The search ends when it cuts the squared error by less. The broken lines do the rest.
_MIN_GAIN = 0.2
_NEAR, _FAR, _APART = (0.04, 0.15), (0.25, 0.5, 0.75), 0.08
# No column is trusted more than this many times the typical one.
_MAX_TRUST = 3.0
_WINDOWS_A_BLOCK, _MAX_STAGES, _MOVES = 4, 100, 6
_PRIOR_VARIANCE = 1 / 12


@dataclass(frozen=True, eq=False)
class Belief:
    """`errors` are the best point's, and `unbounded` is where it would go without the cube.

    `draws_if_exact` are the draws before any allowance for a model that is off.
    """

    draws: Floats
    draws_if_exact: Floats
    errors: Floats
    unbounded: Floats


def infer(
    errors: Errors,
    size: int,
    starts: Ints,
    random: np.random.Generator,
    on_share: Callable[[float], None],
    errors_astray: Errors | None = None,
) -> Belief:
    """`starts` has the first row of each window. A column's rows in one count as one at most.

    `errors_astray` gives one point's errors under some models that are each one deviation off.
    """
    points = np.vstack([np.full(size, 0.5), even_points(_STARTS_AN_AXIS * size, size, random)])
    point, error = _best(points, errors(points))
    for number in range(_MAX_ROUNDS):
        on_share((number + 0.5) / _MAX_ROUNDS)
        lines = _Lines(errors, *_descend(errors, point, error), starts)
        point, error = lines.best
        if _cost(error) >= (1 - _MIN_GAIN) * _cost(lines.error):
            break
    draws = _draw(lines.misfit, size, random)
    spread = draws
    if errors_astray:
        shifts = lines.shifts(errors_astray(lines.point))
        spread = draws + random.normal(size=(DRAWS, len(shifts))) @ shifts
    return Belief(
        1 - np.abs(1 - spread % 2), draws, error, lines.unbounded
    )  # Mirrored at the ends.


def _cost(errors: Floats) -> Floats:
    return np.asarray((errors**2).sum(axis=(-2, -1)))


def _best(points: Floats, errors: Floats) -> tuple[Floats, Floats]:
    place = _cost(errors).argmin()
    return points[place], errors[place]


def _descend(errors: Errors, point: Floats, error: Floats) -> tuple[Floats, Floats]:
    from scipy.optimize import lsq_linear

    for _ in range(_MAX_STEPS):
        nudges = np.where(point < 0.5, _NUDGE, -_NUDGE)
        nudged = point + np.diag(nudges)
        nearby, cost = errors(nudged), _cost(error)
        slopes = (nearby - error).reshape(len(point), -1).T / nudges
        # The ridge holds still an axis that hardly moves the errors.
        system = np.vstack([slopes, np.sqrt(_RIDGE * cost + 1e-30) * np.eye(len(point))])
        bounds = np.maximum(-point, -_LONGEST_STEP), np.minimum(1 - point, _LONGEST_STEP)
        step = lsq_linear(system, np.r_[-error.ravel(), 0 * point], bounds, method="bvls").x
        tried = np.clip([point + step, point + step / 3], 0, 1)
        point, error = _best(
            np.vstack([point, nudged, tried]), np.concatenate([error[None], nearby, errors(tried)])
        )
        if _cost(error) >= (1 - _MIN_GAIN) * cost:
            break
    return point, error


class _Lines:
    def __init__(self, errors: Errors, point: Floats, error: Floats, starts: Ints) -> None:
        self.point, self.error, self.best = point, error, (point, error)
        self._knots = [_knots(centre) for centre in point]
        spread = np.sqrt((error**2).mean(axis=1, keepdims=True))
        spread = np.maximum(
            spread, np.median(spread[spread > 0]) / _MAX_TRUST if spread.any() else 0
        )
        spread = np.maximum(spread, 1e-9)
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
        self._curve, self._lean = table @ table.T / inflation, table @ scaled.ravel() / inflation
        slope = slope.reshape(len(point), -1)
        precision = slope @ slope.T / inflation + np.eye(len(point)) / _PRIOR_VARIANCE
        self._gain = np.linalg.solve(precision, slope / inflation) / np.repeat(
            spread, error.shape[1]
        )
        self.unbounded = point - self._gain @ error.ravel()

    def shifts(self, others: Floats) -> Floats:
        """(others, axes): how far the best point would move, were the errors those instead."""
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
        return np.asarray(((weights @ self._curve / 2 + self._lean) * weights).sum(axis=1))


def _knots(centre: float) -> Floats:
    near = np.clip(centre + np.r_[_NEAR, np.negative(_NEAR), -1, 1], 0, 1)
    near = np.r_[centre, near[np.abs(near - centre) > _NEAR[0] / 10]]
    return np.unique(np.r_[near, [far for far in _FAR if np.abs(near - far).min() > _APART]])


def _inflation(slopes: Floats, errors: Floats, starts: Ints) -> float:
    """How many rows make one piece of evidence: a window's, or more if the scores say so."""
    scores, expected = (slopes * errors).sum(axis=1), _cost(slopes)
    inflation = errors.shape[1] / len(starts)
    for edges in (starts, starts[::_WINDOWS_A_BLOCK]):
        found = (np.add.reduceat(scores, edges, axis=1) ** 2).sum(axis=1)
        inflation = max(inflation, (found / np.maximum(expected, 1e-30)).max())
    return float(inflation)


def _draw(misfit: Callable[[Floats], Floats], size: int, random: np.random.Generator) -> Floats:
    """Sequential Monte Carlo, which lets the likelihood in by steps that keep half the draws."""
    points = even_points(DRAWS, size, random)
    costs, power = misfit(points), 0.0
    for _ in range(_MAX_STAGES):
        step, above = 1 - power, costs - costs.min()
        while np.exp(-step * above).sum() ** 2 < DRAWS / 2 * np.exp(-2 * step * above).sum():
            step /= 2
        weights, power = np.exp(-step * above), power + step
        chosen = random.choice(DRAWS, DRAWS, p=weights / weights.sum())
        points, costs = points[chosen], costs[chosen]
        for _ in range(_MOVES):
            # Differences between draws have the belief's own shape and size.
            jumps = points[random.permutation(DRAWS)] - points[random.permutation(DRAWS)]
            moved = points + jumps * random.uniform(0, 2 / np.sqrt(size), (DRAWS, 1))
            new = misfit(moved)
            is_taken = power * (new - costs) < random.exponential(size=DRAWS)
            is_taken &= ((moved >= 0) & (moved <= 1)).all(axis=1)
            points[is_taken], costs[is_taken] = moved[is_taken], new[is_taken]
        if power > 1 - 1e-9:
            break
    return points
