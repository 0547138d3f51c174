"""Confidence intervals for a success rate, and for the difference of two rates."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

# SciPy has Wilson's interval too, but only for whole counts, and scipy.stats is slow to import.
Interval = tuple[float, float]
# Successes, runs and confidence. Planning needs successes that are not whole.
ShareInterval = Callable[[float, int, float], Interval]

_MAX_PLANNED_RUNS = 10**9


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


def bisect_boundary(is_too_low: Callable[[float], bool], low: float, high: float) -> float:
    """Where a test stops holding, by bisection. It errs to the low side, by under 1e-6."""
    while high - low > 1e-6:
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
