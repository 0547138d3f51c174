"""Small operations on sampled signals."""

import numpy as np

from gapmeter.core.arrays import Floats


def smoothed(values: Floats, rows: int) -> Floats:
    """A centred moving average along the last axis."""
    from scipy.ndimage import uniform_filter1d

    averaged: Floats = uniform_filter1d(values, rows | 1, mode="nearest")
    return averaged


def bounds(values: Floats, rows: int) -> Floats:
    """(2, rows): the least and the greatest value in a centred moving window."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    extremes = minimum_filter1d, maximum_filter1d
    return np.array([extreme(values, rows | 1, mode="nearest") for extreme in extremes])


def extent(values: Floats) -> tuple[float, float]:
    """The least and the greatest, past a few glitches."""
    low, high = quantiles(values[:: len(values) // 100_000 + 1], 0.003, 0.997)
    return low, high


def quantiles(values: Floats, *shares: float) -> list[float]:
    """As NumPy's, which are several times slower than its sort."""
    ranked, last = np.sort(values), len(values) - 1
    found = []
    for share in shares:
        below = int(share * last)
        low, high = float(ranked[below]), float(ranked[min(below + 1, last)])
        found.append(low + (share * last - below) * (high - low))
    return found


def rate(values: Floats, step: float) -> Floats:
    """Central differences, one-sided at the ends."""
    rates = np.empty(len(values))
    rates[1:-1] = (values[2:] - values[:-2]) / (2 * step)
    rates[0], rates[-1] = (values[1] - values[0]) / step, (values[-1] - values[-2]) / step
    return rates


def last_direction(speed: Floats) -> Floats:
    """At rest, friction keeps the side that it had."""
    rows = np.maximum.accumulate((np.abs(speed) > 0.02) * np.arange(len(speed)))
    return np.sign(speed[rows])
