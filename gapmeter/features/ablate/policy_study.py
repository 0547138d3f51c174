"""The closed-loop part: nominal trials, each factor's tolerated range, and their ranking."""

from collections.abc import Sequence

from gapmeter.core.progress import OnProgress, Progress
from gapmeter.features.ablate.factors import Factor
from gapmeter.features.ablate.result import ClosedLoop, Effect, Point, Tolerance
from gapmeter.features.ablate.sensitivity import morris_effects
from gapmeter.features.ablate.tolerance import (
    MAX_VALUES_A_SIDE,
    Side,
    search_sides,
    successes_needed,
)
from gapmeter.rollout.runner import Runner
from gapmeter.rollout.sampling import Trial
from gapmeter.tasks.intervals import Rate, wilson_rate

# Nominal success rates: under the first there is nothing to tolerate, under the second it is vague.
_FAILING, _MARGINAL = 0.5, 0.9
_TRAJECTORIES_A_TRIAL = 4


def vary_factors(
    runner: Runner, sim: str, factors: Sequence[Factor], runs: int, report: OnProgress
) -> tuple[ClosedLoop, list[str]]:
    """With notes. `runs` is the number of trials at each value."""
    trajectories, done = _TRAJECTORIES_A_TRIAL * runs, 0
    expected = runs * len(factors) * MAX_VALUES_A_SIDE + trajectories * (len(factors) + 1)

    def outcomes(trials: Sequence[Trial]) -> list[bool]:
        nonlocal done

        def on_share(share: float) -> None:
            report(Progress("trials", min((done + share * len(trials)) / expected, 1)))

        results = runner.run(trials, sim, on_share=on_share)
        done += len(trials)
        return [run.success for run in results]

    first = runner.run([Trial(number) for number in range(runs)], sim)
    nominal = wilson_rate([run.success for run in first])
    names = runner.stage.policies[0].policy.name, runner.stage.task.name
    notes, needed = runner.approximations(sim), successes_needed(nominal)
    if nominal.rate < _FAILING:
        failure = next(run.failure for run in first if not run.success)
        notes.append(f"the first failure: {failure}. `gapmeter trials` shows them all")
        return ClosedLoop(*names, nominal, needed, (), None, 0, runs), notes
    if nominal.rate < _MARGINAL:
        notes.append("the policy often fails as it is, so chance blurs the ranges; raise --trials")
    sides = search_sides(outcomes, factors, nominal)
    effects, together = morris_effects(outcomes, factors, trajectories, runner.options.seed)
    found = [_tolerance(*pair, own, nominal) for pair, own in zip(sides, effects, strict=True)]
    found.sort(key=lambda item: (-item.effect.mu_star, item.covered))
    study = ClosedLoop(*names, nominal, needed, tuple(found), together, trajectories, runs + done)
    return study, notes


def _tolerance(low: Side, high: Side, effect: Effect, nominal: Rate) -> Tolerance:
    factor = low.factor
    points = [*low.points, Point(factor.nominal, nominal, True), *high.points]
    return Tolerance(
        factor=factor.name,
        group=factor.group,
        unit=factor.unit,
        of_world=factor.of_world,
        nominal=factor.nominal,
        low=low.edge,
        high=high.edge,
        uncertain=factor.uncertain,
        covered=low.good <= factor.uncertain.low and factor.uncertain.high <= high.good,
        effect=effect,
        points=tuple(sorted(points, key=lambda point: point.value)),
    )
