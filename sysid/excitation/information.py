"""How well a motion would determine some parameters: its Fisher information, by simulation."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import FiniteDifferences
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual
from gapmeter.sysid.space import Space
from gapmeter.sysid.strategies import choose_strategy

# Added to the information, as a share of its own diagonal, so that it can be inverted.
_RIDGE = 1e-6


def informations(
    replayer: Replayer, space: Space, free: Sequence[int], timestep: float
) -> list[Floats]:
    """JᵀJ for each run, where J is the Jacobian of its positions per whole range."""
    residual = TrajectoryResidual(replayer, replayer.segments, timestep)
    objective = Objective(residual, space, choose_strategy(replayer.mechanism).difference_step)
    each = (FiniteDifferences(objective.on([part]), free) for part in replayer.segments)
    return [differences.normal_equations(space.start).hessian.sum(axis=0) for differences in each]


def deviations(information: Floats) -> Floats:
    """Of each parameter's estimate, under white noise of size 1; infinite if it has no effect."""
    scale = np.sqrt(information.diagonal())
    felt, spread = scale > 0, np.full(len(scale), np.inf)
    balanced = information[np.ix_(felt, felt)] / np.outer(scale[felt], scale[felt])
    inverse = np.linalg.inv(balanced + _RIDGE * np.eye(len(balanced)))
    spread[felt] = np.sqrt(inverse.diagonal()) / scale[felt]
    return spread
