"""An array that grows as a file is read."""

import mmap

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arrays import Floats

_MAPPED_FROM = 50_000


class GrowingArray:
    """A long one has pages of its own. On the heap, many that grow side by side leave holes."""

    def __init__(self) -> None:
        self._room, self._length = np.empty(0), 0

    def __len__(self) -> int:
        return self._length

    def extend(self, values: ArrayLike) -> None:
        more = np.asarray(values, np.float64)
        end = self._length + len(more)
        if end > len(self._room):
            larger = _untouched(2 * end)
            larger[: self._length] = self.values()
            self._room = larger
        self._room[self._length : end] = more
        self._length = end

    def values(self) -> Floats:
        return self._room[: self._length]


def _untouched(length: int) -> Floats:
    """Pages take no memory until they are written to."""
    if length < _MAPPED_FROM:
        return np.empty(length)
    return np.frombuffer(mmap.mmap(-1, 8 * length, access=mmap.ACCESS_COPY))
