"""A whole comparison: every engine stock, then after its own fit, then with the others' fits."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from gapmeter.core.errors import ClusterError, InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.features.compare.engines import Roster, in_turn
from gapmeter.features.compare.measurements import Entry, enter, judge
from gapmeter.features.compare.ranking import outfitted
from gapmeter.features.compare.result import Comparison, Evaluation, Transfer
from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.ranking import CachingReplayer, part_errors
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import Recording
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import fit_parameters
from gapmeter.sysid.results import Fit
from gapmeter.sysid.splits import Split, no_holdout_error, split_holdout
from gapmeter.tasks.task import Task

_WHOLE, _BEFORE_FITS, _FITS, _TRANSFERS = (0.0, 1.0), (0.0, 0.03), (0.03, 0.95), (0.95, 1.0)


@dataclass(frozen=True)
class Contest:
    """What all the engines share. `options.sim` is set for each in turn."""

    robot: Robot
    roster: Roster
    options: ReplayOptions
    start: Parameters
    norm: str
    task: Task | None
    report: OnProgress

    def stock(self, runs: Sequence[Recording]) -> Comparison:
        def stock_entry(name: str) -> Entry:
            with self._remembering(name, runs) as replayer:
                return self._stock_entry(name, replayer, _WHOLE)

        stock = judge(self.roster.each(stock_entry), self.norm)
        names, skipped = tuple(self.roster.names), self.roster.skipped
        return Comparison(
            stock.winner, names, skipped, stock, None, (), {}, None, _notes([stock], {})
        )

    def fitted(
        self,
        train: Sequence[Recording],
        holdout: Sequence[Recording],
        plans: Mapping[str, FitOptions],
    ) -> Comparison:
        if not holdout:
            return self._with_some_set_aside(train, plans)
        roster = self.roster
        with ExitStack() as stack:
            unseen = roster.each(lambda name: stack.enter_context(self._remembering(name, holdout)))
            before = roster.each(lambda name: self._stock_entry(name, unseen[name], _BEFORE_FITS))
            fits = roster.each(lambda name: self._fit(name, train, unseen[name], plans[name]))
            after = roster.each(
                lambda name: enter(unseen[name], fits[name].params, self.norm, self.task)
            )
            fits = {name: fits[name] for name in after}
            transfer = tuple(
                self._transfer(source, fit, target, unseen[target])
                for source, fit in fits.items()
                for target in fits
            )
        stock = judge({name: before[name] for name in after}, self.norm)
        fitted = judge(after, self.norm)
        return Comparison(
            winner=fitted.winner,
            simulators=tuple(after),
            skipped=roster.skipped,
            stock=stock,
            fitted=fitted,
            transfer=transfer,
            fits=fits,
            set_aside=None,
            notes=_notes([stock, fitted], fits),
            outfitted=dict(ChainMap(*(outfitted(transfer, part) for part in fitted.rankings))),
        )

    def _with_some_set_aside(
        self, runs: Sequence[Recording], plans: Mapping[str, FitOptions]
    ) -> Comparison:
        def split_of(name: str) -> Split | None:
            with Replayer(self.robot, runs, replace(self.options, sim=name)) as replayer:
                return split_holdout(replayer)

        split = next(iter(self.roster.each(split_of).values()))
        if split is None:
            raise no_holdout_error("--fit", "engines")
        options = split.options
        result = replace(self, options=options).fitted(split.train, split.holdout, plans)
        note = f"with no --holdout, {split.description} was set aside, and no fit saw it"
        fits = {name: replace(fit, notes=(note, *fit.notes)) for name, fit in result.fits.items()}
        return replace(result, fits=fits, set_aside=split.description)

    def _remembering(self, name: str, runs: Sequence[Recording]) -> Replayer:
        return CachingReplayer(self.robot, runs, replace(self.options, sim=name))

    def _stock_entry(self, name: str, replayer: Replayer, phase: tuple[float, float]) -> Entry:
        in_turn(self.report, name, self.roster.names, phase)(Progress("replay", 0.0))
        return enter(replayer, self.start, self.norm, self.task)

    def _fit(self, name: str, runs: Sequence[Recording], unseen: Replayer, plan: FitOptions) -> Fit:
        report = in_turn(self.report, name, self.roster.names, _FITS)
        with Replayer(self.robot, runs, replace(self.options, sim=name)) as train:
            return fit_parameters(train, unseen, self.start, plan, report)

    def _transfer(self, source: str, fit: Fit, target: str, unseen: Replayer) -> Transfer:
        in_turn(self.report, source, self.roster.names, _TRANSFERS)(Progress("transfer", 0.0))
        try:
            gap = measure_gap(unseen, fit.params, self.norm, task=self.task)
        except ClusterError:
            raise
        except InputError as error:
            return Transfer(source, target, {}, refused=str(error))
        success = gap.success.simulated if gap.success else None
        approximations = unseen.approximations(unseen.layout.resolve(fit.params))
        return Transfer(source, target, part_errors(gap), success, tuple(approximations))


def _notes(evaluations: Sequence[Evaluation], fits: Mapping[str, Fit]) -> tuple[str, ...]:
    """What holds for every engine is said once. Approximations have their own place."""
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
