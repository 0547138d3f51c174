"""Whether a fitted dry friction sticks, as a real one does, or creeps, as an MJCF's does.

A held robot is searched with friction that sticks, which all engines can do. The file's own law is
taken back if the runs clearly follow it, as those of another MuJoCo simulation do.
"""

from dataclasses import replace

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.sticking import STICKING, sticking_settings
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.space import Space
from gapmeter.sysid.stages import Outcome, Stages

# The share of the error that creeping must leave, to be worth a polish in the slower engine.
_CLEARLY_LESS = 0.9


def with_sticking(train: Replayer, start: Parameters, space: Space) -> Parameters:
    """`start` itself unless a dry friction is free, and nobody has said how it acts."""
    layout = train.layout
    index, is_free = layout.index[STICKING], any(d.kind == "friction" for d in space.dimensions)
    is_settled = layout.stock[index] or index in layout.stated | layout.places_of(start)
    if train.mechanism.shapes or is_settled or not is_free:
        return start
    return replace(start, values=sticking_settings(layout) | dict(start.values))


def creeping(stages: Stages, outcome: Outcome, start: Floats) -> Outcome | None:
    """The same fit under the friction law of `start`, if that is clearly better."""
    structure, named = outcome.structure, stages.named
    space = Space(structure.space.dimensions, start)
    sticks, creeps = (
        Objective(named, own, named.replayer.segments, outcome.timestep)
        for own in (structure.space, space)
    )
    if not named.budget.allows(3):
        return None
    best = min(structure.point, space.nearest_point(start), key=creeps.value)
    if not creeps.value(best) < _CLEARLY_LESS * sticks.value(structure.point):
        return None
    return replace(outcome, structure=replace(structure, space=space, point=best))
