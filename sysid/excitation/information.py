"""How well a motion would determine some parameters: its Fisher information, by simulation."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.checkpoint import Checkpoint
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.response import Probe
from gapmeter.sysid.space import Space
from gapmeter.sysid.workbench import Workbench

# Added to the information, as a share of its own diagonal, so that it can be inverted.
_RIDGE = 1e-6


def bench_of(replayer: Replayer) -> Workbench:
    return Workbench(replayer, Budget(None, None), Checkpoint(), lambda _: None)


def informations(
    replayer: Replayer, space: Space, free: Sequence[int], timestep: float
) -> list[Floats]:
    """GᵀG for each run, where G holds the slopes of its positions in shares of each range."""
    bench = bench_of(replayer)
    probes = (Probe(Objective(bench, space, [part], timestep), free) for part in replayer.segments)
    return [probe.slopes(space.start).curvature.sum(axis=0) for probe in probes]


def deviations(information: Floats) -> Floats:
    """Of each parameter's estimate, under white noise of size 1; infinite if it has no effect."""
    scale = np.sqrt(information.diagonal())
    felt, spread = scale > 0, np.full(len(scale), np.inf)
    balanced = information[np.ix_(felt, felt)] / np.outer(scale[felt], scale[felt])
    inverse = np.linalg.inv(balanced + _RIDGE * np.eye(len(balanced)))
    spread[felt] = np.sqrt(inverse.diagonal()) / scale[felt]
    return spread
