"""Normal distributions that are cut at two deviations and at limits, from their moments."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.sysid.randomization.results import RandomParameter

CUT = 2.0
# What the cut leaves of a deviation.
_DEVIATION_LEFT = 0.8796256610342398
# Piled against a limit, such a normal has a deviation of 0.694 of its mean's distance from it.
_MAX_OF_ROOM = 0.68
_MAX_OF_RANGE = 0.2


def widest(mean: Floats, low: Floats, high: Floats) -> Floats:
    """The largest deviation that a cut normal with this mean can have."""
    room = np.minimum(mean - low, high - mean).clip(0)
    largest: Floats = np.minimum(_MAX_OF_ROOM * room, _MAX_OF_RANGE * (high - low))
    return largest


def cut_normal(mean: float, std: float, limits: tuple[float, float], unit: str) -> RandomParameter:
    """The one whose draws have this mean and deviation, or the nearest to that."""
    reach = CUT * std / _DEVIATION_LEFT
    if not std or (limits[0] <= mean - reach and mean + reach <= limits[1]):
        return RandomParameter(
            mean, std, mean - reach, mean + reach, unit, mean, std / _DEVIATION_LEFT
        )
    from scipy.optimize import least_squares
    from scipy.stats import truncnorm

    def candidate(point: Floats) -> RandomParameter:
        center, scale = float(np.clip(mean + std * point[0], *limits)), float(std * point[1])
        low, high = max(center - CUT * scale, limits[0]), min(center + CUT * scale, limits[1])
        ends = (low - center) / scale, (high - center) / scale
        mean_fit, variance = truncnorm.stats(*ends, center, scale)
        return RandomParameter(
            float(mean_fit), float(variance**0.5), low, high, unit, center, scale
        )

    def misses(point: Floats) -> list[float]:
        found = candidate(point)
        return [(found.mean - mean) / std, found.std / std - 1]

    bounds = [(limits[0] - mean) / std, 0.5], [(limits[1] - mean) / std, 10]
    return candidate(least_squares(misses, [0.0, 1 / _DEVIATION_LEFT], bounds=bounds).x)
