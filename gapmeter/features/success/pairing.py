"""One policy's simulated outcomes against its real ones, by condition where they pair."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.features.success.result import Difference, PoweredRate, SourceRate
from gapmeter.features.success.rows import Outcome
from gapmeter.tasks.betting import shuffled_betting_interval
from gapmeter.tasks.intervals import newcombe, tango
from gapmeter.tasks.prediction_powered import Paired, powered_estimate, suresim

# Fewer conditions, each run many times, are kinds of trial rather than a sample of situations.
MIN_REPEATED_CONDITIONS = 10

ByCondition = dict[str, list[bool]]


def by_condition(outcomes: Sequence[Outcome]) -> ByCondition:
    conditions = defaultdict(list)
    for row in outcomes:
        conditions[row.condition].append(row.success)
    return dict(conditions)


def compare_with_real(
    real: SourceRate,
    simulated: SourceRate,
    on_robot: ByCondition,
    in_simulator: ByCondition,
    confidence: float,
) -> tuple[Difference, PoweredRate | None, str | None]:
    """Also return why conditions could not be paired. The method never depends on outcomes."""
    names = real.policy, simulated.source
    shared = sorted(on_robot)
    repeats = any(len(on_robot[name]) > 1 or len(in_simulator.get(name, ())) > 1 for name in shared)
    if reason := _why_unpaired(on_robot, in_simulator, repeats):
        ends = newcombe(simulated.count, simulated.runs, real.count, real.runs, confidence)
        difference = Difference(*names, simulated.rate - real.rate, *ends, "newcombe", 0)
        return difference, None, reason if any(on_robot) else None
    further = sorted(in_simulator.keys() - {"", *shared})
    sample = Paired(
        _means(on_robot, shared), _means(in_simulator, shared), _means(in_simulator, further)
    )
    errors = sample.simulated - sample.real
    if repeats:
        method, ends = "betting", shuffled_betting_interval(errors, confidence, (-1, 1))
    else:
        false_successes, false_failures = int((errors > 0).sum()), int((errors < 0).sum())
        method, ends = "tango", tango(false_successes, false_failures, len(shared), confidence)
    difference = Difference(*names, float(errors.mean()), *ends, method, len(shared))
    if not further:
        return difference, None, None
    low, high = suresim(sample, confidence)
    narrower = high - low < real.high - real.low
    rate = powered_estimate(sample)
    powered = PoweredRate(*names, rate, low, high, len(shared), len(further), narrower)
    return difference, powered, None


def _why_unpaired(on_robot: ByCondition, in_simulator: ByCondition, repeats: bool) -> str | None:
    if "" in on_robot:
        return "some real runs have no condition"
    if lacking := sorted(on_robot.keys() - in_simulator.keys()):
        return f"no simulated run has the condition {listing(map(repr, lacking))}"
    if repeats and len(on_robot) < MIN_REPEATED_CONDITIONS:
        return f"conditions repeat, and there are under {MIN_REPEATED_CONDITIONS} of them"
    return None


def _means(outcomes: ByCondition, conditions: Iterable[str]) -> Floats:
    return np.array([fmean(outcomes[name]) for name in conditions])
