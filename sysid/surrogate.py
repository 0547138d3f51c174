"""When the compiled engine may search as a surrogate for the one that the user named."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.motors import MOTORS
from gapmeter.sysid.optimizers.least_squares import Iterate
from gapmeter.sysid.residuals.residual import Residual
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual
from gapmeter.sysid.windows import subsample

# It pays once one replay of the runs costs the named engine this many seconds, as a fit takes
# hundreds. A user's own motor model is compiled anew for each fit.
_PAYS_SECONDS, _PAYS_UNCACHED_SECONDS = 0.02, 0.2
# If the engines differ by this share of the error, a refit could gain half its square: 0.5%.
_AGREEMENT = 0.1
_COMPARISON_SECONDS = 5.0


def surrogate_for(replayer: Replayer, report: OnProgress) -> Replayer:
    """The same runs in single precision, or the same replayer if that does not apply or pay.

    The choice never rests on a timing or on the cache, so that a seeded fit repeats.
    """
    mechanism, is_cached = replayer.mechanism, replayer.layout.motor in MOTORS.values()
    seconds = replayer.cost(sum(part.duration for part in replayer.segments) / mechanism.timestep)
    pays = seconds >= (_PAYS_SECONDS if is_cached else _PAYS_UNCACHED_SECONDS)
    if mechanism.features or replayer.engine.is_compiled or not pays:
        return replayer
    report(Progress("compile", 0.0))
    from gapmeter.simulators.engines.compiled.engine import SingleEngine

    try:
        return replayer.in_engine(SingleEngine)
    except InputError:  # The motor model does not compile.
        return replayer


def agrees(surrogate: TrajectoryResidual, named: Replayer, solution: Iterate) -> bool:
    """Whether the named engine replays the solution alike, for all that a fit could tell."""
    reference = replace(surrogate, replayer=named)
    count = max(int(_COMPARISON_SECONDS / reference.cost() * len(reference.segments)), 1)
    sample = reference.on(subsample(named, reference.segments, count))
    objective = replace(solution.objective, residual=sample)
    vector = objective.space.vector(solution.point)[None]

    def squares(chunk: Residual) -> Floats:
        own = chunk.errors(vector).astype(float).ravel()
        other = surrogate.on(chunk.segments).errors(vector).astype(float).ravel()
        other -= own
        return np.array([other @ other, own @ own])

    difference, error = np.sum(objective.in_chunks("agree", vector, squares), axis=0)
    return bool(difference <= _AGREEMENT**2 * error)
