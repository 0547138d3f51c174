"""Confidence intervals for a success rate, for the difference of two, and for a bounded mean."""

import hashlib
import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gapmeter.core.arrays import Floats

# SciPy has Wilson's interval too, but only for whole counts, and scipy.stats is slow to import.
Interval = tuple[float, float]
# Successes, runs and confidence. Planning needs successes that are not whole.
ShareInterval = Callable[[float, int, float], Interval]

_MAX_PLANNED_RUNS = 10**9
# No single bet can lose more than this share of the wealth.
_MAX_STAKE = 0.75
_SHUFFLES, _MAX_SHUFFLED_VALUES = 32, 100_000


def normal_quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def wilson(count: float, runs: int, confidence: float = 0.95) -> Interval:
    rate, spread = count / runs, normal_quantile(confidence) ** 2 / runs
    center = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return center - half if count > 0 else 0.0, center + half if count < runs else 1.0


@dataclass(frozen=True)
class Rate:
    """A share of runs, with its 95% Wilson interval."""

    count: int
    runs: int
    rate: float
    low: float
    high: float


def wilson_rate(outcomes: Sequence[bool]) -> Rate:
    count, runs = sum(outcomes), len(outcomes)
    return Rate(count, runs, count / runs, *wilson(count, runs))


def clopper_pearson(count: float, runs: int, confidence: float = 0.95) -> Interval:
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = betaincinv(count, runs - count + 1, tail) if count > 0 else 0
    high = betaincinv(count + 1, runs - count, 1 - tail) if count < runs else 1
    return float(low), float(high)


SHARE_INTERVALS: dict[str, ShareInterval] = {"wilson": wilson, "clopper-pearson": clopper_pearson}


def newcombe(
    count: int, runs: int, other_count: int, other_runs: int, confidence: float = 0.95
) -> Interval:
    """For the first share minus the other, from independent runs (Newcombe 1998, method 10)."""
    rate, other = count / runs, other_count / other_runs
    low, high = wilson(count, runs, confidence)
    other_low, other_high = wilson(other_count, other_runs, confidence)
    return (
        rate - other - math.hypot(rate - low, other_high - other),
        rate - other + math.hypot(high - rate, other - other_low),
    )


def tango(only_first: int, only_other: int, pairs: int, confidence: float = 0.95) -> Interval:
    """For the first share minus the other, from the pairs in which only one of them succeeds.

    This is the score interval of Tango (1998). It stays open when no pair disagrees.
    """
    z = normal_quantile(confidence)
    return (
        _tango_low(only_first, only_other, pairs, z),
        -_tango_low(only_other, only_first, pairs, z),
    )


def _tango_low(gains: int, losses: int, pairs: int, z: float) -> float:
    def is_too_low(difference: float) -> bool:
        # The likeliest share of losses, given this difference, solves a quadratic.
        slope = (2 * pairs - gains + losses) * difference - gains - losses
        bend = difference * (1 - difference)
        lost = (math.sqrt(max(slope**2 + 8 * pairs * losses * bend, 0)) - slope) / (4 * pairs)
        deviation = math.sqrt(max(pairs * (2 * lost + bend), 0))
        return gains - losses - pairs * difference > z * deviation

    return bisect_boundary(is_too_low, -1.0, (gains - losses) / pairs)


def bisect_boundary(
    is_too_low: Callable[[float], bool], low: float, high: float, tolerance: float = 1e-6
) -> float:
    """Where a test stops holding, by bisection. It errs to the low side."""
    while high - low > tolerance:
        middle = (low + high) / 2
        low, high = (middle, high) if is_too_low(middle) else (low, middle)
    return low


def runs_needed(
    rate: float, half_width: float, interval: ShareInterval = wilson, confidence: float = 0.95
) -> int:
    """The fewest runs whose interval at that rate is at most twice `half_width` wide."""

    def is_enough(runs: int) -> bool:
        low, high = interval(rate * runs, runs, confidence)
        return high - low <= 2 * half_width

    return 1 + bisect_left(range(1, _MAX_PLANNED_RUNS), True, key=is_enough)


def betting_interval(
    values: Floats, confidence: float = 0.95, bounds: Interval = (0, 1)
) -> Interval:
    """By Waudby-Smith and Ramdas (2010.09686). The values must be in the order of their drawing.

    A gambler bets, value by value, that the mean is above a candidate. Against the true mean no
    gambler grows rich, so a candidate that made one rich is ruled out.
    """
    return _betting_interval(values[None], confidence, bounds, np.max)


def shuffled_betting_interval(
    values: Floats, confidence: float = 0.95, bounds: Interval = (0, 1)
) -> Interval:
    """A betting interval that is the same for any order of the values.

    The final wealth is averaged over shuffles, which keeps the bet fair and evens out their luck.
    """
    ordered = np.sort(values) + 0.0  # Minus zero has other bytes.
    # One seed for all samples would always put the small values in the same places.
    seed = int.from_bytes(hashlib.sha256(ordered.astype("<f8").tobytes()).digest())
    shuffles = min(_SHUFFLES, 1 + _MAX_SHUFFLED_VALUES // len(values))
    orders = np.random.default_rng(seed).permuted(np.tile(ordered, (shuffles, 1)), axis=1)

    def mean_final(log_wealth: Floats) -> float:
        return float(np.logaddexp.reduce(log_wealth[:, -1])) - math.log(shuffles)

    return _betting_interval(orders, confidence, bounds, mean_final)


def _betting_interval(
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
