"""The pace of a clock."""

import numpy as np

from gapmeter.arrays import Floats


def usual_step(time: Floats) -> float:
    """The median time between stamps; zero if there is only one."""
    steps = np.sort(np.diff(time))  # Several times faster than NumPy's median.
    return float(steps[(len(steps) - 1) // 2] + steps[len(steps) // 2]) / 2 if len(steps) else 0.0
