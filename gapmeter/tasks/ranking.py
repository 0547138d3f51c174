"""How well simulated success rates stand in for real ones, over the same policies in order."""

from collections.abc import Sequence

import numpy as np


def mmrv(real: Sequence[float], simulated: Sequence[float]) -> float:
    """Mean maximum rank violation (SimplerEnv, 2405.05941); 0 is the right order.

    For each policy, the largest real difference to one that the simulator puts on the wrong side.
    """
    lead, simulated_lead = np.subtract.outer(real, real), np.subtract.outer(simulated, simulated)
    violations = np.abs(lead) * ((lead > 0) != (simulated_lead > 0))
    return float(violations.max(axis=1).mean())


def pearson(real: Sequence[float], simulated: Sequence[float]) -> float | None:
    """None if either side gives every policy the same rate."""
    if min(real) == max(real) or min(simulated) == max(simulated):
        return None
    return float(np.corrcoef(real, simulated)[0, 1])


def mean_absolute_error(real: Sequence[float], simulated: Sequence[float]) -> float:
    return float(np.abs(np.subtract(real, simulated)).mean())
