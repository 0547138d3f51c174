"""Trials as sentences and tables."""

import re
from collections import defaultdict
from statistics import median

from gapmeter.core.names import count, listing
from gapmeter.features.gap.report import engine_name, number, seconds
from gapmeter.features.trials.result import TrialCase, Trials
from gapmeter.report.tables import TextTable

_MAX_MEASURES, _MAX_REASONS = 6, 8
_FIGURES = re.compile(r" at [-\d.e+]+ s$|, [-\d.e+]+,")


def verdict(result: Trials) -> str:
    cases = result.cases
    best, worst = (pick(cases, key=lambda case: case.rate) for pick in (max, min))
    if len(cases) == 1:
        return (
            f"In {engine_name(best.simulator)}, {best.policy} succeeds in {best.count} of "
            f"{count(best.runs, 'simulated trial')}: {best.rate:.0%} ({interval(best)})."
        )
    if best.rate == worst.rate:
        return f"In all {len(cases)} cases, {best.count} of {best.runs} simulated trials succeed."
    return (
        f"Simulated success runs from {best.rate:.0%} ({describe(best, result)}) "
        f"to {worst.rate:.0%} ({describe(worst, result)})."
    )


def facts(result: Trials) -> list[str]:
    steps = sorted({trial.timestep for case in result.cases for trial in case.trials})
    lines = [
        f"The task is “{result.task}”, for {seconds(result.seconds)}, "
        f"at a step of {listing(f'{1e3 * step:.3g}' for step in steps)} ms.",
        "Intervals are Wilson's, at 95%.",
    ]
    if any(
        trial.measures.keys() != case.measures.keys()
        for case in result.cases
        for trial in case.trials
    ):
        lines.append("A mean leaves out the trials that stopped before it could be taken.")
    if len(result.cases) > 1:
        lines.append("Every case meets the same starts, noise and pushes.")
    return lines + _disagreement(result)


def interval(case: TrialCase) -> str:
    return f"{case.low:.0%} to {case.high:.0%}"


def describe(case: TrialCase, result: Trials) -> str:
    """By what sets it apart from the other cases."""
    return ", ".join(cell for cell in _columns(case, result).values() if cell)


def case_table(result: Trials) -> TextTable:
    measures = list(dict.fromkeys(name for case in result.cases for name in case.measures))
    measures = measures[:_MAX_MEASURES]
    first = list(_columns(result.cases[0], result))
    order = list(dict.fromkeys((case.swept, case.value) for case in result.cases))
    rows: list[tuple[str, ...]] = [
        (
            *_columns(case, result).values(),
            f"{case.count} of {case.runs}",
            f"{case.rate:.0%}",
            interval(case),
            *(number(case.measures.get(name)) for name in measures),
        )
        for case in sorted(result.cases, key=lambda case: order.index((case.swept, case.value)))
    ]
    header = (*first, "successes", "rate", "interval", *measures)
    return TextTable("", header, rows, range(len(first), len(header)))


def failure_tables(result: Trials) -> list[TextTable]:
    times = defaultdict(list)
    for trial in (trial for case in result.cases for trial in case.trials):
        if trial.failure:
            when = re.search(r" at (\S+) s$", trial.failure)
            times[_FIGURES.sub("", trial.failure)].append(float(when[1]) if when else trial.seconds)
    reasons = sorted(times, key=lambda reason: -len(times[reason]))[:_MAX_REASONS]
    rows: list[tuple[str, ...]] = [
        (reason, str(len(times[reason])), number(median(times[reason]), "s")) for reason in reasons
    ]
    header = "reason", "trials", "median time"
    return [TextTable("Why trials failed", header, rows, range(1, 3))] if rows else []


def _columns(case: TrialCase, result: Trials) -> dict[str, str]:
    columns = {}
    if case.swept is not None:
        columns["condition"] = _condition(case, result)
    if len({other.policy for other in result.cases}) > 1:
        columns["policy"] = case.policy
    if len({other.simulator for other in result.cases}) > 1 or not columns:
        columns["engine"] = engine_name(case.simulator)
    return columns


def _condition(case: TrialCase, result: Trials) -> str:
    return f"{case.swept}={case.value:g} {result.units[str(case.swept)]}".strip()


def _disagreement(result: Trials) -> list[str]:
    pairs = [
        (first, second)
        for first in result.cases
        for second in result.cases
        if first.label == second.label and first.low > second.high
    ]
    if not pairs:
        return []
    first, second = max(pairs, key=lambda pair: pair[0].rate - pair[1].rate)
    where = f" at {_condition(first, result)}" if first.swept else ""
    return [
        f"The engines disagree{where}: {first.rate:.0%} in {engine_name(first.simulator)} and "
        f"{second.rate:.0%} in {engine_name(second.simulator)}. Trust neither there."
    ]
