"""Turns the outcome of a fit into its result: each value, how far to trust it, and the notes."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.core.notes import Note, body_of
from gapmeter.core.spelling import option
from gapmeter.metrics.bound import without_bound
from gapmeter.metrics.results import Gap
from gapmeter.playback.fit_provenance import with_context
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.link_inertia import CENTER, SHEAR, STRETCH
from gapmeter.sysid.acceptance import Outcome
from gapmeter.sysid.base_parameters import describe_base_parameters
from gapmeter.sysid.diagnostics import analyse_residuals, missing_physics
from gapmeter.sysid.fitted_gains import fitted_gains, target_baseline
from gapmeter.sysid.interval_summary import gather_intervals
from gapmeter.sysid.payload.constants import as_weighed
from gapmeter.sysid.payload.notes import payload_notes
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.results import (
    BeforeAfter,
    Correlation,
    Fit,
    FittedParameter,
    Inseparable,
)
from gapmeter.sysid.space import Space
from gapmeter.sysid.splits import Split
from gapmeter.sysid.verdict import judge

# In unit coordinates.
_ON_BOUND, _UNINFORMATIVE_WIDTH = 0.005, 0.6
_STRONG_CORRELATION, _MAX_CORRELATIONS = 0.9, 30
_FAR_MASS = 2.0
_GAINS = {"kp_scale", "kd_scale", "strength", "duty_gain", "torque_constant", "resistance"}
_INERTIAS = {"armature", "mass", "inertia_scale", *CENTER, *STRETCH, *SHEAR}
# A holdout error this many times the train error, and this share of the motion, is warned of.
_MUCH_WORSE, _OF_MOTION = 2.0, 0.01
# A part set aside may start in mid-motion, and the noise in that start is not the fit's fault.
_OF_MOTION_IF_SPLIT = 0.05
OVERFITTED = "overfitted"


def summarize(
    problem: FitProblem,
    outcome: Outcome,
    holdout: BeforeAfter | None,
    split: Split | None,
    elapsed: float,
) -> Fit:
    """`holdout` has the gaps on the user's holdout, or on that of the `split`."""
    estimate, after = outcome.estimate, outcome.train.after
    parameters = _describe_parameters(problem.replayer, problem.space, outcome)
    parameters = as_weighed(problem.replayer, problem.builder.constants, parameters)
    inseparable, base = _inseparable_groups(estimate), None
    residuals = analyse_residuals(after) if problem.strategy.simulates else None
    if after.effort:
        vectors = map(problem.replayer.layout.resolve, (outcome.start, outcome.params))
        base = describe_base_parameters(problem.torques(), *vectors)
    notes = list(after.notes)
    if holdout and not split:
        notes += [note for note in holdout.after.notes if body_of(note) not in after.notes]
    notes += [] if estimate.terms else _mass_notes(parameters)  # Else the verdict has the evidence.
    notes += payload_notes(problem.replayer, outcome.params, parameters)
    notes += _parameter_notes(parameters, inseparable)
    notes += _search_notes(problem, outcome)
    notes += _holdout_notes(problem, after, holdout, split)
    has_converged, missing = problem.options.polish and not problem.budget.ran_out, None
    if has_converged and residuals and residuals.structured:
        missing = missing_physics(residuals, after.unit)
    baseline = target_baseline(problem.replayer, outcome.train.before, after)
    return Fit(
        train=_without_bounds(replace(outcome.train, baseline=baseline)),
        # A bound holds only on unseen runs, and the refit saw the holdout of a split.
        holdout=_without_bounds(holdout) if holdout and split else holdout,
        set_aside=split.description if split else None,
        parameters=parameters,
        params=with_context(outcome.params, problem.replayer, outcome.start),
        terms=estimate.terms,
        correlations=_strong_correlations(estimate),
        inseparable=inseparable,
        residuals=residuals,
        improved=outcome.improved,
        loss=problem.loss,
        seed=problem.options.seed,
        searched_in=estimate.engines,
        evaluations=outcome.evaluations,
        elapsed=elapsed,
        notes=tuple(dict.fromkeys(notes)),
        verdict=judge(problem, estimate, parameters, outcome.train, holdout, missing, base),
        gains=fitted_gains(problem.replayer, outcome, parameters),
        base_parameters=base,
        intervals=gather_intervals(problem, outcome, parameters, bool(missing)),
    )


def _without_bounds(gaps: BeforeAfter) -> BeforeAfter:
    return replace(gaps, before=without_bound(gaps.before), after=without_bound(gaps.after))


