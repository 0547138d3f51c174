"""A whole randomization: fit the means, find the spreads, and judge them on unseen runs."""

import time
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.playback.fit_provenance import check_one_kind_of_gain, with_context
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.checkpoint import Checkpoint
from gapmeter.sysid.choices import SpaceBuilder
from gapmeter.sysid.dry_friction import with_sticking
from gapmeter.sysid.exploring import explore
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.randomization import band
from gapmeter.sysid.randomization.estimating import Estimate, Moments, estimate
from gapmeter.sysid.randomization.normals import cut_normal, widest
from gapmeter.sysid.randomization.results import Coverage, Randomization, RandomParameter
from gapmeter.sysid.randomization.windows import affordable, choose_window, cut_windows
from gapmeter.sysid.settling import settle
from gapmeter.sysid.space import Dimension, Space
from gapmeter.sysid.splits import split_holdout
from gapmeter.sysid.stages import Stages
from gapmeter.sysid.workbench import Workbench

MAX_DIMENSIONS = 150
# What the band's replays may cost one core, on the train runs and on the holdout, in seconds.
_BAND_SECONDS, _BAND_WINDOWS = 30.0, 300
_FEW_RUNS, _AT_CEILING = 5, 0.97
# Under this share of held windows, or under this share of the band, a note says so.
_TOO_FEW_HELD, _MOSTLY_EPSILON = 0.8, 0.25


@dataclass(frozen=True, eq=False)
class _Middle:
    """A fit. `space` has what moves a replay, and `idle` the rest of what was freed."""

    space: Space
    point: Floats
    idle: list[Dimension]
    timestep: float
    searcher: Replayer


def find_distribution(
    train: Replayer,
    holdout: Replayer | None,
    start: Parameters,
    plan: FitOptions,
    report: OnProgress,
) -> Randomization:
    """Without `plan.search`, the start is taken to be a fit."""
    began = time.monotonic()
    check_one_kind_of_gain(train, holdout)
    space = SpaceBuilder(train, train.layout.resolve(start), plan.choices).space()
    start, free = with_sticking(train, start, space) if plan.search else start, len(space)
    if free > MAX_DIMENSIONS:
        problem = f"leave {free} parameters free, over the limit of {MAX_DIMENSIONS}"
        raise InputError("--free and --fix", problem, "Free fewer, or tie some in a --space file")
    split = split_holdout(train) if holdout is None else None
    # Threaded linear algebra rounds differently on different machines, and gains nothing here.
    with threadpool_limits(1):
        if split is None:
            study = _Study(train, _fit_middle(train, start, plan, report), plan.seed, report)
            found = study.estimate(0.0, 0.6)
            unseen = study.coverage(found, holdout) if holdout else None
        else:
            options = split.options
            with (
                Replayer(train.robot, split.train, options) as kept,
                Replayer(train.robot, split.holdout, options) as aside,
            ):
                middle = _fit_middle(kept, start, plan, report)
                study = _Study(kept, middle, plan.seed, report)
                found = study.estimate(0.0, 0.35)
                unseen = study.coverage(found, aside)
            searcher = train.in_engine(middle.searcher.engine)
            middle = replace(middle, point=found.moments.means, searcher=searcher)
            study = _Study(train, middle, plan.seed, report)
            found = study.estimate(0.65, 1.0)
    parameters, middle = study.describe(found), study.middle
    varies = "between runs" if found.is_by_run else "within runs"
    means = Parameters(_values(train, start, parameters), middle.timestep, "the means")
    result = Randomization(
        parameters=parameters,
        params=with_context(means, train, start),
        varies=varies if found.moments.deviations.any() else "not at all",
        holdout=unseen,
        set_aside=split.description if split else None,
        window=study.window or float(np.median([part.duration for part in study.windows])),
        model=str(train.robot.source),
        runs=tuple(run.recording.name for run in train.runs),
        synthetic=any(run.recording.simulated for run in train.runs),
        simulator=train.engine.name,
        searched_in=middle.searcher.engine.name,
        seed=plan.seed,
        elapsed=time.monotonic() - began,
        notes=(),
    )
    stood_in = train.approximations(middle.space.vector(found.moments.means))
    notes = [
        *train.notes(),
        *stood_in,
        *study.notes(found),
        *_notes(result, is_given=not plan.search),
    ]
    return replace(result, notes=tuple(dict.fromkeys(notes)))


