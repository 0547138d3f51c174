"""An ablation in words and tables, which the terminal and the page share."""

from gapmeter.core.names import count
from gapmeter.features.ablate.advice import span_text, tolerated_text
from gapmeter.features.ablate.result import (
    FROM_FIT,
    IDENTIFY,
    IGNORE,
    RANDOMIZE,
    Ablation,
    ClosedLoop,
    GroupGap,
    RankedGroups,
)
from gapmeter.features.gap.report import engine_name, number, part_name, rate
from gapmeter.metrics.ranking import Errors
from gapmeter.metrics.results import JOINTS
from gapmeter.report.tables import TextTable


def verdict(result: Ablation) -> str:
    clauses = []
    for action in (IDENTIFY, RANDOMIZE, IGNORE):
        if groups := [item.group for item in result.advice if item.action == action]:
            clauses.append(f"{action} {_in_words(groups)}")
    advice = "; ".join(clauses)
    advice = advice and f"{advice[0].upper()}{advice[1:]}."
    if (closed := result.closed_loop) and not closed.factors:
        runs = f"{closed.nominal.count} of {count(closed.nominal.runs, 'trial')}"
        failure = f"The policy succeeds in only {runs} at the nominal values, so mend that first."
        return f"{failure} For the logs: {advice}" if advice else failure
    return advice


def facts(result: Ablation) -> list[str]:
    engine, lines = engine_name(result.simulator), []
    for study in result.open_loop.all_parts if result.open_loop else ():
        runs = "synthetic runs" if is_synthetic(result) else "runs"
        part, unit = of_part(study), study.full.unit
        lines.append(
            f"On {runs} that no fit saw, the fit with all groups takes {engine}'s RMSE{part} from "
            f"{_rmse(study.stock)} to {_rmse(study.full)} {unit}. The 95% intervals rest on "
            f"{count(study.count, study.evidence)}, and a rise under "
            f"{number(study.negligible, unit)} is negligible."
        )
    if closed := result.closed_loop:
        values = "fitted" if result.open_loop else "nominal"
        lines.append(
            f"In {engine} at the {values} values, the policy succeeds in {rate(closed.nominal)}."
        )
        lines += _policy_facts(closed)
    elif result.open_loop:
        lines.append("This is about these logs. --policy and --task show what a policy needs.")
    return lines


def _policy_facts(closed: ClosedLoop) -> list[str]:
    if not closed.factors:
        return []
    lines = [
        f"A value is tolerated if at least {closed.needed} of the same {closed.nominal.runs} "
        f"seeded trials succeed. With all factors varied at once within their uncertainty, "
        f"{closed.together:.0%} of trials succeed."
    ]
    if any(item.uncertain.source != FROM_FIT for item in closed.factors):
        lines.append(
            "Where no fit gives an interval, the real value is unknown, and a plausible range "
            "stands in for it. --vary states your own."
        )
    lines.append(
        "To ignore a group is to need no better value for it. The policy may owe that to its "
        "training, so keep randomizing what you did; `randomize --policy` finds the ranges."
    )
    return lines


def is_synthetic(result: Ablation) -> bool:
    return result.open_loop is not None and result.open_loop.fit.train.after.synthetic


def advice_table(result: Ablation) -> TextTable:
    rows: list[tuple[str, ...]] = [
        ("", "", reason) if place else (item.action, item.group, reason)
        for item in result.advice
        for place, reason in enumerate(item.reasons)
    ]
    return TextTable("Advice", ("", "group", "why"), rows)


def of_part(study: RankedGroups) -> str:
    return "" if study.part == JOINTS else f" of {part_name(study.part)}"


def group_table(study: RankedGroups) -> TextTable:
    header = ("group", "without", "rise", "95% interval", "alone", "the rise is", "fitted")
    rows = [row for item in study.groups if (row := _group_row(item))]
    return TextTable(f"Holdout RMSE{of_part(study)}, {study.full.unit}", header, rows, range(1, 5))


def _group_row(item: GroupGap) -> tuple[str, ...]:
    rise = item.rise
    if rise is None or item.without is None or item.alone is None:
        return ()
    interval = "–"
    if rise.low is not None and item.fitted:
        interval = f"{rise.low:.2g} to {rise.high:.2g}"
    figures = _rmse(item.without), number(rise.size), interval, _rmse(item.alone)
    return item.group, *figures, rise.outcome, ", ".join(item.fitted) or "nothing"


def factor_table(closed: ClosedLoop) -> TextTable:
    header = ("factor", "nominal", "tolerated", "fails at", "uncertain", "from", "μ* (95%)")
    rows: list[tuple[str, ...]] = [
        (
            item.factor,
            f"{item.nominal:.3g}",
            tolerated_text(item),
            ", ".join(f"{e.fails_at:.3g}" for e in (item.low, item.high) if e.fails_at is not None)
            or "–",
            span_text(item.uncertain.low, item.uncertain.high, item.unit),
            item.uncertain.source,
            f"{item.effect.mu_star:.2f} ({item.effect.low:.2f} to {item.effect.high:.2f})",
        )
        for item in closed.factors
    ]
    return TextTable("What the policy tolerates", header, rows, range(6, 7))


def _rmse(errors: Errors) -> str:
    return "diverged" if errors.rmse is None else number(errors.rmse)


def _in_words(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
