"""A whole fit: measure, minimise on the train runs alone, and measure again."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from gapmeter.core.progress import OnProgress, Progress
from gapmeter.metrics.bound import without_bound
from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.results import Gap
from gapmeter.playback.fit_provenance import check_one_kind_of_gain, with_context
from gapmeter.playback.losses import Loss
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.timestep import choose_timestep
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid import findings
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.checkpoint import Checkpoint
from gapmeter.sysid.choices import Choice, SpaceBuilder, still_joints
from gapmeter.sysid.dry_friction import creeping, with_sticking
from gapmeter.sysid.exploring import explore, widen
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.residuals import analyse_residuals, structure_warning
from gapmeter.sysid.results import BeforeAfter, Fit, Residuals
from gapmeter.sysid.settling import settle, settled_at
from gapmeter.sysid.space import Space
from gapmeter.sysid.splits import split_holdout
from gapmeter.sysid.stages import Outcome, Stages, loss_for
from gapmeter.sysid.surface import MAX_DIMENSIONS
from gapmeter.sysid.workbench import Workbench

# Of a budget, what the fit before the refit on everything may spend.
_FIRST_FIT_SHARE = 0.7
# A holdout error this many times the train error, and this share of the motion, is warned of.
_MUCH_WORSE, _OF_MOTION = 2.0, 0.01
# A part set aside may start in mid-motion, and the noise in that start is not the fit's fault.
_OF_MOTION_IF_SET_ASIDE = 0.05


def fit_parameters(
    train: Replayer,
    holdout: Replayer | None,
    start: Parameters,
    plan: FitOptions,
    report: OnProgress,
) -> Fit:
    """The checkpoint is left for the caller to remove, once the result is safely stored."""
    began, layout = time.monotonic(), train.layout
    check_one_kind_of_gain(train, holdout)
    chooser = SpaceBuilder(train, layout.resolve(start), plan.choices)
    searched = with_sticking(train, start, chooser.space())  # A bad request ends here.
    if searched is not start:
        chooser = SpaceBuilder(train, layout.resolve(searched), plan.choices)
    report(Progress("measure", 0.0))
    before = measure_gap(train, start, plan.norm)
    budget, journal = (
        Budget(plan.max_evaluations, plan.max_seconds),
        Checkpoint(plan.checkpoint, plan.resume),
    )
    bench = Workbench(train, budget, journal, report, before.leading.rmse)
    stages = Stages(bench, plan, start.timestep)

    # Threaded linear algebra rounds differently on different machines, and gains nothing here.
    with threadpool_limits(1):
        outcome, unseen, aside = None, None, None
        if holdout is None:
            outcome, unseen, aside = _fit_with_some_set_aside(bench, start, searched, plan)
        stage = "refit" if outcome else "polish"
        outcome = settle(stages, outcome or explore(stages, chooser), stage, with_intervals=True)
        if searched is not start and (crept := creeping(stages, outcome, layout.resolve(start))):
            stages = Stages(bench, replace(plan, compiled=False), start.timestep)
            searched, outcome = start, settle(stages, crept, stage, with_intervals=True)

    report(Progress("check", 0.0))
    evaluations, fitted = budget.evaluations, as_parameters(train, searched, outcome)
    after = measure_gap(train, fitted, plan.norm)
    moved, fallback, fallback_gap = chooser.permitted_start(), start, before
    if moved:
        fallback = replace(start, values={**start.values, **moved})
        fallback_gap = measure_gap(train, fallback, plan.norm)
    space, was_tried = outcome.structure.space, evaluations > 0
    wins = was_tried and _beats(bench, plan, space, (fallback, fallback_gap), (fitted, after))
    if not wins:
        fitted, after = Parameters(fallback.values, fallback_gap.timestep), fallback_gap
        with threadpool_limits(1):
            outcome = settled_at(stages, outcome, space.nearest_point(layout.resolve(fitted)))
    improved = wins or bool(moved)
    if holdout is not None:
        unseen = _before_after(holdout, start, fitted, plan)

    parameters = findings.describe_parameters(layout, outcome, layout.resolve(fitted), was_tried)
    groups = findings.inseparable_groups(outcome)
    residuals = analyse_residuals(after)
    notes = list(after.notes)
    notes += (
        [n for n in unseen.after.notes if not n.endswith(after.notes)] if holdout and unseen else []
    )
    notes += findings.mass_notes(parameters)
    notes += findings.parameter_notes(parameters, groups)
    notes += _restraint_notes(space, bool(moved), BeforeAfter(before, after))
    notes += _fit_notes(bench, plan, improved, after, residuals, outcome.uncertainty is not None)
    notes += _holdout_notes(bench, after, unseen, aside)
    return Fit(
        train=_unbounded(BeforeAfter(before, after)),
        # What was set aside is fitted on in the end.
        holdout=_unbounded(unseen) if unseen and aside else unseen,
        set_aside=aside,
        parameters=parameters,
        params=with_context(fitted, train, start),
        terms=outcome.terms,
        correlations=findings.strong_correlations(outcome),
        inseparable=groups,
        residuals=residuals,
        improved=improved,
        loss=loss_for(train, plan),
        seed=plan.seed,
        searched_in=outcome.engines,
        evaluations=evaluations,
        elapsed=time.monotonic() - began,
        notes=tuple(dict.fromkeys(notes)),
    )


def refit(train: Replayer, start: Parameters, choices: Sequence[Choice]) -> Parameters:
    """Polish the chosen parameters from `start`, with no search, model choice or intervals."""
    bench = Workbench(train, Budget(None, None), Checkpoint(), lambda _: None)
    stages = Stages(bench, FitOptions(search=False, choose_model=False), start.timestep)
    with threadpool_limits(1):
        outcome = explore(stages, SpaceBuilder(train, train.layout.resolve(start), choices))
        return as_parameters(train, start, settle(stages, outcome, "polish", with_intervals=False))


def _fit_with_some_set_aside(
    bench: Workbench, start: Parameters, searched: Parameters, plan: FitOptions
) -> tuple[Outcome | None, BeforeAfter | None, str | None]:
    train = bench.replayer
    split = split_holdout(train)
    if split is None:
        return None, None, None
    options = split.options
    with Replayer(train.robot, split.train, options) as kept:
        stages = Stages(replace(bench, replayer=kept), plan, start.timestep)
        still = still_joints(kept)
        with bench.budget.share(_FIRST_FIT_SHARE):
            outcome = explore(
                stages, SpaceBuilder(kept, kept.layout.resolve(searched), plan.choices)
            )
            outcome = settle(stages, outcome, "polish", with_intervals=False)
    with Replayer(train.robot, split.holdout, options) as aside:
        unseen = _before_after(aside, start, as_parameters(train, searched, outcome), plan)
    if (still != still_joints(train)).any():  # What was set aside has more to fit: search anew.
        return None, unseen, split.description
    return widen(Stages(bench, plan, start.timestep), outcome), unseen, split.description


def as_parameters(train: Replayer, start: Parameters, outcome: Outcome) -> Parameters:
    structure, names = outcome.structure, list(train.layout.index)
    moved = {
        names[index]: float(structure.point[place])
        for place in structure.active
        for index in structure.space.dimensions[place].indices
    }
    values = {**start.values, **moved}
    return Parameters(values, outcome.timestep, "fitted parameters", start.fitted_under)


def _before_after(
    runs: Replayer, start: Parameters, fitted: Parameters, plan: FitOptions
) -> BeforeAfter:
    return BeforeAfter(measure_gap(runs, start, plan.norm), measure_gap(runs, fitted, plan.norm))


def _unbounded(gaps: BeforeAfter) -> BeforeAfter:
    return BeforeAfter(without_bound(gaps.before), without_bound(gaps.after))


def _beats(
    bench: Workbench,
    plan: FitOptions,
    space: Space,
    start: tuple[Parameters, Gap],
    fitted: tuple[Parameters, Gap],
) -> bool:
    """Under the loss and priors asked for, each at the step at which it would be used."""
    new_error, old_error = fitted[1].leading.rmse, start[1].leading.rmse
    if new_error is None or old_error is None:
        return new_error is not None
    train, objectives = bench.replayer, []
    vectors = [train.layout.resolve(parameters) for parameters, _ in (fitted, start)]
    if np.array_equal(vectors[0], vectors[1]):
        return False
    points = np.array([space.nearest_point(vector) for vector in vectors])
    penalties = Objective(bench, space, train.segments, fitted[1].timestep).prior_penalty(points)
    kind = loss_for(train, plan)
    if kind == "rmse" and not fitted[1].parts:
        return bool(new_error * penalties[0] < old_error * penalties[1])
    for (parameters, _), vector in zip((fitted, start), vectors, strict=True):
        timestep = choose_timestep(train, vector, parameters.timestep)[0]
        objectives.append(Objective(bench, Space([], vector), train.segments, timestep))
    nowhere = objectives[0].space.start
    scale = max(objectives[0].typical_error(nowhere), 1e-9) if kind == "robust" else math.inf
    loss = Loss(kind, scale, plan.norm)
    new, old = (replace(objective, loss=loss).value(nowhere) for objective in objectives)
    return bool(new * penalties[0] < old * penalties[1])


def _rmse_pairs(first: Gap, second: Gap) -> list[tuple[float, float]]:
    """For each part that both have a figure for."""
    others = second.all_parts
    pairs = ((x.rmse, others[name].rmse) for name, x in first.all_parts.items() if name in others)
    return [(one, other) for one, other in pairs if one is not None and other is not None]


def _restraint_notes(space: Space, start_is_barred: bool, train: BeforeAfter) -> list[str]:
    is_restrained = start_is_barred or np.isfinite(space.prior_std).any()
    pairs = _rmse_pairs(train.before, train.after)
    if not (is_restrained and pairs and all(after > before for before, after in pairs)):
        return []
    return ["the start has a lower train RMSE, but the bounds, ties or priors of --space oppose it"]


def _fit_notes(
    bench: Workbench,
    plan: FitOptions,
    improved: bool,
    after: Gap,
    residuals: Residuals | None,
    has_intervals: bool,
) -> list[str]:
    notes = []
    if plan.resume and not bench.journal.recalled:
        notes.append("no checkpoint matched these runs and options, so the fit began afresh")
    if after.sliders is not None:
        notes.append("the loss counts a metre as a radian; [weights] in robot.toml changes that")
    if bench.replayer.mechanism.shapes and not has_intervals:
        notes.append(
            f"under contact, intervals need at most {MAX_DIMENSIONS} free parameters and several "
            "runs or windows"
        )
    if not improved:
        notes.append("nothing tried was better than the start, so the start is returned")
    if bench.budget.ran_out:
        notes.append("the budget ran out before the fit had settled")
    elif residuals and residuals.structured and plan.polish:
        notes.append(structure_warning(residuals, after.unit))
    return notes


def _holdout_notes(
    bench: Workbench, train: Gap, unseen: BeforeAfter | None, aside: str | None
) -> list[str]:
    if unseen is None:
        return ["the runs are too short to set any aside, so nothing shows that the fit holds"]
    notes = []
    if aside:
        notes.append(
            f"with no --holdout, {aside} was set aside for the holdout figures; the parameters "
            "were then refitted on everything"
        )
    least = (_OF_MOTION_IF_SET_ASIDE if aside else _OF_MOTION) * bench.motion
    ratios = [new / old for old, new in _rmse_pairs(train, unseen.after) if old and new > least]
    if (ratio := max(ratios, default=0)) > _MUCH_WORSE:
        notes.append(
            f"the holdout RMSE is {ratio:.1f} times the train RMSE, so the fit does "
            "not carry over. Train on runs that move each joint as those do. If the gains differ, "
            "the firmware's may not be in SI: train at two gains, or free actuator.*.kd_scale"
        )
    return notes
