"""The order of a fit: nudge, search on short windows, choose a model, polish, take intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.playback.losses import Loss
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.timestep import choose_timestep, motor_gains
from gapmeter.sysid import surface
from gapmeter.sysid.budget import Progress
from gapmeter.sysid.choices import Chooser
from gapmeter.sysid.model_choice import Structure, choose_model
from gapmeter.sysid.nudge import without_effect
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.plan import Plan
from gapmeter.sysid.polish import MAX_STEPS, Descent, polish
from gapmeter.sysid.regression import regressed_point
from gapmeter.sysid.response import Probe
from gapmeter.sysid.results import TermTrial
from gapmeter.sysid.samples import all_blocks, probe_windows, split_blocks, spread
from gapmeter.sysid.search import search_all, search_tied
from gapmeter.sysid.space import Space
from gapmeter.sysid.uncertainty import Uncertainty, estimate_uncertainty
from gapmeter.sysid.understudy import agrees, faster_replayer
from gapmeter.sysid.weak_directions import check_weak_directions
from gapmeter.sysid.workbench import Workbench

_SEARCH_WINDOWS, _REFINE_WINDOWS = 12, 24
# Shares of what is left of a budget.
_SEARCH_SHARE, _CHOICE_SHARE = 0.3, 0.5
# In seconds of one core for one set of slopes: what model choice spends, what counts as cheap
# enough for central differences, and what the last polish may spend over all its steps.
_CHOICE_SECONDS, _CHEAP_SECONDS, _POLISH_SECONDS = 3.0, 5.0, 300.0
# Likewise, what a sample may cost that shows how rough the slopes are.
_SAMPLE_SECONDS = 1.0
# What checking the slopes may spend, past its first pass.
_CHECK_SECONDS = 60.0
# What the replays for one surface may spend.
_CLOUD_SECONDS = 200.0
_FEWEST_POLISH_STEPS, _ENOUGH_STEPS = 3, 7
_WARM_UP_SECONDS, _WARM_UP_STEPS = 10.0, 10
# A robust loss turns linear at this many median errors.
_ROBUST_SCALE = 2.0
# Before the search, errors are taken to be going to shrink to this share.
_FAR_FROM_BEST = 0.25


@dataclass(frozen=True, eq=False)
class Outcome:
    structure: Structure
    timestep: float
    terms: tuple[TermTrial, ...]
    was_nudged: bool
    engines: tuple[str, ...]
    uncertainty: Uncertainty | None = None


def loss_for(replayer: Replayer, plan: Plan) -> str:
    """A body that tips onto another face is an outlier, on which the RMSE would spend all."""
    return plan.loss or ("rmse" if replayer.scored.any() else "robust")


class Stages:
    """`fitted_at` is the time step that came with the start values, if any."""

    def __init__(self, bench: Workbench, plan: Plan, fitted_at: float | None) -> None:
        self._named, self._plan, self._fitted_at = bench, plan, fitted_at
        self._replayer = faster_replayer(bench) if plan.compiled else bench.replayer
        self._bench, self._budget = replace(bench, replayer=self._replayer), bench.budget
        self._loss = loss_for(bench.replayer, plan)

    def explore(self, chooser: Chooser) -> Outcome:
        """From the start to a structure and a point near its best."""
        space = chooser.space()
        structure = Structure(space, self._with_working_armature(space))
        self._bench.report(Progress("nudge", 0.0))
        probe = self._objective(structure, probe_windows(self._replayer, _SEARCH_WINDOWS))
        with self._budget.share(0.5):
            idle = without_effect(probe, structure.point, range(len(space)))
        structure = replace(structure, idle=tuple(idle or ()))
        structure = self._from_regression(probe, structure)
        if self._plan.search:
            with self._budget.share(_SEARCH_SHARE):
                if self._replayer.mechanism.shapes and self._loss == "robust":
                    probe = self._under_loss(probe, structure.point, _FAR_FROM_BEST)
                point = search_tied(probe, structure.point, structure.active, self._plan.seed)
            structure = replace(structure, point=point)
        # What did nothing at the start, or within the windows, may matter now.
        whole = self._objective(structure, self._replayer.segments)
        if idle:
            idle = without_effect(whole, structure.point, idle)
            structure = replace(structure, idle=tuple(idle or ()))
        terms: list[TermTrial] = []
        # Under contact, chance would decide which terms seem to help.
        if self._plan.chooses_model and not self._replayer.mechanism.shapes:
            with self._budget.share(_CHOICE_SHARE):
                structure, terms = self._choose_model(whole, structure, chooser)
        engines = (self._replayer.engine.name,)
        return Outcome(structure, whole.timestep, tuple(terms), idle is not None, engines)

    def widen(self, outcome: Outcome) -> Outcome:
        """Carry an outcome over from fewer runs, in which a parameter may have had no effect."""
        structure = outcome.structure
        whole = self._objective(structure, self._replayer.segments)
        idle = without_effect(whole, structure.point, structure.idle)
        return (
            outcome
            if idle is None
            else replace(outcome, structure=replace(structure, idle=tuple(idle)))
        )

    def settle(self, outcome: Outcome, stage: str, with_intervals: bool) -> Outcome:
        """To the best point on all of this bench's runs."""
        structure = outcome.structure
        if not structure.active:
            return outcome
        objective = self._objective(structure, self._replayer.segments)
        if self._plan.polish and self._needs_surface(structure):
            return self._settle_on_surface(outcome, objective)
        if self._plan.polish:
            objective, descent = self._polish(objective, structure, stage)
        else:
            objective = self._under_loss(objective, structure.point)
            sample = replace(objective, segments=self._refine_segments())
            point = search_all(sample, structure.point, structure.active, self._plan.seed)
            descent = Descent(point, math.nan)
        structure = replace(structure, point=descent.point)
        name = self._replayer.engine.name
        engines = (*(earlier for earlier in outcome.engines if earlier != name), name)
        outcome = replace(
            outcome, structure=structure, timestep=objective.timestep, engines=engines
        )
        stood_in = self._replayer is not self._named.replayer
        if stood_in and not agrees(objective, self._named, descent.point):
            named = Stages(self._named, replace(self._plan, compiled=False), self._fitted_at)
            return named.settle(outcome, stage, with_intervals)
        uncertainty = self._uncertainty(objective, structure, descent) if with_intervals else None
        return replace(outcome, uncertainty=uncertainty)

    def at(self, outcome: Outcome, point: Floats) -> Outcome:
        """The same structure at another point, with the intervals that hold there."""
        structure = replace(outcome.structure, point=point)
        if not structure.active or np.array_equal(point, outcome.structure.point):
            return outcome
        if self._needs_surface(structure):
            return replace(outcome, structure=structure, uncertainty=None)
        objective = self._under_loss(self._objective(structure, self._replayer.segments), point)
        uncertainty = self._uncertainty(objective, structure, Descent(point, math.nan))
        return replace(outcome, structure=structure, uncertainty=uncertainty)

    def _from_regression(self, probe: Objective, structure: Structure) -> Structure:
        if self._replayer.mechanism.features or not (structure.active and self._budget.allows(2)):
            return structure
        start = structure.point
        guess = regressed_point(
            self._replayer, probe.segments, probe.space, start, structure.active
        )
        points = np.array([start, guess])
        return replace(structure, point=points[probe.values(points).argmin()])

    def _needs_surface(self, structure: Structure) -> bool:
        is_small = len(structure.active) <= surface.MOST_DIMENSIONS
        return bool(self._replayer.mechanism.shapes) and is_small and self._loss != "delta"

    def _settle_on_surface(self, outcome: Outcome, whole: Objective) -> Outcome:
        structure, replayer = outcome.structure, self._replayer
        steps = sum(segment.duration for segment in whole.segments) / whole.timestep
        share = _CLOUD_SECONDS / (surface.cloud_size(len(structure.active)) * replayer.cost(steps))
        sample = probe_windows(replayer, _SEARCH_WINDOWS)
        segments = spread(
            replayer, whole.segments, max(int(share * len(whole.segments)), len(sample))
        )
        objective = self._under_loss(replace(whole, segments=segments), structure.point)
        point, uncertainty = surface.settle_on_surface(
            objective, sample, structure.point, structure.active, self._plan.seed
        )
        structure = replace(structure, point=point)
        return replace(
            outcome, structure=structure, timestep=whole.timestep, uncertainty=uncertainty
        )

    def _polish(
        self, objective: Objective, structure: Structure, stage: str
    ) -> tuple[Objective, Descent]:
        active = structure.active
        affordable = int(_POLISH_SECONDS / self._slope_seconds(objective, structure))
        steps = min(max(affordable, _FEWEST_POLISH_STEPS), MAX_STEPS)
        point = structure.point
        if affordable < _ENOUGH_STEPS:
            point, steps = self._warmed_up(objective, structure, stage), _FEWEST_POLISH_STEPS
        descent = polish(objective, point, active, stage, steps)
        # A lighter model than the search found needs a shorter step.
        while not self._budget.ran_out:
            timestep = self._timestep(structure.space.vector(descent.point))
            if timestep >= objective.timestep:
                break
            objective = replace(objective, timestep=timestep)
            descent = polish(objective, descent.point, active, stage, steps)
        # The robust scale is taken twice, as outliers inflate it at first.
        for _ in range({"rmse": 0, "delta": 1, "robust": 2}[self._loss]):
            objective = self._under_loss(objective, descent.point)
            descent = polish(objective, descent.point, active, stage, steps)
        return objective, descent

    def _warmed_up(self, whole: Objective, structure: Structure, stage: str) -> Floats:
        """Goes most of the way on a sample that includes the blocks with the worst errors."""
        point = structure.point
        if not self._budget.allows(3):
            return point
        usual = self._affordable_blocks(whole, structure, _WARM_UP_SECONDS)[0]
        blocks = all_blocks(self._replayer)
        errors = replace(whole, segments=blocks).segment_totals(point[None])[0]
        worst = [blocks[index] for index in np.argsort(-errors)[: len(usual) // 3]]
        sample = {(block.run, block.start): block for block in (*usual, *worst)}
        objective = replace(whole, segments=list(sample.values()))
        warm = polish(objective, point, structure.active, stage, _WARM_UP_STEPS).point
        points = np.array([point, warm])
        better: Floats = points[whole.values(points).argmin()]
        return better

    def _choose_model(
        self, whole: Objective, structure: Structure, chooser: Chooser
    ) -> tuple[Structure, list[TermTrial]]:
        fitting, validation = self._affordable_blocks(whole, structure, _CHOICE_SECONDS)
        if not validation:
            return structure, []
        objective = replace(whole, segments=fitting)
        if self._loss == "robust":
            objective = self._under_loss(objective, structure.point)

        def is_stable(vector: Floats, timestep: float) -> bool:
            return choose_timestep(self._replayer, vector, timestep)[0] == timestep

        return choose_model(objective, validation, structure, chooser, is_stable)

    def _uncertainty(
        self, objective: Objective, structure: Structure, descent: Descent
    ) -> Uncertainty | None:
        if self._replayer.mechanism.shapes:  # Slopes through impacts would give false confidence.
            return None
        slopes = descent.slopes
        if (
            objective.loss.kind == "delta"
        ):  # One row decides Δ, which gives no spread to learn from.
            objective, slopes = replace(objective, loss=Loss()), None
        probe = Probe(objective, structure.active)
        central = self._slope_seconds(objective, structure) < _CHEAP_SECONDS
        ran_out = self._budget.ran_out
        if (central or slopes is None) and self._budget.allows((1 + central) * probe.cost):
            self._bench.report(Progress("intervals", 0.0))
            slopes = probe.slopes(structure.point, central)
        uncertainty = None
        if slopes is not None:
            sample = (
                None
                if central
                else self._affordable_blocks(objective, structure, _SAMPLE_SECONDS)[0]
            )
            passes = max(int(_CHECK_SECONDS / self._slope_seconds(objective, structure)), 1)
            slopes, unchecked = check_weak_directions(
                objective, structure.point, structure.active, slopes, sample, passes
            )
            uncertainty = estimate_uncertainty(objective, slopes, structure.active, unchecked)
        self._budget.ran_out = ran_out
        return uncertainty

    def _objective(self, structure: Structure, segments: Sequence[Segment]) -> Objective:
        timestep = self._timestep(structure.space.vector(structure.point))
        return Objective(self._bench, structure.space, segments, timestep)

    def _timestep(self, vector: Floats) -> float:
        return choose_timestep(self._replayer, vector, self._fitted_at)[0]

    def _under_loss(self, objective: Objective, point: Floats, share: float = 1.0) -> Objective:
        loss = Loss(self._loss, norm=self._plan.norm)
        if loss.kind == "robust":
            loss = replace(
                loss, scale=max(share * _ROBUST_SCALE * objective.typical_error(point), 1e-9)
            )
        return replace(objective, loss=loss)

    def _slope_seconds(self, objective: Objective, structure: Structure) -> float:
        steps = sum(segment.duration for segment in objective.segments) / objective.timestep
        return Probe(objective, structure.active).cost * self._replayer.cost(steps)

    def _affordable_blocks(
        self, whole: Objective, structure: Structure, slope_seconds: float
    ) -> tuple[list[Segment], list[Segment]]:
        seconds = sum(segment.duration for segment in whole.segments)
        affordable = seconds * slope_seconds / self._slope_seconds(whole, structure)
        return split_blocks(self._replayer, affordable)

    def _refine_segments(self) -> list[Segment]:
        """The runs themselves, unless a sample of windows is much cheaper."""
        runs, windows = self._replayer.segments, probe_windows(self._replayer, _REFINE_WINDOWS, 2)
        whole, sample = (sum(part.duration for part in parts) for parts in (runs, windows))
        return runs if whole <= 1.5 * sample else windows

    def _with_working_armature(self, space: Space) -> Floats:
        """The start, with enough armature for the model's own step. A URDF has none."""
        replayer, point = self._replayer, space.start.copy()
        step = self._fitted_at or replayer.mechanism.timestep
        if self._timestep(space.vector(point)) >= step:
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
