"""Sampled signals: moving windows over them, and their clocks on an even grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.playback.start_state import is_near
from gapmeter.recordings.steps import usual_step

_FINEST_STEP, _MAX_ROWS = 0.01, 400_000


def smoothed(values: Floats, rows: int) -> Floats:
    """A centred moving average along the last axis."""
    from scipy.ndimage import uniform_filter1d

    averaged: Floats = uniform_filter1d(values, rows | 1, mode="nearest")
    return averaged


def low_pass(values: Floats, rows: int) -> Floats:
    """Smooth enough to be differenced twice."""
    return smoothed(smoothed(values, rows), rows)


def bounds(values: Floats, rows: int) -> Floats:
    """(2, rows): the least and the greatest value in a centred moving window."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    extremes = minimum_filter1d, maximum_filter1d
    return np.array([extreme(values, rows | 1, mode="nearest") for extreme in extremes])


def extent(values: Floats) -> tuple[float, float]:
    """The least and the greatest, past a few glitches."""
    low, high = quantiles(values[:: len(values) // 100_000 + 1], 0.003, 0.997)
    return float(low), float(high)


def quantiles(values: Floats, *shares: float) -> Floats:
    """As NumPy's, which are several times slower than its sort."""
    return np.interp(np.multiply(shares, len(values) - 1), np.arange(len(values)), np.sort(values))


def last_direction(speed: Floats) -> Floats:
    """At rest, friction keeps the side that it had."""
    rows = np.maximum.accumulate((np.abs(speed) > 0.02) * np.arange(len(speed)))
    return np.sign(speed[rows])


@dataclass(frozen=True, eq=False)
class Clock:
    """Stamps that several channels may share, so that each of these is worked out once."""

    time: Floats
    grid: Floats

    @cached_property
    def step(self) -> float:
        return usual_step(self.time)

    @cached_property
    def held_rows(self) -> Ints:
        """For each row of the grid, the last sample so far, or else the first."""
        return np.maximum(np.searchsorted(self.time, self.grid, side="right") - 1, 0)

    @cached_property
    def seen(self) -> Flags:
        """The grid's rows that are not in a hole."""
        return is_near(self.time, self.grid, 2 * self.step)


def even_grid(clocks: list[Floats]) -> Floats:
    if not clocks:
        return np.empty(0)
    start, end = min(time[0] for time in clocks), max(time[-1] for time in clocks)
    period, length = usual_step(clocks[0]), end - start
    finest = min(_FINEST_STEP, length / 1000)
    step = period * max(int(finest / period), 1)
    return np.linspace(start, end, int(np.clip(round(length / step) + 1, 3, _MAX_ROWS)))
