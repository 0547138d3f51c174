"""A whole randomization: fit the means, find the spreads, and judge them on unseen runs."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.playback.fit_provenance import check_one_kind_of_gain, with_context
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import check_size
from gapmeter.sysid.dry_friction import with_sticking
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import define_problem, estimate_parameters
from gapmeter.sysid.problem import FitProblem, single_threaded
from gapmeter.sysid.randomization import band
from gapmeter.sysid.randomization.estimation import Moments, SpreadEstimate, SpreadEstimator
from gapmeter.sysid.randomization.linearization import (
    SCHEMES,
    choose_window,
    cut_windows,
    random_sample,
)
from gapmeter.sysid.randomization.results import (
    Coverage,
    Randomization,
    RandomParameter,
    cut_normal,
    widest,
)
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual
from gapmeter.sysid.space import Dimension, Space
from gapmeter.sysid.splits import split_holdout

MAX_DIMENSIONS = 150
# What the band's replays may cost one core, on the train runs and on the holdout, in seconds.
_BAND_SECONDS, _BAND_WINDOWS = 30.0, 300
_FEW_RUNS, _AT_CEILING = 5, 0.97
# Under this share of held windows, or under this share of the band, a note says so.
_TOO_FEW_HELD, _MOSTLY_EPSILON = 0.8, 0.25


def find_distribution(
    train: Replayer,
    holdout: Replayer | None,
    start: Parameters,
    options: FitOptions,
    report: OnProgress,
) -> Randomization:
    """Without `options.search`, the start is taken to be a fit."""
    began = time.monotonic()
    check_one_kind_of_gain(train, holdout)
    problem = define_problem(train, start, options, report)
    check_size(len(problem.space), MAX_DIMENSIONS)
    problem = with_sticking(problem) if options.search else problem
    split = split_holdout(train) if holdout is None else None
    with single_threaded():
        if split is None:
            study = _Study.of_fitted_means(problem)
            found = study.estimate(0.0, 0.6)
            unseen = study.coverage(found, holdout) if holdout else None
        else:
            with (
                Replayer(train.robot, split.train, split.options) as kept,
                Replayer(train.robot, split.holdout, split.options) as aside,
            ):
                study = _Study.of_fitted_means(problem.on(kept, problem.start))
                found = study.estimate(0.0, 0.35)
                unseen = study.coverage(found, aside)
            searcher = train.in_engine(study.searcher.engine)
            study = replace(study, problem=problem, point=found.moments.means, searcher=searcher)
            found = study.estimate(0.65, 1.0)
    parameters = study.describe(found)
    varies = "between runs" if found.is_by_run else "within runs"
    means = Parameters(_values(train, problem.start, parameters), study.timestep, "the means")
    result = Randomization(
        parameters=parameters,
        params=with_context(means, train, problem.start),
        varies=varies if found.moments.deviations.any() else "not at all",
        holdout=unseen,
        set_aside=split.description if split else None,
        window=study.window or float(np.median([part.duration for part in study.windows])),
        model=str(train.robot.source),
        runs=tuple(run.recording.name for run in train.runs),
        synthetic=any(run.recording.simulated for run in train.runs),
        simulator=train.engine.name,
        searched_in=study.searcher.engine.name,
        seed=options.seed,
        elapsed=time.monotonic() - began,
        notes=(),
    )
    notes = [*train.notes(), *train.approximations(study.space.vector(found.moments.means))]
    notes += [*study.notes(found), *_notes(result, is_given=not options.search)]
    return replace(result, notes=tuple(dict.fromkeys(notes)))


@dataclass(frozen=True, eq=False)
class _Study:
    """The spreads around `point`, which is a fit of the means.

    `space` has the dimensions that change a replay, and `insensitive` the other free ones.
    """

    problem: FitProblem
    space: Space
    point: Floats
    insensitive: list[Dimension]
    timestep: float
    searcher: Replayer

    @classmethod
    def of_fitted_means(cls, problem: FitProblem) -> Self:
        train, space = problem.replayer, problem.space
        # Under contact, refining a given fit would cost as much as that fit did.
        if SCHEMES[type(problem.strategy)].is_rough and not problem.options.search:
            timestep = problem.timestep(space.vector(space.start))
            return cls(problem, space, space.start, [], timestep, train)
        fit = estimate_parameters(problem)
        if not fit.active:
            cure = f"Free others with {option('free')}, or record a motion that they act on"
            raise InputError("the free parameters", "change nothing in these runs", cure)
        space, point = fit.space.subspace(fit.active), fit.point[fit.active]
        insensitive = [fit.space.dimensions[place] for place in fit.insensitive]
        searcher = train if fit.engines[-1] == train.engine.name else problem.searcher
        return cls(problem, space, point, insensitive, fit.timestep, searcher)

    @cached_property
    def window(self) -> float | None:
        lengths = SCHEMES[type(self.problem.strategy)].window_lengths
        return choose_window(self.searcher, self.space.vector(self.point), self.timestep, lengths)

    @cached_property
    def windows(self) -> list[Segment]:
        windows = cut_windows(self.problem.replayer, self.window)
        return self.searcher.observed(self.space.vector(self.point), windows, self.timestep)

    def estimate(self, first: float, last: float) -> SpreadEstimate:
        """Its progress runs from `first` to `last`."""

        def on_share(share: float) -> None:
            self.problem.report(Progress("spread", first + share * (last - first)))

        on_share(0.0)
        windows = TrajectoryResidual(self.searcher, self.windows, self.timestep)
        scheme, seed = SCHEMES[type(self.problem.strategy)], self.problem.options.seed
        return SpreadEstimator(windows, self.space, self.point, scheme, seed).run(on_share)

    def describe(self, found: SpreadEstimate) -> dict[str, RandomParameter]:
        listed, space = self.problem.replayer.layout.parameters, self.space
        described: dict[int, RandomParameter] = {}
        columns = space.dimensions, self._normals(found.moments), found.has_effect
        for dimension, normal, has_effect in zip(*columns, strict=True):
            shared = replace(normal, no_effect=not has_effect, tied_as=dimension.tied_as)
            described |= {i: replace(shared, unit=listed[i].unit) for i in dimension.indices}
        for index in (index for dimension in self.insensitive for index in dimension.indices):
            value = float(space.base[index])
            kept = cut_normal(value, 0.0, (value, value), listed[index].unit)
            described[index] = replace(kept, no_effect=True)
        return {listed[index].name: described[index] for index in sorted(described)}

    def notes(self, found: SpreadEstimate) -> list[str]:
        space, moments, notes = self.space, found.moments, []
        if found.windows < len(self.windows):
            notes.append(
                f"the spreads rest on a draw of {found.windows} of {len(self.windows)} windows"
            )
        is_widest = moments.deviations > _AT_CEILING * widest(moments.means, space.low, space.high)
        if names := [space.dimensions[place].name for place in np.flatnonzero(is_widest)]:
            notes.append(
                f"as wide as their bounds allow: {listing(names)}. They may stand in for an effect "
                "that the model lacks"
            )
        return notes

    def coverage(self, found: SpreadEstimate, unseen: Replayer) -> Coverage:
        """Epsilon comes from train runs, each under a distribution that was fitted without it."""
        train, seed = self._ends(self.searcher, found.folds), self.problem.options.seed
        epsilon = band.calibrate(train, seed)
        return band.coverage(self._ends(unseen, [found.moments]), epsilon, train, seed)

    def _ends(self, replayer: Replayer, folds: list[Moments]) -> band.EndErrors:
        vectors, timestep = [], self.timestep
        for normals in map(self._normals, folds):
            random = np.random.default_rng(self.problem.options.seed % 2**32)
            points = [[normal.draw(random) for normal in normals] for _ in range(band.DRAWS)]
            vectors.append(self.space.vectors(np.array(points)))
        windows = TrajectoryResidual(replayer, cut_windows(replayer, self.window), timestep)
        sample = random_sample(windows, _BAND_SECONDS / band.DRAWS, _BAND_WINDOWS)
        return band.replay_ends(replayer, vectors, sample.segments, timestep)

    def _normals(self, moments: Moments) -> list[RandomParameter]:
        columns = self.space.dimensions, moments.means.tolist(), moments.deviations.tolist()
        return [
            cut_normal(mean, std, (own.low, own.high), "")
            for own, mean, std in zip(*columns, strict=True)
        ]


def _values(
    train: Replayer, start: Parameters, parameters: dict[str, RandomParameter]
) -> dict[str, float]:
    """By exact name, so that their order does not matter."""
    layout, vector = train.layout, train.layout.resolve(start)
    given = (index for pattern in start.values for index in layout.matching(pattern, start.source))
    values = {layout.parameters[index].name: float(vector[index]) for index in given}
    return values | {name: parameter.mean for name, parameter in parameters.items()}


def _notes(result: Randomization, is_given: bool) -> list[str]:
    notes, unseen = [], result.holdout
    if no_effect := [name for name, parameter in result.parameters.items() if parameter.no_effect]:
        notes.append(f"no effect in these runs, so choose a range yourself: {listing(no_effect)}")
    if len(result.runs) == 1:
        notes.append("one run cannot show what varies between runs; record ten or more")
    elif len(result.runs) < _FEW_RUNS:
        notes.append(f"a spread between only {len(result.runs)} runs is rough; record ten or more")
    if unseen is None:
        return [*notes, "the runs are too short to set any aside, so the band is untested"]
    if result.set_aside:
        notes.append(
            f"with no {option('holdout')}, {result.set_aside} was set aside for the coverage; the "
            "distribution was then refitted on everything"
            + f". If {option('params')} was fitted on all the runs, the coverage is too high"
            * is_given
        )
    if unseen.held < _TOO_FEW_HELD:
        notes.append(
            "the held-out windows stray farther than the train runs predicted: add runs like them"
        )
    if unseen.parameter_share < _MOSTLY_EPSILON:
        notes.append(
            "most of the band is epsilon: noise, or an effect that no free parameter has. "
            "Randomizing these parameters will not cover that"
        )
    if unseen.diverged:
        notes.append(f"{unseen.diverged:.1%} of the band's replays diverged, and were left out")
    return notes
