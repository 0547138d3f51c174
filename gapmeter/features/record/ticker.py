"""Ticks at a fixed rate, and keeps count of how late they come, in constant memory."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_BIN_SECONDS, _BINS = 5e-6, 20_000


@dataclass(frozen=True)
class Timing:
    """Jitter is how long after its due time a tick began, in seconds.

    Attributes:
        missed: Ticks that were left out, because the next was already due.
    """

    ticks: int
    missed: int
    jitter_median: float
    jitter_p99: float
    jitter_max: float


class Ticker:
    def __init__(self, rate: float) -> None:
        self._period, self._counts = 1 / rate, np.zeros(_BINS, np.int64)
        self._missed, self._latest = 0, 0.0
        self.began = 0.0

    def ticks(self, count: int) -> Iterator[int]:
        """Numbers from 0 to `count` − 1, each at its time. Lateness does not add up."""
        self.began, number = time.monotonic(), 0
        while number < count:
            wait = self.began + number * self._period - time.monotonic()
            if wait > 0:
                time.sleep(wait)
            late = max(time.monotonic() - self.began - number * self._period, 0)
            self._counts[min(int(late / _BIN_SECONDS), _BINS - 1)] += 1
            self._latest = max(self._latest, late)
            skipped = min(int(late / self._period), count - 1 - number)
            self._missed += skipped
            yield number + skipped
            number += skipped + 1

    @property
    def timing(self) -> Timing:
        ticks = int(self._counts.sum())
        bins = np.searchsorted(np.cumsum(self._counts), [0.5 * ticks, 0.99 * ticks])
        median, p99 = np.minimum((bins + 1) * _BIN_SECONDS, self._latest).tolist()
        return Timing(ticks, self._missed, median, p99, self._latest)
