"""The second half of a fit: to the best point on all the runs, and the intervals there."""

import math
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.playback.losses import Loss
from gapmeter.playback.segments import Segment
from gapmeter.sysid import surface
from gapmeter.sysid.model_choice import Structure
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.polish import MAX_STEPS, Descent, polish
from gapmeter.sysid.response import Probe
from gapmeter.sysid.samples import all_blocks, probe_windows, spread
from gapmeter.sysid.search import search_all
from gapmeter.sysid.stages import SEARCH_WINDOWS, Outcome, Stages
from gapmeter.sysid.surrogate import agrees
from gapmeter.sysid.uncertainty import Uncertainty, estimate_uncertainty
from gapmeter.sysid.weak_directions import check_weak_directions

_REFINE_WINDOWS = 24
# In seconds of one core: a set of slopes that is cheap enough for central differences, and what
# the last polish may spend over all its steps.
_CHEAP_SECONDS, _POLISH_SECONDS = 5.0, 300.0
# Likewise, what a sample may cost that shows how rough the slopes are.
_SAMPLE_SECONDS = 1.0
# What checking the slopes may spend, past its first pass.
_CHECK_SECONDS = 60.0
# What the replays for one surface may spend.
_CLOUD_SECONDS = 200.0
_MIN_POLISH_STEPS, _ENOUGH_STEPS = 3, 7
_WARM_UP_SECONDS, _WARM_UP_STEPS = 10.0, 10


def settle(stages: Stages, outcome: Outcome, stage: str, with_intervals: bool) -> Outcome:
    """To the best point on all of this bench's runs."""
    structure = outcome.structure
    if not structure.active:
        return outcome
    objective = stages.objective(structure, stages.replayer.segments)
    if stages.plan.polish and _needs_surface(stages, structure):
        return _settle_on_surface(stages, outcome, objective)
    if stages.plan.polish:
        objective, descent = _polish(stages, objective, structure, stage)
    else:
        objective = stages.under_loss(objective, structure.point)
        sample = replace(objective, segments=_refine_segments(stages))
        point = search_all(sample, structure.point, structure.active, stages.plan.seed)
        descent = Descent(point, math.nan)
    structure = replace(structure, point=descent.point)
    name = stages.replayer.engine.name
    engines = (*(earlier for earlier in outcome.engines if earlier != name), name)
    outcome = replace(outcome, structure=structure, timestep=objective.timestep, engines=engines)
    stood_in = stages.replayer is not stages.named.replayer
    if stood_in and not agrees(objective, stages.named, descent.point):
        named = Stages(stages.named, replace(stages.plan, compiled=False), stages.fitted_at)
        return settle(named, outcome, stage, with_intervals)
    uncertainty = _uncertainty(stages, objective, structure, descent) if with_intervals else None
    return replace(outcome, uncertainty=uncertainty)


def settled_at(stages: Stages, outcome: Outcome, point: Floats) -> Outcome:
    """The same structure at another point, with the intervals that hold there."""
    structure = replace(outcome.structure, point=point)
    if not structure.active or np.array_equal(point, outcome.structure.point):
        return outcome
    if _needs_surface(stages, structure):
        return replace(outcome, structure=structure, uncertainty=None)
    objective = stages.under_loss(stages.objective(structure, stages.replayer.segments), point)
    uncertainty = _uncertainty(stages, objective, structure, Descent(point, math.nan))
    return replace(outcome, structure=structure, uncertainty=uncertainty)


def _needs_surface(stages: Stages, structure: Structure) -> bool:
    is_small = len(structure.active) <= surface.MAX_DIMENSIONS
    return bool(stages.replayer.mechanism.shapes) and is_small and stages.loss != "delta"


def _settle_on_surface(stages: Stages, outcome: Outcome, whole: Objective) -> Outcome:
    structure, replayer = outcome.structure, stages.replayer
    steps = sum(segment.duration for segment in whole.segments) / whole.timestep
    share = _CLOUD_SECONDS / (surface.cloud_size(len(structure.active)) * replayer.cost(steps))
    sample = probe_windows(replayer, SEARCH_WINDOWS)
    segments = spread(replayer, whole.segments, max(int(share * len(whole.segments)), len(sample)))
    objective = stages.under_loss(replace(whole, segments=segments), structure.point)
    point, uncertainty = surface.settle_on_surface(
        objective, sample, structure.point, structure.active, stages.plan.seed
    )
    structure = replace(structure, point=point)
    return replace(outcome, structure=structure, timestep=whole.timestep, uncertainty=uncertainty)


