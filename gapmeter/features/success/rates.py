"""From outcomes to rates, differences, rankings and the trials still needed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.features.success.outcomes import ByCondition, Groups
from gapmeter.features.success.result import (
    REAL,
    Difference,
    MoreTrials,
    PoweredRate,
    Ranking,
    SourceRate,
    source_order,
)
from gapmeter.tasks.intervals import (
    ShareInterval,
    newcombe,
    runs_needed,
    shuffled_betting_interval,
    tango,
)
from gapmeter.tasks.prediction_powered import Paired, powered_estimate, suresim

# Fewer conditions, each run many times, are kinds of trial rather than a sample of situations.
MIN_REPEATED_CONDITIONS = 10

Rates = dict[tuple[str, str], SourceRate]


def source_rates(groups: Groups, interval: ShareInterval, confidence: float) -> Rates:
    rates = {}
    for (policy, source), conditions in groups.items():
        count, runs = sum(map(sum, conditions.values())), sum(map(len, conditions.values()))
        ends = interval(count, runs, confidence)
        rates[policy, source] = SourceRate(policy, source, count, runs, count / runs, *ends)
    return rates


def compare_with_real(
    groups: Groups, rates: Rates, confidence: float
) -> tuple[list[Difference], list[PoweredRate], list[str]]:
    """Also return notes on conditions that do not pair. The method never depends on outcomes."""
    differences, powered, unpaired = [], [], defaultdict(list)
    for policy, source in groups:
        if source == REAL or (policy, REAL) not in groups:
            continue
        on_robot, in_simulator = groups[policy, REAL], groups[policy, source]
        real, simulated = rates[policy, REAL], rates[policy, source]
        shared, further = sorted(on_robot), sorted(in_simulator.keys() - {"", *on_robot})
        repeats = any(len(on_robot[n]) > 1 or len(in_simulator.get(n, ())) > 1 for n in shared)
        if reason := _why_unpaired(on_robot, in_simulator, repeats):
            ends = newcombe(simulated.count, simulated.runs, real.count, real.runs, confidence)
            lead = simulated.rate - real.rate
            differences.append(Difference(policy, source, lead, *ends, "newcombe", 0))
            if any(on_robot):
                unpaired[reason].append(f"{policy} in {source}")
            continue
        sample = Paired(
            _means(on_robot, shared), _means(in_simulator, shared), _means(in_simulator, further)
        )
        errors, pairs = sample.simulated - sample.real, len(shared)
        if repeats:
            method, ends = "betting", shuffled_betting_interval(errors, confidence, (-1, 1))
        else:
            false_successes, false_failures = int((errors > 0).sum()), int((errors < 0).sum())
            method, ends = "tango", tango(false_successes, false_failures, pairs, confidence)
        differences.append(Difference(policy, source, float(errors.mean()), *ends, method, pairs))
        if further:
            rate, (low, high) = powered_estimate(sample), suresim(sample, confidence)
            gains = high - low < real.high - real.low
            powered.append(PoweredRate(policy, source, rate, low, high, pairs, len(further), gains))
    notes = [f"not paired, as {why}: {listing(which)}" for why, which in unpaired.items()]
    return differences, powered, notes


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


def rank_simulators(rates: Rates) -> dict[str, Ranking]:
    shared = defaultdict(list)
    for (policy, source), rate in rates.items():
        if source != REAL and (policy, REAL) in rates:
            shared[source].append((rates[policy, REAL].rate, rate.rate))
    rankings = {}
    for source in sorted(shared, key=source_order):
        real, simulated = zip(*shared[source], strict=True)
        rankings[source] = Ranking(
            mmrv=mmrv(real, simulated) if len(real) > 1 else None,
            pearson=pearson(real, simulated),
            mean_absolute_error=mean_absolute_error(real, simulated),
            policies=len(real),
        )
    return rankings


def mmrv(real: Sequence[float], simulated: Sequence[float]) -> float:
    """Mean maximum rank violation (SimplerEnv, 2405.05941); 0 is the right order.

    For each policy, the largest real difference to one that the simulator puts on the wrong side.
    """
    lead, simulated_lead = np.subtract.outer(real, real), np.subtract.outer(simulated, simulated)
    violations = np.abs(lead) * ((lead > 0) != (simulated_lead > 0))
    return float(violations.max(axis=1).mean())


def pearson(real: Sequence[float], simulated: Sequence[float]) -> float | None:
    """None if either side gives every policy the same rate."""
    if min(real) == max(real) or min(simulated) == max(simulated):
        return None
    return float(np.corrcoef(real, simulated)[0, 1])


def mean_absolute_error(real: Sequence[float], simulated: Sequence[float]) -> float:
    return float(np.abs(np.subtract(real, simulated)).mean())


def more_trials(
    real: SourceRate, precision: float, interval: ShareInterval, confidence: float
) -> MoreTrials:
    # An interval is widest at a rate of one half.
    needed = (runs_needed(rate, precision, interval, confidence) for rate in (real.rate, 0.5))
    return MoreTrials(real.policy, *(max(runs - real.runs, 0) for runs in needed))


def design_notes(groups: Groups) -> Iterator[str]:
    repeated = [
        f"{policy} in {source}"
        for (policy, source), conditions in groups.items()
        if any(name and len(runs) > 1 for name, runs in conditions.items())
    ]
    if repeated:
        yield (
            "conditions repeat, so a rate's interval holds for these conditions and not for new "
            f"ones: {listing(repeated)}"
        )
    policies = dict.fromkeys(policy for policy, _ in groups)
    for kind in ("simulated", REAL):
        having = {policy for policy, source in groups if (source == REAL) == (kind == REAL)}
        if having and (lacking := [policy for policy in policies if policy not in having]):
            yield f"no {kind} outcomes, so not compared: {listing(lacking)}"
