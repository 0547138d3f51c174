"""Fits with every group, without each and with each alone, and scores all on the holdout."""

import itertools
import math
from dataclasses import dataclass

from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import command, option
from gapmeter.features.ablate.result import GroupGap, OpenLoop, RankedGroups, Rise
from gapmeter.features.checked_runs import CheckedRuns
from gapmeter.metrics.effort import effort_gap
from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.ranking import (
    DIVERGED,
    NEGLIGIBLE,
    CachingReplayer,
    Difference,
    Errors,
    Ranking,
    effort_errors,
    part_errors,
    rank_efforts,
    rank_replays,
    scored_parts,
    significance,
)
from gapmeter.metrics.results import EFFORT, EffortGap
from gapmeter.metrics.scoring import NEGLIGIBLE_SIZE, finite
from gapmeter.playback.jobs import Trace
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters.kinds import CONTACT, GROUPS, LATENCY
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.partial import PartialFits
from gapmeter.sysid.pipeline import fit_parameters
from gapmeter.sysid.results import Fit
from gapmeter.sysid.splits import no_holdout_error

_NORM = "l2"
# A rise is negligible below this share of the full fit's RMSE, or below what sensors resolve.
# Fits of one model from two seeds can differ by a few percent.
_NEGLIGIBLE_SHARE = 0.05


def leave_out_groups(runs: CheckedRuns, options: FitOptions, report: OnProgress) -> OpenLoop:
    split = runs if runs.holdout else runs.split(runs.options.sim)
    if split is None:
        raise no_holdout_error("runs", "groups")
    with (
        Replayer(split.robot, split.train, split.options) as train,
        CachingReplayer(split.robot, split.holdout, split.options) as holdout,
    ):
        return _ablation(split, train, holdout, options, report)


@dataclass(frozen=True)
class _Score:
    """All is on the holdout but `on_train`, which alone may choose between fits."""

    errors: dict[str, Errors]
    traces: list[Trace]
    effort: EffortGap | None
    on_train: dict[str, Errors]


def _ablation(
    runs: CheckedRuns, train: Replayer, holdout: Replayer, options: FitOptions, report: OnProgress
) -> OpenLoop:
    turns, parameters = itertools.count(), train.layout.parameters

    def next_fit() -> OnProgress:
        """Each fit's own stages would fill the whole bar, so only its turn is shown."""
        done = next(turns) / (1 + 2 * len(GROUPS))
        return lambda _: report(Progress("ablate", done))

    # A fit on torques alone is judged by them alone.
    parts = {} if holdout.options.signal == TORQUE else scored_parts(holdout, _NORM)

    def score(values: Parameters) -> _Score:
        if not parts:
            effort, seen = (effort_gap(x, x.layout.resolve(values)) for x in (holdout, train))
            return _Score(effort_errors(effort), [], effort, effort_errors(seen))
        gap, on_train = measure_gap(holdout, values, _NORM), measure_gap(train, values, _NORM)
        traces = holdout.replay(holdout.layout.resolve(values), gap.timestep)
        return _Score(part_errors(gap), traces, gap.effort, part_errors(on_train))

    def ranking(part: str, **scores: _Score) -> Ranking:
        if part == EFFORT:
            return rank_efforts({name: own.effort for name, own in scores.items() if own.effort})
        return rank_replays(holdout, {name: x.traces for name, x in scores.items()}, parts[part])

    partial = PartialFits(train, runs.parameters, options)
    fit = fit_parameters(train, holdout, runs.parameters, options, next_fit())
    stock, full = score(runs.parameters), score(fit.params)
    if any(errors.rmse is None for errors in full.errors.values()):
        raise InputError(
            option("holdout") if runs.set_aside is None else "runs",
            "the fit with all groups diverges on the runs that it did not see",
            f"Give a {option('window')}, and look at the runs with {command('inspect')}",
        )
    places = {g: {n for n, own in enumerate(parameters) if own.group == g} for g in GROUPS}
    found = ((group, partial.afresh(places[group], next_fit())) for group in GROUPS)
    alone = {group: score(values) for group, values in found if values is not None}
    fitted = {group: _fitted_kinds(fit, train, group) for group in alone}
    refits = {
        group: score(partial.again(fit, set(range(len(parameters))) - places[group], next_fit()))
        for group in alone
        if fitted[group]
    }

    def on(name: str) -> RankedGroups:
        best = _rmse(full.errors[name])
        negligible = max(_NEGLIGIBLE_SHARE * best, NEGLIGIBLE_SIZE)
        is_improved = best + negligible < _rmse(stock.errors[name]) - negligible
        groups = [GroupGap(g, _why_untested(train, g)) for g in GROUPS if g not in alone]
        for group, own in alone.items():
            # A fit that took nothing from the group is already the fit without it.
            without, rise = full, Rise(0.0, 0.0, 0.0, NEGLIGIBLE)
            if group in refits:
                # Another group alone is also without this one, and may have found a better term.
                others = (refits[group], *(alone[other] for other in alone if other != group))
                without = min(others, key=lambda other: _rmse(other.on_train.get(name)))
                rise = _rise(ranking(name, full=full, without=without).pairs[0], negligible)
            suffices = is_improved and _rmse(own.errors[name]) <= best + negligible
            figures = without.errors[name], rise, own.errors[name]
            groups.append(GroupGap(group, None, fitted[group], *figures, suffices))
        units = ranking(name, full=full)
        ends, ranked = (stock.errors[name], full.errors[name]), sorted(groups, key=_importance)
        return RankedGroups(name, *ends, negligible, tuple(ranked), units.evidence, units.count)

    leading, *other_parts = map(on, [*parts, *effort_errors(full.effort)])
    return OpenLoop(**vars(leading), set_aside=runs.set_aside, fit=fit, other_parts=(*other_parts,))


def _fitted_kinds(fit: Fit, train: Replayer, group: str) -> tuple[str, ...]:
    layout = train.layout
    kinds = (
        name.rpartition(".")[2]
        for name, parameter in fit.parameters.items()
        if layout.parameters[layout.index[name]].group == group
        and parameter.value != parameter.start
    )
    return tuple(dict.fromkeys(kinds))


def _why_untested(train: Replayer, group: str) -> str:
    if group == CONTACT and not train.mechanism.shapes:
        return "nothing touches in these runs"
    if not train.mechanism.joints:
        return "the model has no joints"
    if train.options.signal == TORQUE and group == LATENCY:
        return "a measured torque comes after the delays of its command"
    return "the fit tries none of its parameters on such runs"


def _rise(pair: Difference, negligible: float) -> Rise:
    if pair.difference is None:
        return Rise(None, None, None, DIVERGED)
    size = pair.difference if pair.ahead == "full" else -pair.difference
    half = math.inf if pair.high is None else pair.high - pair.difference
    outcome = significance(size, half, negligible)
    return Rise(size, finite(size - half), finite(size + half), outcome)


def _rmse(errors: Errors | None) -> float:
    return math.inf if errors is None or errors.rmse is None else errors.rmse


def _importance(item: GroupGap) -> tuple[float, ...]:
    """Sort groups that suffice first, then by their rise, then by their error alone."""
    if item.rise is None or item.alone is None:
        return (math.inf,)
    size = math.inf if item.rise.size is None else max(item.rise.size, 0)
    alone = math.inf if item.alone.rmse is None else item.alone.rmse
    return not item.suffices, 0 if item.rise.outcome == NEGLIGIBLE else -size, alone