def _polish(
    stages: Stages, objective: Objective, structure: Structure, stage: str
) -> tuple[Objective, Descent]:
    active = structure.active
    affordable = int(_POLISH_SECONDS / stages.slope_seconds(objective, structure))
    steps = min(max(affordable, _MIN_POLISH_STEPS), MAX_STEPS)
    point = structure.point
    if affordable < _ENOUGH_STEPS:
        point, steps = _warmed_up(stages, objective, structure, stage), _MIN_POLISH_STEPS
    descent = polish(objective, point, active, stage, steps)
    # A lighter model than the search found needs a shorter step.
    while not stages.budget.ran_out:
        timestep = stages.timestep(structure.space.vector(descent.point))
        if timestep >= objective.timestep:
            break
        objective = replace(objective, timestep=timestep)
        descent = polish(objective, descent.point, active, stage, steps)
    # The robust scale is taken twice, as outliers inflate it at first.
    for _ in range({"rmse": 0, "delta": 1, "robust": 2}[stages.loss]):
        objective = stages.under_loss(objective, descent.point)
        descent = polish(objective, descent.point, active, stage, steps)
    return objective, descent


def _warmed_up(stages: Stages, whole: Objective, structure: Structure, stage: str) -> Floats:
    """Goes most of the way on a sample that includes the blocks with the worst errors."""
    point = structure.point
    if not stages.budget.allows(3):
        return point
    usual = stages.affordable_blocks(whole, structure, _WARM_UP_SECONDS)[0]
    blocks = all_blocks(stages.replayer)
    errors = replace(whole, segments=blocks).segment_totals(point[None])[0]
    worst = [blocks[index] for index in np.argsort(-errors)[: len(usual) // 3]]
    sample = {(block.run, block.start): block for block in (*usual, *worst)}
    objective = replace(whole, segments=list(sample.values()))
    warm = polish(objective, point, structure.active, stage, _WARM_UP_STEPS).point
    points = np.array([point, warm])
    better: Floats = points[whole.values(points).argmin()]
    return better


def _uncertainty(
    stages: Stages, objective: Objective, structure: Structure, descent: Descent
) -> Uncertainty | None:
    if stages.replayer.mechanism.shapes:  # Slopes through impacts would give false confidence.
        return None
    slopes = descent.slopes
    if objective.loss.kind == "delta":  # One row decides Δ, which gives no spread to learn from.
        objective, slopes = replace(objective, loss=Loss()), None
    probe = Probe(objective, structure.active)
    central = stages.slope_seconds(objective, structure) < _CHEAP_SECONDS
    ran_out = stages.budget.ran_out
    if (central or slopes is None) and stages.budget.allows((1 + central) * probe.cost):
        stages.bench.report(Progress("intervals", 0.0))
        slopes = probe.slopes(structure.point, central)
    uncertainty = None
    if slopes is not None:
        sample = (
            None if central else stages.affordable_blocks(objective, structure, _SAMPLE_SECONDS)[0]
        )
        passes = max(int(_CHECK_SECONDS / stages.slope_seconds(objective, structure)), 1)
        slopes, unchecked = check_weak_directions(
            objective, structure.point, structure.active, slopes, sample, passes
        )
        uncertainty = estimate_uncertainty(objective, slopes, structure.active, unchecked)
    stages.budget.ran_out = ran_out
    return uncertainty


def _refine_segments(stages: Stages) -> list[Segment]:
    """The runs themselves, unless a sample of windows is much cheaper."""
    runs, windows = stages.replayer.segments, probe_windows(stages.replayer, _REFINE_WINDOWS, 2)
    whole, sample = (sum(part.duration for part in parts) for parts in (runs, windows))
    return runs if whole <= 1.5 * sample else windows
