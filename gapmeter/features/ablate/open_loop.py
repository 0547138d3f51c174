"""Fits with every group, without each and with each alone, and scores all on the holdout."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import command, option
from gapmeter.features.ablate.result import GroupGap, OpenLoop, RankedGroups, Rise
from gapmeter.features.checked_runs import CheckedRuns
from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.ranking import (
    DIVERGED,
    NEGLIGIBLE,
    CachingReplayer,
    Errors,
    part_errors,
    rank_replays,
    scored_parts,
    significance,
)
from gapmeter.metrics.scoring import finite
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters.kinds import CONTACT, GROUPS
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.partial import PartialFits
from gapmeter.sysid.pipeline import fit_parameters
from gapmeter.sysid.results import Fit
from gapmeter.sysid.splits import no_holdout_error

_NORM = "l2"
# A rise is negligible below this share of the full fit's RMSE, or below what sensors resolve.
# Fits of one model from two seeds can differ by a few percent.
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_SIZE = 0.05, 1e-4


def leave_out_groups(runs: CheckedRuns, options: FitOptions, report: OnProgress) -> OpenLoop:
    split = runs if runs.holdout else runs.split(runs.options.sim)
    if split is None:
        raise no_holdout_error("runs", "groups")
    with (
        Replayer(split.robot, split.train, split.options) as train,
        CachingReplayer(split.robot, split.holdout, split.options) as holdout,
    ):
        return _Ablation(train, holdout, split.parameters, options, report).run(split.set_aside)


@dataclass(frozen=True)
class _Score:
    """`errors` and `traces` are on the holdout. Only `on_train` may choose between fits."""

    errors: dict[str, Errors]
    traces: list[Trace]
    on_train: dict[str, Errors]


class _Ablation:
    def __init__(
        self,
        train: Replayer,
        holdout: Replayer,
        start: Parameters,
        options: FitOptions,
        report: OnProgress,
    ) -> None:
        self._train, self._holdout, self._start, self._options = train, holdout, start, options
        self._report, self._fits = report, itertools.count()
        self._parts = scored_parts(holdout, _NORM)
        self._partial = PartialFits(train, start, options)
        self._places = {group: set[int]() for group in GROUPS}
        for place, parameter in enumerate(train.layout.parameters):
            self._places[parameter.group].add(place)

    def run(self, aside: str | None) -> OpenLoop:
        fit = fit_parameters(
            self._train, self._holdout, self._start, self._options, self._next_fit_progress()
        )
        stock, full = self._score(self._start), self._score(fit.params)
        if any(errors.rmse is None for errors in full.errors.values()):
            raise InputError(
                option("holdout") if aside is None else "runs",
                "the fit with all groups diverges on the runs that it did not see",
                f"Give a {option('window')}, and look at the runs with {command('inspect')}",
            )
        alone = {group: score for group in GROUPS if (score := self._alone(group))}
        fitted = {group: self._fitted_kinds(group, fit) for group in alone}
        refits = {group: self._without(group, fit) for group in alone if fitted[group]}

        def on(part: str) -> RankedGroups:
            best = _rmse(full.errors[part])
            negligible = max(_NEGLIGIBLE_SHARE * best, _NEGLIGIBLE_SIZE)
            is_improved = best + negligible < _rmse(stock.errors[part]) - negligible
            groups = [GroupGap(g, self._why_untested(g)) for g in GROUPS if g not in alone]
            for group, own in alone.items():
                # A fit that took nothing from the group is already the fit without it.
                without = (
                    _best_without(group, refits[group], alone, part) if group in refits else full
                )
                rise = self._rise(full, without, negligible, part)
                suffices = is_improved and _rmse(own.errors[part]) <= best + negligible
                figures = without.errors[part], rise, own.errors[part]
                groups.append(GroupGap(group, None, fitted[group], *figures, suffices))
            evidence = rank_replays(self._holdout, {"full": full.traces}, self._parts[part])
            return RankedGroups(
                part=part,
                stock=stock.errors[part],
                full=full.errors[part],
                negligible=negligible,
                groups=tuple(sorted(groups, key=_importance)),
                evidence=evidence.evidence,
                count=evidence.count,
            )

        leading, *others = map(on, self._parts)
        return OpenLoop(**vars(leading), set_aside=aside, fit=fit, other_parts=tuple(others))

    def _alone(self, group: str) -> _Score | None:
        found = self._partial.afresh(self._places[group], self._next_fit_progress())
        return None if found is None else self._score(found)

    def _without(self, group: str, fit: Fit) -> _Score:
        others = set(range(len(self._train.layout.parameters))) - self._places[group]
        return self._score(self._partial.again(fit, others, self._next_fit_progress()))

    def _fitted_kinds(self, group: str, fit: Fit) -> tuple[str, ...]:
        index = self._train.layout.index
        kinds = (
            name.rpartition(".")[2]
            for name, parameter in fit.parameters.items()
            if index[name] in self._places[group] and not parameter.no_effect
        )
        return tuple(dict.fromkeys(kinds))

    def _why_untested(self, group: str) -> str:
        mechanism = self._train.mechanism
        if group == CONTACT and not mechanism.shapes:
            return "nothing touches in these runs"
        if not mechanism.joints:
            return "the model has no joints"
        return "the fit tries none of its parameters on such runs"

    def _score(self, parameters: Parameters) -> _Score:
        holdout = self._holdout
        gap = measure_gap(holdout, parameters, _NORM)
        vector = holdout.layout.resolve(parameters)
        traces = holdout.replay(vector, gap.timestep)
        on_train = measure_gap(self._train, parameters, _NORM)
        return _Score(part_errors(gap), traces, part_errors(on_train))

    def _rise(self, full: _Score, without: _Score, negligible: float, part: str) -> Rise:
        if without is full:
            return Rise(0.0, 0.0, 0.0, NEGLIGIBLE)
        traces = {"full": full.traces, "without": without.traces}
        (pair,) = rank_replays(self._holdout, traces, self._parts[part]).pairs
        if pair.difference is None:
            return Rise(None, None, None, DIVERGED)
        size = pair.difference if pair.ahead == "full" else -pair.difference
        half_width = math.inf if pair.high is None else pair.high - pair.difference
        return Rise(
            size,
            finite(size - half_width),
            finite(size + half_width),
            significance(size, half_width, negligible),
        )

    def _next_fit_progress(self) -> OnProgress:
        """Each fit's own stages would fill the whole bar, so only its turn is shown."""
        done = next(self._fits) / (1 + 2 * len(GROUPS))
        return lambda _: self._report(Progress("ablate", done))


def _best_without(group: str, refit: _Score, alone: Mapping[str, _Score], part: str) -> _Score:
    """Another group alone is also a fit without this one, and may have found a better term."""
    others = (score for other, score in alone.items() if other != group)
    return min((refit, *others), key=lambda score: _rmse(score.on_train.get(part)))


def _rmse(errors: Errors | None) -> float:
    return math.inf if errors is None or errors.rmse is None else errors.rmse


def _importance(item: GroupGap) -> tuple[float, ...]:
    """Sort groups that suffice first, then by their rise, then by their error alone."""
    if item.rise is None or item.alone is None:
        return (math.inf,)
    size = math.inf if item.rise.size is None else max(item.rise.size, 0)
    alone = math.inf if item.alone.rmse is None else item.alone.rmse
    return not item.suffices, 0 if item.rise.outcome == NEGLIGIBLE else -size, alone
