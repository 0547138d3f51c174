"""Tries richer structures in order, and keeps each only if it helps on blocks not fitted on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.playback.segments import Segment
from gapmeter.sysid.choices import SpaceBuilder
from gapmeter.sysid.nudge import without_effect
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.polish import Descent, descend, polish
from gapmeter.sysid.results import TermTrial
from gapmeter.sysid.space import Space
from gapmeter.sysid.terms import Term, richer_terms

# A term must cut the validation loss by this share, and by this share of the motion itself, so
# that it is not kept for mopping up the integrator's error on near-perfect data.
_GAIN, _GAIN_OF_MOTION = 0.03, 3e-4
# A trial is dropped once a step leaves it short of this gain on its own blocks.
_PROMISE = 0.01
_TRIAL_STEPS = 5
# The validation loss over the fitted one.
_OVERFITTED = 2.0


@dataclass(frozen=True, eq=False)
class Structure:
    """A search space, the best point in it so far, and its dimensions that have no effect."""

    space: Space
    point: Floats
    idle: tuple[int, ...] = ()

    @property
    def active(self) -> list[int]:
        return [index for index in range(len(self.space)) if index not in self.idle]


def choose_model(
    objective: Objective,
    validation: list[Segment],
    structure: Structure,
    chooser: SpaceBuilder,
    is_stable: Callable[[Floats, float], bool],
) -> tuple[Structure, list[TermTrial]]:
    """`objective` is on the blocks to fit on. Only the runs given for training are in either."""
    bench = objective.bench
    fitted = polish(objective, structure.point, structure.active, "settle")
    if not math.isfinite(fitted.value):
        return structure, []
    searched, structure = structure, replace(structure, point=fitted.point)
    score = replace(objective, segments=validation).value(fitted.point)
    terms, trials = richer_terms(bench.replayer, chooser.joints), list[TermTrial]()
    for number, term in enumerate(terms):
        if score * _GAIN < 0.1 * _GAIN_OF_MOTION * bench.motion or bench.budget.ran_out:
            break
        richer = _with_term(structure, term, chooser, trials)
        if richer is None:
            continue
        bench.report(Progress("choose", number / len(terms), score))
        trial = replace(objective, space=richer.space)
        best = _try(trial, richer, fitted.value)
        new_score = None
        if best is not None and is_stable(richer.space.vector(best.point), objective.timestep):
            new_score = replace(trial, segments=validation).value(best.point)
        needed = max(_GAIN * score, _GAIN_OF_MOTION * bench.motion)
        kept = new_score is not None and new_score < score - needed
        unstable = best is not None and (new_score is None or math.isinf(new_score))
        added = tuple(item.name for item in richer.space.dimensions[len(structure.space) :])
        trials.append(
            TermTrial(term.name, added, score, None if unstable else new_score, kept, unstable)
        )
        if kept and best is not None and new_score is not None:
            richer = _pruned(trial, replace(richer, point=best.point), len(structure.space))
            structure, fitted, score = richer, best, new_score
    # A joint that hardly moves in the sample may have ended on a plateau that it cannot leave.
    is_overfitted = score > _OVERFITTED * fitted.value and not any(trial.kept for trial in trials)
    return searched if is_overfitted else structure, trials


def _with_term(
    structure: Structure, term: Term, chooser: SpaceBuilder, trials: list[TermTrial]
) -> Structure | None:
    """None if the term does not apply here, or adds nothing that is not already free."""
    if term.after and not any(trial.term == term.after and trial.kept for trial in trials):
        return None
    taken = {index for item in structure.space.dimensions for index in item.indices}
    added = chooser.dimensions(term.selections, taken, as_trial=True)
    if not added:
        return None
    space = Space([*structure.space.dimensions, *added], structure.space.base)
    point = np.concatenate([structure.point, [item.start for item in added]])
    return Structure(space, point, structure.idle)


def _pruned(objective: Objective, structure: Structure, first_new: int) -> Structure:
    """Without the parts of a new term that do nothing, such as a centre of mass along its axis."""
    space = structure.space
    useless = without_effect(objective, structure.point, range(first_new, len(space))) or ()
    kept = [index for index in range(len(space)) if index not in useless]
    smaller = Space([space.dimensions[index] for index in kept], space.base)
    return Structure(smaller, structure.point[kept], structure.idle)


def _try(objective: Objective, structure: Structure, to_beat: float) -> Descent | None:
    """None if the term does not even help on the blocks that it is fitted on."""
    goal, last = (1 - _PROMISE) * to_beat, None
    steps = descend(objective, structure.point, structure.active)
    for number, state in zip(range(_TRIAL_STEPS + 1), steps, strict=False):
        # A term that starts switched on sets the fit back at first, so it gets a step more.
        is_catching_up = number == 1 and last is not None and last.value > to_beat / (1 - _PROMISE)
        last = state
        if number and state.value > goal and not is_catching_up:
            break
    return last if last is not None and last.value <= goal else None
