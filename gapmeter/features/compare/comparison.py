"""Compares the engines as they are, after each one's own fit, and with the others' fits."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from gapmeter.core.errors import ClusterError, InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.features.checked_runs import CheckedRuns
from gapmeter.features.compare.engines import EngineSet
from gapmeter.features.compare.evaluation import Measurement, evaluate, measure_engine, outfitted
from gapmeter.features.compare.result import Comparison, Evaluation, Transfer
from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.ranking import CachingReplayer, part_errors
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import Recording
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import fit_parameters
from gapmeter.sysid.results import Fit
from gapmeter.sysid.splits import no_holdout_error
from gapmeter.tasks.task import Task

# The parts of the progress bar that each phase takes.
_WHOLE, _BEFORE_FITS, _FITS, _TRANSFERS = (0.0, 1.0), (0.0, 0.03), (0.03, 0.95), (0.95, 1.0)


@dataclass(frozen=True)
class Comparer:
    """Does the same work in each engine."""

    runs: CheckedRuns
    engines: EngineSet
    norm: str
    task: Task | None
    report: OnProgress

    def stock(self) -> Comparison:
        def measure(name: str) -> Measurement:
            with self._replayer(name, self.runs.train) as replayer:
                return self._measure_stock(name, replayer, _WHOLE)

        stock = evaluate(self.engines.each(measure), self.norm)
        names, skipped, notes = tuple(self.engines.names), self.engines.skipped, _notes([stock], {})
        return Comparison(stock.winner, names, skipped, stock, None, (), {}, None, notes)

    def fitted(self, options: Mapping[str, FitOptions]) -> Comparison:
        """`options` has each engine's own. All figures are those on the holdout."""
        runs, each = self.runs, self.engines.each
        if not runs.holdout:
            split = next(iter(each(runs.split).values()))
            if split is None:
                raise no_holdout_error(option("fit", True), "engines")
            return replace(self, runs=split).fitted(options)
        with ExitStack() as stack:
            holdout = each(lambda name: stack.enter_context(self._replayer(name, runs.holdout)))
            before = each(lambda name: self._measure_stock(name, holdout[name], _BEFORE_FITS))
            fits = each(lambda name: self._fit(name, holdout[name], options[name]))
            after = each(
                lambda name: measure_engine(holdout[name], fits[name].params, self.norm, self.task)
            )
            fits = {name: fits[name] for name in after}
            transfer = tuple(
                self._transfer(source, fit, target, holdout[target])
                for source, fit in fits.items()
                for target in fits
            )
        stock = evaluate({name: before[name] for name in after}, self.norm)
        fitted = evaluate(after, self.norm)
        notes = _notes([stock, fitted], fits)
        if runs.set_aside:
            note = f"with no {option('holdout')}, {runs.set_aside} was set aside, and no fit saw it"
            fits = {name: replace(fit, notes=(note, *fit.notes)) for name, fit in fits.items()}
        return Comparison(
            winner=fitted.winner,
            simulators=tuple(after),
            skipped=self.engines.skipped,
            stock=stock,
            fitted=fitted,
            transfer=transfer,
            fits=fits,
            set_aside=runs.set_aside,
            notes=notes,
            outfitted=dict(ChainMap(*(outfitted(transfer, part) for part in fitted.rankings))),
        )

    def _replayer(self, name: str, runs: Sequence[Recording]) -> Replayer:
        return CachingReplayer(self.runs.robot, runs, replace(self.runs.options, sim=name))

    def _measure_stock(
        self, name: str, replayer: Replayer, phase: tuple[float, float]
    ) -> Measurement:
        self.engines.progress(self.report, name, phase)(Progress("replay", 0.0))
        return measure_engine(replayer, self.runs.parameters, self.norm, self.task)

    def _fit(self, name: str, holdout: Replayer, options: FitOptions) -> Fit:
        runs, report = self.runs, self.engines.progress(self.report, name, _FITS)
        with Replayer(runs.robot, runs.train, replace(runs.options, sim=name)) as train:
            return fit_parameters(train, holdout, runs.parameters, options, report)

    def _transfer(self, source: str, fit: Fit, target: str, holdout: Replayer) -> Transfer:
        self.engines.progress(self.report, source, _TRANSFERS)(Progress("transfer", 0.0))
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
