"""When the compiled engine may search in place of the one that the user named."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.progress import Progress
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.motors import MOTORS
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.samples import spread
from gapmeter.sysid.workbench import Workbench

# It pays once one replay of the runs costs the named engine this many seconds, as a fit takes
# hundreds. A user's own motor model is compiled anew for each fit.
_PAYS_SECONDS, _PAYS_UNCACHED_SECONDS = 0.02, 0.2
# Engines that differ by this share of the error leave a polish its square over 2 to gain: 0.5%.
_AGREEMENT = 0.1
_COMPARISON_SECONDS = 5.0


def faster_replayer(bench: Workbench) -> Replayer:
    """The same runs in single precision, or the same replayer if that does not apply or pay.

    The choice never rests on a timing or on the cache, so that a seeded fit repeats.
    """
    replayer = bench.replayer
    mechanism, is_cached = replayer.mechanism, replayer.layout.motor in MOTORS.values()
    seconds = replayer.cost(sum(part.duration for part in replayer.segments) / mechanism.timestep)
    pays = seconds >= (_PAYS_SECONDS if is_cached else _PAYS_UNCACHED_SECONDS)
    if mechanism.features or replayer.engine.is_compiled or not pays:
        return replayer
    bench.report(Progress("compile", 0.0))
    from gapmeter.simulators.engines.compiled.engine import SingleEngine

    try:
        return replayer.in_engine(SingleEngine)
    except InputError:  # The motor model does not compile.
        return replayer


def agrees(objective: Objective, named: Workbench, point: Floats) -> bool:
    """Whether the named engine replays this point alike, for all that a fit could tell."""
    steps = sum(part.duration for part in objective.segments) / objective.timestep
    share = _COMPARISON_SECONDS / named.replayer.cost(steps)
    count = max(int(share * len(objective.segments)), 1)
    sample = replace(objective, segments=spread(named.replayer, objective.segments, count))
    vector = objective.space.vector(point)[None]

    def squares(piece: Sequence[Segment]) -> Floats:
        own, other = (
            bench.replayer.errors(vector, piece, objective.timestep).astype(float).ravel()
            for bench in (named, objective.bench)
        )
        other -= own
        return np.array([other @ other, own @ own])

    difference, error = np.sum(replace(sample, bench=named).piecewise("agree", vector, squares), 0)
    return bool(difference <= _AGREEMENT**2 * error)
