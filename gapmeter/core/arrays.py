"""Array type aliases, and the stretches of a mask."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]


def stretches(flags: Flags) -> tuple[Ints, Ints]:
    """Where each run of true values starts, and where it stops."""
    closed = np.concatenate([[False], flags, [False]])
    edges = np.flatnonzero(closed[1:] != closed[:-1])
    return edges[::2], edges[1::2]