def _describe_parameters(
    replayer: Replayer, first: Space, outcome: Outcome
) -> dict[str, FittedParameter]:
    """Those of the `first` space come first, whether model selection kept them or not."""
    layout = replayer.layout
    estimate, vector, described = outcome.estimate, layout.resolve(outcome.params), {}
    space = estimate.space
    point = vector[[dimension.indices[0] for dimension in space.dimensions]]
    intervals, units = _intervals(replayer, estimate, point), space.to_unit(point)
    for place, (dimension, unit) in enumerate(zip(space.dimensions, units, strict=True)):
        no_effect, bounds = place in estimate.insensitive, (dimension.low, dimension.high)
        low, high, identifiable = (
            (*bounds, False) if no_effect else intervals.get(place, (None,) * 3)
        )
        on_bound = "low" if unit < _ON_BOUND else "high" if unit > 1 - _ON_BOUND else None
        for index, factor in dimension.factors.items():
            described[layout.parameters[index].name] = FittedParameter(
                value=float(vector[index]),
                low=low and factor * low,
                high=high and factor * high,
                identifiable=identifiable,
                start=float(space.base[index]),
                unit=layout.parameters[index].unit,
                bounds=(factor * bounds[0], factor * bounds[1]),
                on_bound=on_bound if outcome.evaluations and not no_effect else None,
                no_effect=no_effect if estimate.is_screened else None,
                tied_as=dimension.tied_as,
            )
    for dimension, ends in estimate.held.items():
        bounds, tied_as = (dimension.low, dimension.high), dimension.tied_as
        for index in dimension.indices:
            parameter, value = layout.parameters[index], float(vector[index])
            low, high = (min(ends[0], value), max(ends[1], value)) if ends else (None, None)
            is_known = ends and ends[1] - ends[0] < _UNINFORMATIVE_WIDTH * (bounds[1] - bounds[0])
            described[parameter.name] = FittedParameter(
                value,
                low,
                high,
                ends and bool(is_known),
                value,
                parameter.unit,
                bounds,
                None,
                False,
                tied_as,
            )
    began_with = [layout.parameters[i].name for item in first.dimensions for i in item.indices]
    return {name: described[name] for name in [*began_with, *described] if name in described}


def _intervals(
    replayer: Replayer, estimate: Estimate, point: Floats
) -> dict[int, tuple[float, float, bool]]:
    """By dimension: the two ends, and whether the runs determine it."""
    uncertainty, space = estimate.uncertainty, estimate.space
    if uncertainty is None:
        return {}
    half = np.zeros(len(point))
    half[uncertainty.free] = uncertainty.half_width
    half += [estimate.step_errors.get(item, 0) for item in space.dimensions]
    is_unknown, half = np.isnan(half), np.nan_to_num(half)
    widths = space.to_unit(space.clip(point + half)) - space.to_unit(space.clip(point - half))
    intervals = {}
    for place in uncertainty.free:
        dimension = space.dimensions[place]
        physical = replayer.layout.parameters[dimension.indices[0]]
        low = max(float(point[place] - half[place]), physical.lowest)
        high = min(float(point[place] + half[place]), physical.highest)
        if not uncertainty.is_separable(place):
            intervals[place] = min(low, dimension.low), max(high, dimension.high), False
        elif not is_unknown[place]:
            intervals[place] = low, high, bool(widths[place] < _UNINFORMATIVE_WIDTH)
    return intervals


def _strong_correlations(estimate: Estimate) -> tuple[Correlation, ...]:
    if (uncertainty := estimate.uncertainty) is None:
        return ()
    correlation = uncertainty.correlation
    names = {
        number: estimate.space.dimensions[place].name
        for number, place in enumerate(uncertainty.free)
        if uncertainty.is_separable(place)
    }
    pairs = [
        Correlation(names[a], names[b], float(correlation[a, b]))
        for a, b in combinations(names, 2)
        if abs(correlation[a, b]) >= _STRONG_CORRELATION
    ]
    return tuple(sorted(pairs, key=lambda pair: -abs(pair.value))[:_MAX_CORRELATIONS])


def _inseparable_groups(estimate: Estimate) -> tuple[Inseparable, ...]:
    groups = []
    for places in estimate.uncertainty.inseparable if estimate.uncertainty else ():
        members = [estimate.space.dimensions[place] for place in places]
        if len(members) > 1:
            names = tuple(member.name for member in members)
            groups.append(Inseparable(names, _advice({member.kind for member in members})))
    return tuple(groups)


def _advice(kinds: set[str]) -> str:
    fix = f"Fix one at a known value ({option('params')} and {option('fix')})"
    if kinds & _GAINS and kinds & _INERTIAS:
        return f"Only the ratio of torque to inertia shows. {fix}, or add a run with a known load"
    if kinds == {"damping", "kd_scale"}:
        return f"Both resist speed alike. {fix}, or add a run at another kd"
    if kinds <= _INERTIAS:
        return f"Only their total inertia and gravity load show. {fix}, such as a weighed mass"
    return f"{fix}, or record a wider range of poses, speeds and gains"


