"""An array that grows as a file is read."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arrays import Floats
from gapmeter.recordings.recording import MAX_VALUES, constant


class GrowingArray:
    """It is sized from the share of the file that has been read, so it is seldom copied.

    While all its values are the same, as a gain's often are, it only counts them.
    """

    def __init__(self, share_read: Callable[[], float]) -> None:
        self._share_read = share_read
        self._buffer: Floats | None = None
        self._length, self._first = 0, np.nan

    def __len__(self) -> int:
        return self._length

    def extend(self, values: ArrayLike) -> None:
        more = np.asarray(values, np.float64)
        if not self._length and len(more):
            self._first = more[0]
        end = self._length + len(more)
        if self._buffer is not None or (more != self._first).any():
            if self._buffer is None or end > len(self._buffer):
                # Spare room takes no memory until it is written to.
                larger = np.empty(max(end, min(int(1.1 * end / self._share_read()), MAX_VALUES)))
                larger[: self._length] = self.values()
                self._buffer = larger
            self._buffer[self._length : end] = more
        self._length = end

    def values(self) -> Floats:
        if self._buffer is None:
            return constant(self._first, self._length)
        return self._buffer[: self._length]
