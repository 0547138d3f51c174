"""Small operations on sampled signals."""

import numpy as np

from gapmeter.arrays import Flags, Floats, Ints


def smoothed(values: Floats, rows: int) -> Floats:
    """A centred moving average along the last axis."""
    from scipy.ndimage import uniform_filter1d

    averaged: Floats = uniform_filter1d(values, rows | 1, mode="nearest")
    return averaged


def stretches(flags: Flags) -> tuple[Ints, Ints]:
    """Where each run of true values starts, and where it stops."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


def extent(values: Floats) -> tuple[float, float]:
    """The least and the greatest, past a few glitches."""
    low, high = np.quantile(values[:: len(values) // 100_000 + 1], [0.003, 0.997])
    return float(low), float(high)


def usual_step(time: Floats) -> float:
    return float(np.median(np.diff(time))) if len(time) > 1 else 0.0
