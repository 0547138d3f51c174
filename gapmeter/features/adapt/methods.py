"""Search methods on coordinates from −1 to 1. Their state depends only on their history."""

from abc import ABC, abstractmethod

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.sysid.optimizers.cma import CMA, mirrored

_START_SPREAD, _MIN_SPREAD = 0.5, 0.05
# Of advantage-weighted regression: trials before the first update, the temperature as a share of
# the scores' spread, the largest advantage that counts, and the step towards the weighted fit.
_WARM_UP, _TEMPERATURE, _MAX_ADVANTAGE, _STEP = 4, 0.1, 15.0, 0.2
_POPULATION, _ELITE_SHARE = 6, 0.2


class Method(ABC):
    """`proposal` is the next point to try, and `center` the one to deploy."""

    proposal: Floats

    def __init__(self, dimensions: int, seed: int) -> None:
        self.center, self._random = np.zeros(dimensions), np.random.RandomState(seed)
        self._points, self._scores = np.empty((0, dimensions)), np.empty(0)

    def tell(self, point: Floats, score: float) -> None:
        self._points, self._scores = np.r_[self._points, [point]], np.r_[self._scores, score]
        self._learn()

    @abstractmethod
    def _learn(self) -> None: ...


class WeightedRegression(Method):
    """After each trial, one natural-gradient step on the whole history's weighted likelihood.

    The weighted mean and variance themselves would collapse onto the first good trial.
    """

    def __init__(self, dimensions: int, seed: int) -> None:
        super().__init__(dimensions, seed)
        self._variance = np.full(dimensions, _START_SPREAD**2)
        self._learn()

    def _learn(self) -> None:
        points, scores = self._points, self._scores
        if len(scores) >= _WARM_UP and np.ptp(scores) > 0:
            advantage = (scores - scores.mean()) / (_TEMPERATURE * scores.std())
            weights = np.exp(np.minimum(advantage, _MAX_ADVANTAGE))
            weights /= weights.sum()
            self._variance += _STEP / 2 * (weights @ (points - self.center) ** 2 - self._variance)
            self.center += _STEP * (weights @ points - self.center)
        spread = np.maximum(np.sqrt(self._variance), _MIN_SPREAD)
        self.proposal = np.clip(self._random.normal(self.center, spread), -1, 1)


class Evolution(Method):
    """Nevergrad's CMA-ES. The centre is the mean of the best fifth of the trials."""

    def __init__(self, dimensions: int, seed: int) -> None:
        super().__init__(dimensions, seed)
        # CMA-ES needs two dimensions, so a single setting gets a spare one. On equal scores it
        # starts again from the middle, which finds more than going on does.
        start = np.zeros(max(dimensions, 2))
        self._optimizer = CMA(start, _START_SPREAD, _POPULATION, seed, batch=1)
        self._propose()

    def _learn(self) -> None:
        points, scores, tried = self._points, self._scores, None
        if not np.allclose(self.proposal, points[-1]):  # As when another version proposed it.
            tried = [np.r_[points[-1], self._asked[len(self.center) :]]]
        self._optimizer.tell([-scores[-1]], tried)
        if np.ptp(scores) > 0:
            self.center = points[scores >= np.quantile(scores, 1 - _ELITE_SHARE)].mean(axis=0)
        self._propose()

    def _propose(self) -> None:
        (self._asked,) = self._optimizer.ask()
        self.proposal = 2 * mirrored((self._asked[: len(self.center)] + 1) / 2) - 1


METHODS: dict[str, type[Method]] = {"awr": WeightedRegression, "nevergrad": Evolution}