def _mass_notes(parameters: dict[str, FittedParameter]) -> list[str]:
    far = [
        f"{name} ({own.value / own.start:.2g}×)"
        for name, own in parameters.items()
        if name.endswith(".mass") and own.start > 0
        if not 1 / _FAR_MASS < own.value / own.start < _FAR_MASS
    ]
    note = (
        f"far from the model's: {listing(far)}. Such masses may stand in for something else, and "
        "mislead with a payload or on the ground; to keep the model's, fit with "
        + option("fix", "link.*")
    )
    return [note] if far else []


def _parameter_notes(
    parameters: dict[str, FittedParameter], groups: tuple[Inseparable, ...]
) -> list[str]:
    grouped = {name for group in groups for name in group.parameters}
    no_effect, at_zero, at_bound, vague = (dict[str, bool]() for _ in range(4))
    for name, parameter in parameters.items():
        label = parameter.tied_as or name
        if parameter.no_effect:
            no_effect[label] = True
        elif parameter.on_bound == "low" and parameter.bounds[0] == 0:
            at_zero[label] = True
        elif parameter.on_bound:
            at_bound[label] = True
        elif parameter.identifiable is False and label not in grouped:
            vague[label] = True
    widen = f"widen it with {option('space')}"
    texts = {
        "no effect on these runs, so left as they were": no_effect,
        f"ended on a bound, so the best value may lie beyond it ({widen})": at_bound,
        "ended on the bound of zero, so either absent or making up for another error": at_zero,
        "hardly determined by these runs": vague,
    }
    return [f"{text}: {listing(names, 12)}" for text, names in texts.items() if names] + [
        f"the runs cannot separate {listing(group.parameters, 12)}. {group.advice}"
        for group in groups
    ]


def _search_notes(problem: FitProblem, outcome: Outcome) -> list[str]:
    notes, estimate, after = [], outcome.estimate, outcome.train.after
    is_constrained = outcome.is_start_infeasible or np.isfinite(estimate.space.prior_std).any()
    pairs = _rmse_pairs(outcome.train.before, after)
    if is_constrained and pairs and all(new > old for old, new in pairs):
        notes.append(
            "the start has a lower train RMSE, but the bounds, ties or priors of "
            f"{option('space')} oppose it"
        )
    if problem.options.resume and not (problem.checkpoint and problem.checkpoint.hits):
        notes.append("no checkpoint matched these runs and options, so the fit began afresh")
    if after.sliders is not None and problem.strategy.simulates:
        notes.append("the loss counts a metre as a radian; [weights] in robot.toml changes that")
    if estimate.uncertainty is None and estimate.active and problem.strategy.interval_note:
        notes.append(problem.strategy.interval_note)
    if not outcome.improved:
        notes.append("nothing tried was better than the start, so the start is returned")
    if estimate.halvings:
        notes.append(
            f"a time step of {1e3 * estimate.timestep:.3g} ms replays these runs better than a "
            "longer one, so the values are fitted at it"
        )
    if estimate.is_cut_short:
        notes.append("the budget ran out in model selection, so a term may be missing or needless")
    if problem.budget.ran_out:
        notes.append("the budget ran out before the fit had converged")
    return notes


def _holdout_notes(
    problem: FitProblem, train: Gap, holdout: BeforeAfter | None, split: Split | None
) -> list[str]:
    if holdout is None:
        return ["the runs are too short to set any aside, so nothing shows that the fit holds"]
    notes = []
    if split:
        notes.append(
            f"with no {option('holdout')}, {split.description} was set aside for the holdout "
            "figures; the parameters were then refitted on everything"
        )
    floor = (_OF_MOTION_IF_SPLIT if split else _OF_MOTION) * problem.motion
    ratios = [new / old for old, new in _rmse_pairs(train, holdout.after) if old and new > floor]
    if (ratio := max(ratios, default=0)) > _MUCH_WORSE:
        of_gains = (
            ". If the gains differ, the firmware's may not be in SI: train at two gains, or free "
            "actuator.*.kd_scale"
        )
        text = (
            f"the holdout RMSE is {ratio:.1f} times the train RMSE, so the fit does not carry "
            "over. Train on runs that move each joint as those do"
        )
        notes.append(Note(text + of_gains * problem.strategy.simulates, OVERFITTED, ratio=ratio))
    return notes


def _rmse_pairs(first: Gap, second: Gap) -> list[tuple[float, float]]:
    """For each part that both have a figure for."""
    if first.signal == TORQUE and first.effort and second.effort:
        return [(first.effort.rmse, second.effort.rmse)]
    others = second.all_parts
    pairs = ((x.rmse, others[name].rmse) for name, x in first.all_parts.items() if name in others)
    return [(one, other) for one, other in pairs if one is not None and other is not None]
