"""The closed-loop ablation: the range of each factor that a policy tolerates, and its effect."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import command, option
from gapmeter.features.ablate.factors import Factor
from gapmeter.features.ablate.result import ClosedLoop, Edge, Effect, Point, Tolerance
from gapmeter.rollout.conditions import Distribution
from gapmeter.rollout.runner import Runner
from gapmeter.rollout.sampling import Trial
from gapmeter.tasks.intervals import Rate, wilson, wilson_rate

Outcomes = Callable[[Sequence[Trial]], list[bool]]

# Nominal success rates. Under the first, no range is searched; under the second, ranges are vague.
_FAILING, _MARGINAL = 0.5, 0.9
# The share of the nominal successes that a tolerated value may lose.
_SLACK_SHARE = 0.1
_HALVINGS = 4
_MAX_VALUES_PER_SIDE = 3 + _HALVINGS
# Morris's screening. A step crosses this share of a factor's range.
_TRAJECTORIES_PER_TRIAL, _LEVELS = 4, 4
_STEP = _LEVELS / (2 * (_LEVELS - 1))


def vary_factors(
    runner: Runner, sim: str, factors: Sequence[Factor], runs: int, report: OnProgress
) -> tuple[ClosedLoop, list[str]]:
    """Return the study and its notes. `runs` is the number of trials at each value."""
    trajectories, done = _TRAJECTORIES_PER_TRIAL * runs, 0
    expected = runs * len(factors) * _MAX_VALUES_PER_SIDE + trajectories * (len(factors) + 1)

    def outcomes(trials: Sequence[Trial]) -> list[bool]:
        nonlocal done

        def on_share(share: float) -> None:
            report(Progress("trials", min((done + share * len(trials)) / expected, 1)))

        results = runner.run(trials, sim, on_share=on_share)
        done += len(trials)
        return [run.success for run in results]

    first = runner.run([Trial(number) for number in range(runs)], sim)
    nominal = wilson_rate([run.success for run in first])
    names = runner.setup.policies[0].policy.name, runner.setup.task.name
    notes, needed = runner.approximations(sim), _successes_needed(nominal)
    if nominal.rate < _FAILING:
        failure = next(run.failure for run in first if not run.success)
        notes.append(f"the first failure: {failure}. {command('trials')} shows them all")
        return ClosedLoop(*names, nominal, needed, (), None, 0, runs), notes
    if nominal.rate < _MARGINAL:
        more = f"raise {option('trials')}"
        notes.append(f"the policy often fails as it is, so chance blurs the ranges; {more}")
    brackets = find_brackets(outcomes, factors, nominal)
    effects, together = morris_effects(outcomes, factors, trajectories, runner.options.seed)
    found = [_tolerance(*pair, own, nominal) for pair, own in zip(brackets, effects, strict=True)]
    found.sort(key=lambda item: (-item.effect.mu_star, item.covered))
    study = ClosedLoop(*names, nominal, needed, tuple(found), together, trajectories, runs + done)
    return study, notes


def _successes_needed(nominal: Rate) -> int:
    """A tolerated value may lose a tenth of the trials, or more if chance alone would."""
    chance = math.sqrt(2 * nominal.runs * nominal.rate * (1 - nominal.rate))
    return max(nominal.count - int(max(_SLACK_SHARE * nominal.runs, chance)), 1)


@dataclass
class Bracket:
    """The search on one side of a factor: outwards through `coarse` values, then by bisection."""

    factor: Factor
    coarse: list[float]
    good: float
    bad: float | None = None
    halvings: int = 0
    points: list[Point] = field(default_factory=list)

    def next_value(self) -> float | None:
        if self.bad is None:
            return self.coarse[len(self.points)] if len(self.points) < len(self.coarse) else None
        if self.halvings == _HALVINGS:
            return None
        low, high = sorted((self.good, self.bad))
        return math.sqrt(low * high) if 0 < 2 * low < high else (low + high) / 2

    def record(self, point: Point) -> None:
        self.halvings += self.bad is not None
        self.points.append(point)
        if point.tolerated:
            self.good = point.value
        else:
            self.bad = point.value


def find_brackets(
    outcomes: Outcomes, factors: Sequence[Factor], nominal: Rate
) -> list[tuple[Bracket, Bracket]]:
    """The low and high bracket of each factor. Each batch tries one value for every bracket."""
    pairs = [(_bracket(factor, -1), _bracket(factor, 1)) for factor in factors]
    brackets, runs = [bracket for pair in pairs for bracket in pair], nominal.runs
    while asked := [
        (bracket, value) for bracket in brackets if (value := bracket.next_value()) is not None
    ]:
        results = outcomes(
            [Trial(n, bracket.factor.at(value)) for bracket, value in asked for n in range(runs)]
        )
        for place, (bracket, value) in enumerate(asked):
            rate = wilson_rate(results[place * runs : (place + 1) * runs])
            bracket.record(Point(value, rate, rate.count >= _successes_needed(nominal)))
    return pairs


def _bracket(factor: Factor, direction: int) -> Bracket:
    """The ends of the uncertain range are always tried, since the advice depends on them."""
    ends = {factor.uncertain.low, factor.uncertain.high, *factor.searched}
    outwards = [end for end in ends if direction * (end - factor.nominal) > 0]
    return Bracket(factor, sorted(outwards, reverse=direction < 0), factor.nominal)


def _tolerance(low: Bracket, high: Bracket, effect: Effect, nominal: Rate) -> Tolerance:
    factor = low.factor
    points = [*low.points, Point(factor.nominal, nominal, True), *high.points]
    return Tolerance(
        factor=factor.name,
        group=factor.group,
        unit=factor.unit,
        of_world=factor.of_world,
        nominal=factor.nominal,
        low=Edge(low.good, low.bad),
        high=Edge(high.good, high.bad),
        uncertain=factor.uncertain,
        covered=low.good <= factor.uncertain.low and factor.uncertain.high <= high.good,
        effect=effect,
        points=tuple(sorted(points, key=lambda point: point.value)),
    )


def morris_effects(
    outcomes: Outcomes, factors: Sequence[Factor], trajectories: int, seed: int
) -> tuple[list[Effect], float]:
    """Each factor's effect, and the share of all these trials that succeed.

    A trajectory keeps one trial number, so two neighbours differ in one factor and nothing else.
    """
    from SALib.analyze.morris import analyze
    from SALib.sample.morris import sample

    # SALib refuses NumPy's integers, and has taken a seed of zero for none.
    size, seed = len(factors), int(seed) % 2**32 + 1
    problem = {"num_vars": size, "names": [f.name for f in factors], "bounds": [[0, 1]] * size}
    design = sample(problem, trajectories, num_levels=_LEVELS, seed=seed)
    trials = []
    for row, shares in enumerate(design.tolist()):
        changes: dict[str, Distribution] = {}
        for factor, share in zip(factors, shares, strict=True):
            ends = factor.uncertain.low, factor.uncertain.high
            changes |= factor.at(float(np.interp(share, (0, 1), ends)))
        trials.append(Trial(row // (size + 1), changes))
    results = np.array(outcomes(trials), float)
    mu_stars = analyze(problem, design, results, num_levels=_LEVELS, seed=seed)["mu_star"]
    # Outcomes are 0 or 1, so μ* is a rate. SALib's bootstrap has no width where that is zero.
    changed = [round(_STEP * float(own) * trajectories) for own in mu_stars]
    effects = [Effect(count / trajectories, *wilson(count, trajectories)) for count in changed]
    return effects, float(results.mean())
