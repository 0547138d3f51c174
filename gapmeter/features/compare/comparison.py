"""Compares the engines as they are, after each one's own fit, and with the others' fits."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, product
from typing import TypeVar

from gapmeter.core.errors import ClusterError, InputError, MissingExtraError, suggest
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.features.checked_runs import CheckedRuns
from gapmeter.features.compare.measurement import measure_engine
from gapmeter.features.compare.result import (
    Comparison,
    Distance,
    EngineResult,
    Evaluation,
    Transfer,
)
from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.ranking import (
    CachingReplayer,
    Ranking,
    errors_between,
    part_errors,
    rank_replays,
    scored_parts,
)
from gapmeter.metrics.scoring import NEGLIGIBLE_SIZE
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import Recording
from gapmeter.simulators.engines.registry import COMPILED, engine_names
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import fit_parameters
from gapmeter.sysid.results import Fit
from gapmeter.sysid.splits import no_holdout_error
from gapmeter.tasks.task import Task

# The parts of the progress bar that each phase takes.
_WHOLE, _BEFORE_FITS, _FITS, _TRANSFERS = (0.0, 1.0), (0.0, 0.03), (0.03, 0.95), (0.95, 1.0)
# Another engine's fit is far better if it leaves less than this share of the RMSE.
_FAR_BETTER = 0.9
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class EngineProgress(Progress):
    """`span` is the part of the whole comparison that this engine's turn takes, within 0 to 1."""

    simulator: str
    span: tuple[float, float]


@dataclass(frozen=True)
class _Measurement:
    """One engine's result, with the replay behind it."""

    result: EngineResult
    replayer: Replayer
    traces: list[Trace]


def chosen_engines(names: Sequence[str]) -> list[str]:
    """By default, every registered engine but the compiled one, which mirrors MuJoCo."""
    known = {name.lower(): name for name in engine_names()}
    for name in names:
        if name.lower() not in known:
            raise InputError(option("sim"), f"no engine called {name!r}", suggest(name, known))
    names = names or [name for name in known if name != COMPILED]
    return [known[name] for name in dict.fromkeys(map(str.lower, names))]


@dataclass
class Comparer:
    """Does the same work in each of the engines `names`, less those that are `skipped`."""

    runs: CheckedRuns
    names: list[str]
    norm: str
    task: Task | None
    report: OnProgress
    skipped: dict[str, InputError] = field(default_factory=dict)

    def stock(self) -> Comparison:
        def measure(name: str) -> _Measurement:
            with self._replayer(name, self.runs.train) as replayer:
                return self._measure_stock(name, replayer, _WHOLE)

        return self._comparison(self._each(measure), {}, {}, ())

    def fitted(self, options: Mapping[str, FitOptions]) -> Comparison:
        """`options` has each engine's own. All figures are those on the holdout."""
        each = self._each
        if not self.runs.holdout:
            split = next(iter(each(self.runs.split).values()))
            if split is None:
                raise no_holdout_error(option("fit", True), "engines")
            self.runs = split
        with ExitStack() as stack:
            unseen = self.runs.holdout
            holdout = each(lambda name: stack.enter_context(self._replayer(name, unseen)))
            before = each(lambda name: self._measure_stock(name, holdout[name], _BEFORE_FITS))
            fits = each(lambda name: self._fit(name, holdout[name], options[name]))
            after = each(lambda name: self._measure(holdout[name], fits[name].params))
            transfer = tuple(
                self._transfer(source, fits[source], target, holdout[target])
                for source, target in product(after, after)
            )
        return self._comparison(before, after, {name: fits[name] for name in after}, transfer)

    def _comparison(
        self,
        before: Mapping[str, _Measurement],
        after: Mapping[str, _Measurement],
        fits: Mapping[str, Fit],
        transfer: tuple[Transfer, ...],
    ) -> Comparison:
        stock = _evaluate({name: before[name] for name in self.names}, self.norm)
        fitted = _evaluate(after, self.norm) if after else None
        notes, aside = _notes([stock, fitted or stock], fits), self.runs.set_aside
        if aside:
            note = f"with no {option('holdout')}, {aside} was set aside, and no fit saw it"
            fits = {name: replace(fit, notes=(note, *fit.notes)) for name, fit in fits.items()}
        return Comparison(
            winner=(fitted or stock).winner,
            simulators=tuple(self.names),
            skipped={name: str(error) for name, error in self.skipped.items()},
            not_installed=tuple(
                name for name, error in self.skipped.items() if isinstance(error, MissingExtraError)
            ),
            stock=stock,
            fitted=fitted,
            transfer=transfer,
            fits={name: self.runs.annotated(fit) for name, fit in fits.items()},
            set_aside=aside,
            notes=notes,
            findings=self.runs.findings,
            outfitted=dict(ChainMap(*(outfitted(transfer, part) for part in stock.rankings))),
        )

    def _each(self, work: Callable[[str], Result]) -> dict[str, Result]:
        """Skip an engine that refuses the work from now on. If all do, the input is at fault."""
        results, refusals = {}, {}
        for name in self.names:
            try:
                results[name] = work(name)
            except ClusterError:
                raise
            except InputError as error:
                refusals[name] = error
        if not results:
            raise next(iter(refusals.values()))
        self.names = list(results)
        self.skipped |= refusals
        return results

    def _progress(self, name: str, phase: tuple[float, float]) -> OnProgress:
        """A callback for one engine's turn in a phase that all the engines share equally."""
        width = (phase[1] - phase[0]) / len(self.names)
        first = phase[0] + width * self.names.index(name)
        turn = partial(EngineProgress, simulator=name, span=(first, first + width))
        return lambda now: self.report(turn(now.stage, now.done, now.loss))

    def _replayer(self, name: str, runs: Sequence[Recording]) -> Replayer:
        return CachingReplayer(self.runs.robot, runs, replace(self.runs.options, sim=name))

    def _measure_stock(
        self, name: str, replayer: Replayer, phase: tuple[float, float]
    ) -> _Measurement:
        self._progress(name, phase)(Progress("replay", 0.0))
        return self._measure(replayer, self.runs.parameters)

    def _measure(self, replayer: Replayer, parameters: Parameters) -> _Measurement:
        gap = self.runs.annotated(measure_gap(replayer, parameters, self.norm, task=self.task))
        vector = replayer.layout.resolve(parameters)
        result = measure_engine(replayer, vector, gap)
        return _Measurement(result, replayer, replayer.replay(vector, gap.timestep))

    def _fit(self, name: str, holdout: Replayer, options: FitOptions) -> Fit:
        runs, report = self.runs, self._progress(name, _FITS)
        with Replayer(runs.robot, runs.train, replace(runs.options, sim=name)) as train:
            return fit_parameters(train, holdout, runs.parameters, options, report)

    def _transfer(self, source: str, fit: Fit, target: str, holdout: Replayer) -> Transfer:
        self._progress(source, _TRANSFERS)(Progress("transfer", 0.0))
        try:
            gap = measure_gap(holdout, fit.params, self.norm, task=self.task)
        except ClusterError:
            raise
        except InputError as error:
            return Transfer(source, target, {}, refused=str(error))
        success = gap.success.simulated if gap.success else None
        approximations = holdout.approximations(holdout.layout.resolve(fit.params))
        return Transfer(source, target, part_errors(gap), success, tuple(approximations))


