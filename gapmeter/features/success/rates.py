"""From outcomes to rates, differences, rankings and the trials still needed."""

import numbers
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arguments import bad_value
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.features.success.grouping import Groups
from gapmeter.features.success.pairing import by_condition, compare_with_real
from gapmeter.features.success.result import (
    REAL,
    Difference,
    MoreTrials,
    PoweredRate,
    Ranking,
    SourceRate,
    source_order,
)
from gapmeter.features.success.rows import Outcome
from gapmeter.tasks.intervals import SHARE_INTERVALS, runs_needed

Rates = dict[tuple[str, str], SourceRate]


@dataclass(frozen=True)
class RateOptions:
    interval: str
    confidence: float
    precision: float

    def __post_init__(self) -> None:
        if self.interval not in SHARE_INTERVALS:
            cure = suggest(str(self.interval), SHARE_INTERVALS)
            raise InputError(option("interval"), f"{self.interval!r} is not known", cure)
        _check_share("confidence", self.confidence, 0.5, 0.9999, "0.95 for 95%")
        _check_share("precision", self.precision, 0.001, 0.5, "0.05 for ±5 points")


def _check_share(name: str, value: float, low: float, high: float, example: str) -> None:
    if not (isinstance(value, numbers.Real) and low <= value <= high):
        raise bad_value(name, value, f"Give a share from {low} to {high}, such as {example}")


def source_rate(
    policy: str, source: str, rows: Sequence[Outcome], options: RateOptions
) -> SourceRate:
    count, runs = sum(row.success for row in rows), len(rows)
    ends = SHARE_INTERVALS[options.interval](count, runs, options.confidence)
    return SourceRate(policy, source, count, runs, count / runs, *ends)


def differences_from_real(
    groups: Groups, rates: Rates, confidence: float
) -> tuple[list[Difference], list[PoweredRate], list[str]]:
    differences, powered, unpaired = [], [], defaultdict(list)
    for policy, sources in groups.items():
        if REAL not in sources:
            continue
        on_robot = by_condition(sources[REAL])
        for source in (name for name in sources if name != REAL):
            both = rates[policy, REAL], rates[policy, source]
            in_simulator = by_condition(sources[source])
            difference, estimate, reason = compare_with_real(
                *both, on_robot, in_simulator, confidence
            )
            differences.append(difference)
            if estimate is not None:
                powered.append(estimate)
            if reason is not None:
                unpaired[reason].append(f"{policy} in {source}")
    notes = [f"not paired, as {why}: {listing(which)}" for why, which in unpaired.items()]
    return differences, powered, notes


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


def more_trials(real: SourceRate, options: RateOptions) -> MoreTrials:
    interval = SHARE_INTERVALS[options.interval]
    # An interval is widest at a rate of one half.
    more, at_most = (
        max(runs_needed(rate, options.precision, interval, options.confidence) - real.runs, 0)
        for rate in (real.rate, 0.5)
    )
    return MoreTrials(real.policy, more, at_most)


def design_notes(groups: Groups) -> list[str]:
    repeated = []
    for policy, sources in groups.items():
        for source, outcomes in sources.items():
            conditions = [row.condition for row in outcomes if row.condition]
            if len(set(conditions)) < len(conditions):
                repeated.append(f"{policy} in {source}")
    notes = []
    if repeated:
        notes.append(
            "conditions repeat, so a rate's interval holds for these conditions and not for new "
            f"ones: {listing(repeated)}"
        )
    only_real = [policy for policy, sources in groups.items() if set(sources) == {REAL}]
    only_simulated = [policy for policy, sources in groups.items() if REAL not in sources]
    for policies, lack in ((only_real, "simulated"), (only_simulated, "real")):
        if policies and (len(policies) < len(groups)):
            notes.append(f"no {lack} outcomes, so not compared: {listing(policies)}")
    return notes
