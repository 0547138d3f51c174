"""Intervals for the mean of bounded values, by betting (Waudby-Smith and Ramdas, 2010.09686).

A gambler bets, value by value, that the mean is above a candidate. Against the true mean no
gambler grows threshold, so a candidate that made one threshold is ruled out.
"""

import hashlib
import math
from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.tasks.intervals import Interval, bisect_boundary

# No single bet can lose more than this share of the wealth.
_MAX_STAKE = 0.75
_SHUFFLES, _MAX_SHUFFLED_VALUES = 32, 100_000


def betting_interval(
    values: Floats, confidence: float = 0.95, bounds: Interval = (0, 1)
) -> Interval:
    """The values must be in the order in which they were drawn, and never sorted."""
    return _interval(values[None], confidence, bounds, np.max)


def shuffled_betting_interval(
    values: Floats, confidence: float = 0.95, bounds: Interval = (0, 1)
) -> Interval:
    """An interval that is the same for any order of the values.

    The final wealth is averaged over shuffles, which keeps the bet fair and evens out their luck.
    """
    ordered = np.sort(values) + 0.0  # Minus zero has other bytes.
    # One seed for all samples would always put the small values in the same places.
    seed = int.from_bytes(hashlib.sha256(ordered.astype("<f8").tobytes()).digest())
    shuffles = min(_SHUFFLES, 1 + _MAX_SHUFFLED_VALUES // len(values))
    orders = np.random.default_rng(seed).permuted(np.tile(ordered, (shuffles, 1)), axis=1)

    def mean_final(log_wealth: Floats) -> float:
        return float(np.logaddexp.reduce(log_wealth[:, -1])) - math.log(shuffles)

    return _interval(orders, confidence, bounds, mean_final)


def _interval(
    orders: Floats, confidence: float, bounds: Interval, evidence: Callable[[Floats], float]
) -> Interval:
    low, span = bounds[0], bounds[1] - bounds[0]
    scaled, threshold = (orders - low) / span, math.log(2 / (1 - confidence))
    bets = _bets(scaled, threshold)

    def lower_bound(values: Floats) -> float:
        def is_too_low(mean: float) -> bool:
            gains = np.minimum(bets, _MAX_STAKE / mean) * (values - mean)
            return bool(evidence(np.cumsum(np.log1p(gains), axis=1)) >= threshold)

        return bisect_boundary(is_too_low, 0.0, 1.0)

    return low + span * lower_bound(scaled), low + span * (1 - lower_bound(1 - scaled))


def _bets(values: Floats, threshold: float) -> Floats:
    """Size each bet by the variance of the values before it."""
    seen = np.arange(2, values.shape[1] + 2)
    means = (0.5 + np.cumsum(values, axis=1)) / seen
    variances = (0.25 + np.cumsum((values - means) ** 2, axis=1)) / seen
    before = np.insert(variances[:, :-1], 0, 0.25, axis=1)
    bets: Floats = np.sqrt(2 * threshold / (values.shape[1] * before))
    return bets
