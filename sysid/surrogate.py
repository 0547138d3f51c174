"""When the compiled engine may search as a surrogate for the one that the user named."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.playback.deviation import deviations, is_measured
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.motors import MOTORS
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual

# It pays once one replay of the runs costs the named engine this many seconds, as a fit takes
# hundreds. A user's own motor model is compiled anew for each fit.
_PAYS_SECONDS, _PAYS_UNCACHED_SECONDS = 0.02, 0.2
# If the engines differ by this share of the error, a refit could gain half its square: 0.5%.
_AGREEMENT = 0.1


def surrogate_for(replayer: Replayer, report: OnProgress, work: float = 1.0) -> Replayer:
    """The same runs in single precision, or the same replayer if that does not apply or pay.

    `work` is how many times a fit's replays are to come. The choice never rests on a timing or on
    the cache, so that a seeded fit repeats.
    """
    mechanism, is_cached = replayer.mechanism, replayer.layout.motor in MOTORS.values()
    seconds = replayer.cost(sum(part.duration for part in replayer.segments) / mechanism.timestep)
    pays = work * seconds >= (_PAYS_SECONDS if is_cached else _PAYS_UNCACHED_SECONDS)
    if mechanism.features or mechanism.coupled_motors or replayer.engine.is_compiled or not pays:
        return replayer
    report(Progress("compile", 0.0))
    from gapmeter.simulators.engines.compiled.engine import SingleEngine

    try:
        return replayer.in_engine(SingleEngine)
    except InputError:  # The motor model does not compile.
        return replayer


def agrees(surrogate: TrajectoryResidual, named: Replayer, vector: Floats) -> bool:
    """Whether the named engine replays the solution alike, for all that a fit could tell.

    Its replay costs nothing more, as the fit's result is later scored on the same one.
    """
    difference = error = 0.0
    others = surrogate.errors(vector[None])[0].T
    for trace in named.replay(vector, surrogate.timestep):
        track, rows = named.runs[trace.segment.run].track, trace.segment.span
        own = deviations(track, rows, trace.position, trace.pose) * named.weights
        own[~is_measured(track, rows)] = 0
        other, others = np.split(others, [len(own)])
        difference += np.square(other - own).sum()
        error += np.square(own).sum()
    return bool(difference <= _AGREEMENT**2 * error)
