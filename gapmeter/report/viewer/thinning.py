"""Thins a long run down to what a page can hold, and loses no peak."""

import math

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.aligned_run import TIME_SLACK
from gapmeter.report.viewer.takes import Line


def thinned(time: Floats, moment: float, count: int) -> Floats:
    """At most `count` of the times: all that are close to the moment, and fewer further away."""
    if len(time) <= count:
        return time
    middle, share = int(np.abs(time - moment).argmin()), max(count // 4, 2)
    rows = [np.linspace(0, len(time) - 1, 2 * share)]
    for width in (share, math.isqrt(share * len(time))):
        first = max(min(middle - width // 2, len(time) - width), 0)
        rows.append(np.linspace(first, first + width - 1, share))
    return time.take(np.unique(np.concatenate(rows).round().astype(int)))


def extremes(line: Line, times: Floats) -> tuple[Floats, Floats]:
    """The least and greatest value from each time until the next. NaN if it has no two there."""
    edges = line.time.searchsorted(np.append(times, times[-1]) + line.origin - TIME_SLACK)
    starts, is_thinned = edges.clip(max=len(line.time) - 1), np.diff(edges) > 1
    low, high = (own.reduceat(line.values, starts)[:-1] for own in (np.fmin, np.fmax))
    return np.where(is_thinned, low, np.nan), np.where(is_thinned, high, np.nan)
