"""For engines that would bring a joint that is past its limit back in one step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.engine import LIMIT_RETURN_SECONDS


@contextmanager
def eased_limits(
    position: Floats, limits: Floats, timestep: float, move: Callable[[int, int, Floats], None]
) -> Iterator[None]:
    """For one step, a limit that a joint has passed goes most of the way to meet it.

    `limits` are (2, lanes, joints), and `move` sets the two of one lane's joint in the engine.
    """
    is_past = (position < limits[0]) | (position > limits[1])
    places = np.argwhere(is_past).tolist() if is_past.any() else []
    for lane, joint in places:
        ends, own = limits[:, lane, joint], position[lane, joint]
        past = own - min(max(own, ends[0]), ends[1])
        move(lane, joint, ends + past * max(0.0, 1 - timestep / LIMIT_RETURN_SECONDS))
    yield
    for lane, joint in places:
        move(lane, joint, limits[:, lane, joint])