def _notes(evaluations: Sequence[Evaluation], fits: Mapping[str, Fit]) -> tuple[str, ...]:
    """List shared notes once, and the others under their engine. Leave out approximations."""
    by_engine = {}
    for name, stock in evaluations[0].engines.items():
        notes = dict.fromkeys([*stock.gap.notes, *(fits[name].notes if fits else ())])
        stated = {text for item in evaluations for text in item.engines[name].approximations}
        by_engine[name] = [note for note in notes if note not in stated]
    first = next(iter(by_engine.values()))
    shared = [note for note in first if all(note in notes for notes in by_engine.values())]
    own = [
        f"{name}: {note}"
        for name, notes in by_engine.items()
        for note in notes
        if note not in shared
    ]
    return (*shared, *own)


def _evaluate(measurements: Mapping[str, _Measurement], norm: str) -> Evaluation:
    replayer = next(iter(measurements.values())).replayer  # All of them cut the runs alike.
    traces = {name: own.traces for name, own in measurements.items()}
    rankings = {
        name: rank_replays(replayer, traces, part)
        for name, part in scored_parts(replayer, norm).items()
    }
    distances = tuple(
        Distance(first, second, errors_between(replayer, traces[first], traces[second], norm))
        for first, second in combinations(traces, 2)
    )
    engines = {name: own.result for name, own in measurements.items()}
    return Evaluation(overall_winner(rankings), engines, rankings, distances)


def overall_winner(rankings: Mapping[str, Ranking]) -> str | None:
    """The winner on the leading part, unless another engine beats it on another part."""
    winner = next(iter(rankings.values())).winner
    standings = (standing for ranking in rankings.values() for standing in ranking.order)
    is_beaten = any(item.simulator == winner and item.rank > 1 for item in standings)
    return None if is_beaten else winner


def outfitted(transfer: Sequence[Transfer], part: str) -> dict[str, str]:
    """Map each engine that does far better with another engine's fit to that other engine."""
    rmse: dict[str, dict[str, float]] = {}
    for cell in (cell for cell in transfer if not cell.refused):
        error = cell.parts[part].rmse
        rmse.setdefault(cell.run_in, {})[cell.fitted_in] = math.inf if error is None else error
    best = {name: min(by_fit, key=by_fit.__getitem__) for name, by_fit in rmse.items()}
    return {
        name: source
        for name, source in best.items()
        if rmse[name][source] + NEGLIGIBLE_SIZE < _FAR_BETTER * rmse[name][name]
    }
