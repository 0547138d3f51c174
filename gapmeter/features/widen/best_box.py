"""The baseline for the flow: the box that holds the most successes at the wanted success rate."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.rollout.box import sobol_points
from gapmeter.tasks.intervals import bisect_boundary

Value = Callable[[Floats], Floats]

_CANDIDATES, _SEARCH_POINTS, _FINAL_POINTS = 4096, 256, 4096
_SEEDS, _STARTS, _MIN_WIDTH, _SLACK = 32, 12, 1e-3, 2e-3


def best_box(value: Value, size: int, success: float, random: np.random.Generator) -> Floats:
    """Return the box's low and high corners in the unit cube.

    Boxes grown around many good points are each improved by SLSQP, and the best once more.
    """
    candidates = sobol_points(_CANDIDATES, size, random)
    chances = value(candidates)
    if chances.mean() >= success:
        return np.array([np.zeros(size), np.ones(size)])
    order = np.argsort(-chances)
    good = random.permutation(order[: max((chances >= success).sum(), 1)])
    coarse = _Search(value, candidates[:_SEARCH_POINTS], success)
    grown = [coarse.grown(candidates[place]) for place in (order[0], *good[:_SEEDS])]
    # The largest are most promising, and the others may lie in other basins.
    starts = [*sorted(grown, key=coarse.score)[-_STARTS // 2 :], *grown[: _STARTS // 2]]
    found = max([*starts, *map(coarse.improved, starts)], key=coarse.score)
    fine = _Search(value, sobol_points(_FINAL_POINTS, size, random), success)
    return max(fine.improved(found), found, key=fine.score)


class _Search:
    """The same points are stretched over every box, so its rate is smooth in its corners."""

    def __init__(self, value: Value, points: Floats, success: float) -> None:
        self._value, self._points, self._success = value, points, success

    def rate(self, box: Floats) -> float:
        return float(self._value(box[0] + self._points * (box[1] - box[0])).mean())

    def score(self, box: Floats) -> float:
        """The box's successful volume, or a negative number if it misses the rate."""
        rate = self.rate(box)
        is_allowed = rate >= self._success - _SLACK and (box[1] > box[0]).all()
        return rate * float(np.prod(box[1] - box[0])) if is_allowed else rate - 1

    def grown(self, centre: Floats) -> Floats:
        def around(reach: float) -> Floats:
            return np.clip([centre - reach, centre + reach], 0, 1)

        def is_safe(reach: float) -> bool:
            return self.rate(around(reach)) >= self._success

        return around(bisect_boundary(is_safe, _MIN_WIDTH, 1.0, tolerance=0.005))

    def improved(self, box: Floats) -> Floats:
        from scipy.optimize import minimize

        @lru_cache(4 * box.size)
        def rate(*corners: float) -> float:
            return max(self.rate(np.reshape(corners, box.shape)), 1e-9)

        def widths(corners: Floats) -> Floats:
            return np.diff(corners.reshape(box.shape), axis=0).ravel()

        def shortfall(corners: Floats) -> float:
            return float(-np.log(np.maximum(widths(corners), 1e-9)).sum() - np.log(rate(*corners)))

        limits = [
            {"type": "ineq", "fun": lambda corners: rate(*corners) - self._success},
            {"type": "ineq", "fun": lambda corners: widths(corners) - _MIN_WIDTH},
        ]
        found = minimize(
            shortfall,
            box.ravel(),
            method="SLSQP",
            bounds=[(0, 1)] * box.size,
            constraints=limits,
            options={"maxiter": 40, "ftol": 1e-4},
        )
        corners: Floats = np.clip(found.x.round(9), 0, 1).reshape(box.shape)
        return corners
