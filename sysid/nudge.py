"""Finds the parameters that change nothing, on which any fit would "converge" at once."""

from collections.abc import Sequence

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.sysid.objective import Objective

# In radians or metres: far below any encoder's step, and above the solvers' own noise.
_NO_CHANGE = 1e-6


def without_effect(objective: Objective, point: Floats, dimensions: Sequence[int]) -> list[int]:
    """Those that move no scored joint when set near either end of their range.

    Empty if the budget cannot pay for finding out.
    """
    idle = list(dimensions)
    for unit in (0.8, 0.2):
        if not idle or not objective.budget.allows(objective.response_cost(idle)):
            return []
        moved = objective.space.from_unit(np.full(len(point), unit))
        response = objective.response(point, moved, idle)
        idle = [
            index
            for index in idle
            if np.abs(response.changes[index][:, response.reach[index]]).max() < _NO_CHANGE
        ]
    return idle
