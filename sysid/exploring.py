"""The first half of a fit: nudge, regress, search on short windows, and choose a model."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.playback.timestep import motor_gains
from gapmeter.sysid.choices import SpaceBuilder
from gapmeter.sysid.model_choice import Structure, choose_model
from gapmeter.sysid.nudge import without_effect
from gapmeter.sysid.objective import Objective, needed_step
from gapmeter.sysid.regression import regressed_point
from gapmeter.sysid.results import TermTrial
from gapmeter.sysid.samples import probe_windows
from gapmeter.sysid.search import search_tied
from gapmeter.sysid.space import Space
from gapmeter.sysid.stages import SEARCH_WINDOWS, Outcome, Stages

# Shares of what is left of a budget.
_SEARCH_SHARE, _CHOICE_SHARE = 0.3, 0.5
# What model choice spends on one set of slopes, in seconds of one core.
_CHOICE_SECONDS = 3.0
# Before the search, errors are taken to be going to shrink to this share.
_FAR_FROM_BEST = 0.25


def explore(stages: Stages, chooser: SpaceBuilder) -> Outcome:
    """From the start to a structure and a point near its best."""
    space = chooser.space()
    structure = Structure(space, _with_working_armature(stages, space, space.start))
    stages.bench.report(Progress("nudge", 0.0))
    probe = stages.objective(structure, probe_windows(stages.replayer, SEARCH_WINDOWS))
    with stages.budget.share(0.5):
        idle = without_effect(probe, structure.point, range(len(space)))
    structure = replace(structure, idle=tuple(idle or ()))
    structure = _from_regression(stages, probe, structure)
    if stages.plan.search:
        with stages.budget.share(_SEARCH_SHARE):
            if stages.replayer.mechanism.shapes and stages.loss == "robust":
                probe = stages.under_loss(probe, structure.point, _FAR_FROM_BEST)
            point = search_tied(probe, structure.point, structure.active, stages.plan.seed)
        structure = replace(structure, point=point)
    # What did nothing at the start, or within the windows, may matter now.
    whole = stages.objective(structure, stages.replayer.segments)
    if idle:
        idle = without_effect(whole, structure.point, idle)
        structure = replace(structure, idle=tuple(idle or ()))
    terms: list[TermTrial] = []
    # Under contact, chance would decide which terms seem to help.
    if stages.plan.chooses_model and not stages.replayer.mechanism.shapes:
        with stages.budget.share(_CHOICE_SHARE):
            structure, terms = _choose_model(stages, whole, structure, chooser)
    engines = (stages.replayer.engine.name,)
    return Outcome(structure, whole.timestep, tuple(terms), idle is not None, engines)


def widen(stages: Stages, outcome: Outcome) -> Outcome:
    """Carry an outcome over from fewer runs, in which a parameter may have had no effect."""
    structure = outcome.structure
    whole = stages.objective(structure, stages.replayer.segments)
    idle = without_effect(whole, structure.point, structure.idle)
    return (
        outcome
        if idle is None
        else replace(outcome, structure=replace(structure, idle=tuple(idle)))
    )


def _with_working_armature(stages: Stages, space: Space, point: Floats) -> Floats:
    """That point, with enough armature for the model's own step. A URDF has none."""
    replayer, point = stages.replayer, point.copy()
    step = stages.fitted_at or replayer.mechanism.timestep
    if needed_step(replayer, space.vector(point), stages.fitted_at) >= step:
        return point
    values = replayer.layout.unpack(space.vector(point)[None])
    for run in range(len(replayer.runs)):
        kp, kd = motor_gains(replayer, run, values)
        needed = step * kd + 2 * step**2 * kp
        for place, dimension in enumerate(space.dimensions):
            if dimension.kind == "armature":
                joints = [replayer.layout.parameters[i].joint for i in dimension.indices]
                point[place] = max(point[place], needed[joints].max())
    return space.clip(point)


def _from_regression(stages: Stages, probe: Objective, structure: Structure) -> Structure:
    if stages.replayer.mechanism.features or not (structure.active and stages.budget.allows(2)):
        return structure
    start = structure.point
    guess = regressed_point(stages.replayer, probe.segments, probe.space, start, structure.active)
    points = np.array([start, _with_working_armature(stages, probe.space, guess)])
    values = probe.values(points)
    best = probe.with_usable_best(points, values, values[0]).argmin()
    return replace(structure, point=points[best])


def _choose_model(
    stages: Stages, whole: Objective, structure: Structure, chooser: SpaceBuilder
) -> tuple[Structure, list[TermTrial]]:
    fitting, validation = stages.affordable_blocks(whole, structure, _CHOICE_SECONDS)
    if not validation:
        return structure, []
    objective = replace(whole, segments=fitting)
    if stages.loss == "robust":
        objective = stages.under_loss(objective, structure.point)

    def is_stable(vector: Floats, timestep: float) -> bool:
        return needed_step(stages.replayer, vector, timestep) == timestep

    return choose_model(objective, validation, structure, chooser, is_stable)
