"""Converts between a restitution and a damped spring, for engines that have only one of them."""

import math
from functools import cache

import numpy as np

_RATIOS = np.r_[np.linspace(0, 0.999, 200), np.geomspace(1.001, 100, 200)]


def spring_restitution(damping_ratio: float) -> float:
    """The restitution of a spring and damper that let go when their force reaches zero."""
    if damping_ratio == 1:
        return math.exp(-2)
    angle = math.acos(damping_ratio) if damping_ratio < 1 else math.acosh(damping_ratio)
    return math.exp(-2 * damping_ratio * angle / math.sqrt(abs(1 - damping_ratio**2)))


def damping_ratio(restitution: float) -> float:
    """The inverse of `spring_restitution`, which has no closed form."""
    return float(np.interp(-math.log(restitution), _exponents(), _RATIOS))


@cache
def _exponents() -> list[float]:
    return [-math.log(spring_restitution(ratio)) for ratio in _RATIOS]
