"""The ends of each joint's range, for engines and files that want a number at an open end."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues

# In radians or metres. It stands for an end that is open.
NO_LIMIT = 1e6


def joint_stops(values: LaneValues) -> Floats:
    """(lanes, joints, 2): the lowest and highest true position, infinite where there is no stop."""
    return np.stack([values["lower_limit"], values["upper_limit"]], axis=-1)


def closed_ends(stops: Floats) -> Floats:
    return stops.clip(-NO_LIMIT, NO_LIMIT)


def open_ends(stops: Floats) -> Floats:
    """Undo `closed_ends`, also after a shift of the joint's zero."""
    return np.where(np.abs(stops) < NO_LIMIT / 2, stops, np.copysign(np.inf, stops))