def _fit_middle(
    train: Replayer, start: Parameters, plan: FitOptions, report: OnProgress
) -> _Middle:
    base = train.layout.resolve(start)
    chooser = SpaceBuilder(train, base, plan.choices)
    stages = Stages(
        Workbench(train, Budget(None, None), Checkpoint(), report), plan, start.timestep
    )
    if train.mechanism.shapes and not plan.search:  # A polish would cost as much as the fit did.
        space = chooser.space()
        return _Middle(space, space.start, [], stages.timestep(space.vector(space.start)), train)
    outcome = settle(stages, explore(stages, chooser), "polish", with_intervals=False)
    structure, dimensions = outcome.structure, outcome.structure.space.dimensions
    if not structure.active:
        cure = "Free others with --free, or record a motion that they act on"
        raise InputError("the free parameters", "change nothing in these runs", cure)
    active = list(structure.active)
    return _Middle(
        Space([dimensions[place] for place in active], base),
        structure.point[active],
        [dimension for place, dimension in enumerate(dimensions) if place not in active],
        outcome.timestep,
        train if outcome.engines[-1] == train.engine.name else stages.replayer,
    )


class _Study:
    def __init__(self, train: Replayer, middle: _Middle, seed: int, report: OnProgress) -> None:
        self.middle, self._train, self._seed, self._report = middle, train, seed, report
        vector = middle.space.vector(middle.point)
        self.window = choose_window(middle.searcher, vector, middle.timestep)
        self.windows = cut_windows(train, self.window)

    def estimate(self, first: float, last: float) -> Estimate:
        def on_share(share: float) -> None:
            self._report(Progress("spread", first + share * (last - first)))

        middle = self.middle
        on_share(0.0)
        problem = middle.searcher, middle.space, middle.point, self.windows, middle.timestep
        return estimate(*problem, self._seed, on_share)

    def describe(self, found: Estimate) -> dict[str, RandomParameter]:
        listed, space, described = self._train.layout.parameters, self.middle.space, {}
        columns = space.dimensions, self._normals(found.moments), found.has_effect
        for dimension, normal, has_effect in zip(*columns, strict=True):
            tie = dimension.name if len(dimension.indices) > 1 else None
            for index in dimension.indices:
                unit = listed[index].unit
                described[index] = replace(normal, unit=unit, no_effect=not has_effect, tied_as=tie)
        for index in (index for dimension in self.middle.idle for index in dimension.indices):
            value = float(space.base[index])
            kept = cut_normal(value, 0.0, (value, value), listed[index].unit)
            described[index] = replace(kept, no_effect=True)
        return {listed[index].name: described[index] for index in sorted(described)}

    def notes(self, found: Estimate) -> list[str]:
        space, moments, notes = self.middle.space, found.moments, []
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

    def coverage(self, found: Estimate, unseen: Replayer) -> Coverage:
        """Epsilon comes from train runs, each under a distribution that was fitted without it."""
        train = self._ends(self.middle.searcher, found.folds)
        epsilon = band.calibrate(train, self._seed)
        return band.coverage(self._ends(unseen, [found.moments]), epsilon, train, self._seed)

    def _ends(self, replayer: Replayer, folds: list[Moments]) -> band.Ends:
        vectors, timestep = [], self.middle.timestep
        for normals in map(self._normals, folds):
            random = np.random.default_rng(self._seed % 2**32)
            points = [[normal.draw(random) for normal in normals] for _ in range(band.DRAWS)]
            vectors.append(self.middle.space.vectors(np.array(points)))
        windows, seconds = cut_windows(replayer, self.window), _BAND_SECONDS / band.DRAWS
        sample = affordable(replayer, windows, timestep, seconds, _BAND_WINDOWS)
        return band.replay_ends(replayer, vectors, sample, timestep)

    def _normals(self, moments: Moments) -> list[RandomParameter]:
        columns = self.middle.space.dimensions, moments.means.tolist(), moments.deviations.tolist()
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
    if idle := [name for name, parameter in result.parameters.items() if parameter.no_effect]:
        notes.append(f"no effect in these runs, so choose a range yourself: {listing(idle)}")
    if len(result.runs) == 1:
        notes.append("one run cannot show what varies between runs; record ten or more")
    elif len(result.runs) < _FEW_RUNS:
        notes.append(f"a spread between only {len(result.runs)} runs is rough; record ten or more")
    if unseen is None:
        return [*notes, "the runs are too short to set any aside, so the band is untested"]
    if result.set_aside:
        notes.append(
            f"with no --holdout, {result.set_aside} was set aside for the coverage; the "
            "distribution was then refitted on everything"
            + ". If --params was fitted on all the runs, the coverage is flattered"
            * is_given
        )
    if unseen.held < _TOO_FEW_HELD:
        notes.append(
            "the held-out windows stray farther than the train runs foretold: add runs like them"
        )
    if unseen.parameter_share < _MOSTLY_EPSILON:
        notes.append(
            "most of the band is epsilon: noise, or an effect that no free parameter has. "
            "Randomizing these parameters will not cover that"
        )
    if unseen.diverged:
        notes.append(f"{unseen.diverged:.1%} of the band's replays diverged, and were left out")
    return notes
