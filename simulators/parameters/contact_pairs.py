"""A pair of materials has the values of `contact.*`, except where its own are finite."""

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.simulators.actuators.law import LaneValues


def has_own_values(values: LaneValues) -> Flags:
    """(lanes, pairs)."""
    has_own: Flags = np.isfinite(values["pair_friction"]) | np.isfinite(values["pair_stiffness"])
    return has_own
