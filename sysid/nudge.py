"""Finds the parameters that change nothing, on which any fit would "converge" at once."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.response import Probe


def without_effect(
    objective: Objective, point: Floats, dimensions: Sequence[int]
) -> list[int] | None:
    """Those that move no scored joint when set near either end of their range.

    None if the budget cannot pay for finding out.
    """
    idle, noise = list(dimensions), objective.bench.replayer.engine.resolution
    for unit in (0.8, 0.1):
        if not idle:
            break
        probe = Probe(objective, idle)
        if not objective.bench.budget.allows(probe.cost):
            return None
        changes = probe.largest_changes(point, objective.space.from_unit(np.full(len(point), unit)))
        idle = [index for index, change in zip(idle, changes, strict=True) if change < noise]
    return idle
