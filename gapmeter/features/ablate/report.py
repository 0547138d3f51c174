"""The report of an ablation."""

from functools import partial

from gapmeter.core.names import count
from gapmeter.core.spelling import command, option
from gapmeter.features.ablate.advice import span_text, tolerated_text
from gapmeter.features.ablate.plots import groups_plot, tolerance_plot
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
from gapmeter.metrics.results import JOINTS
from gapmeter.report.blocks import Block, Plot, Report, Section, Table
from gapmeter.report.wording import (
    and_list,
    engine_name,
    engine_package,
    number,
    number_or_diverged,
    part_name,
    rate,
    run_names,
)

_OPEN_TEXT = (
    "The model is fitted with all groups, again with each group left as it was while the others "
    "make up for it, and with each group alone. All are scored on runs that no fit saw."
)
_CLOSED_TEXT = (
    "One factor at a time moves away from its nominal value, under the same seeds, until the "
    "policy fails. μ* is from Morris's method, which varies all factors within their uncertain "
    "ranges: the share of runs whose outcome changes as a factor crosses two thirds of its range."
)


def report(result: Ablation) -> Report:
    blocks: list[Block] = [_advice_table(result)]
    settings = {"model": result.model, "engine": result.simulator, "seed": result.seed}
    packages = [engine_package(result.simulator)]
    if study := result.open_loop:
        caption = "Each group left out, and each alone: the RMSE"
        plots = [
            Plot(caption + _of_part(own), partial(groups_plot, own)) for own in study.all_parts
        ]
        tables = [_group_table(own) for own in study.all_parts]
        blocks.append(Section("Open loop: what the logs need", [*plots, *tables], _OPEN_TEXT))
        settings["fitted on"] = run_names(study.fit.train.after)
        if study.fit.holdout:
            settings["scored on"] = run_names(study.fit.holdout.after)
        packages.append("nevergrad")
    if closed := result.closed_loop:
        if closed.factors:
            plot = Plot("Simulated success against each factor", partial(tolerance_plot, closed))
            heading = "Closed loop: what the policy needs"
            blocks.append(Section(heading, [plot, _factor_table(closed)], _CLOSED_TEXT))
        trials = f"{closed.trials}, with {closed.trajectories} Morris trajectories"
        settings |= {"policy": closed.policy, "task": closed.task, "trials": trials}
        packages.append("SALib")
    return Report(
        "Ablation",
        _verdict(result),
        _facts(result),
        blocks,
        result.notes,
        synthetic=_is_synthetic(result),
        settings=settings,
        packages=packages,
    )


def _verdict(result: Ablation) -> str:
    clauses = []
    for action in (IDENTIFY, RANDOMIZE, IGNORE):
        if groups := [item.group for item in result.advice if item.action == action]:
            clauses.append(f"{action} {and_list(groups)}")
    advice = "; ".join(clauses)
    advice = advice and f"{advice[0].upper()}{advice[1:]}."
    if (closed := result.closed_loop) and not closed.factors:
        runs = f"{closed.nominal.count} of {count(closed.nominal.runs, 'trial')}"
        failure = f"The policy succeeds in only {runs} at the nominal values, so fix that first."
        return f"{failure} For the logs: {advice}" if advice else failure
    return advice


def _facts(result: Ablation) -> list[str]:
    engine, lines = engine_name(result.simulator), []
    for study in result.open_loop.all_parts if result.open_loop else ():
        runs = "synthetic runs" if _is_synthetic(result) else "runs"
        part, unit = _of_part(study), study.full.unit
        lines.append(
            f"On {runs} that no fit saw, the fit with all groups takes {engine}'s RMSE{part} from "
            f"{number_or_diverged(study.stock.rmse)} to {number_or_diverged(study.full.rmse)} "
            f"{unit}. The 95% intervals rest on {count(study.count, study.evidence)}, "
            f"and a rise under {number(study.negligible, unit)} is negligible."
        )
    if closed := result.closed_loop:
        values = "fitted" if result.open_loop else "nominal"
        lines.append(
            f"In {engine} at the {values} values, the policy succeeds in {rate(closed.nominal)}."
        )
        lines += _policy_facts(closed)
    elif result.open_loop:
        options = f"{option('policy')} and {option('task')}"
        lines.append(f"This is about these logs. {options} show what a policy needs.")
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
            f"stands in for it. {option('vary')} states your own."
        )
    widen = command("randomize --policy", function="widen")
    lines.append(
        "To ignore a group is to need no better value for it. The policy may owe that to its "
        f"training, so keep randomizing what you did; {widen} finds the ranges."
    )
    return lines


def _is_synthetic(result: Ablation) -> bool:
    return result.open_loop is not None and result.open_loop.fit.train.after.synthetic


def _advice_table(result: Ablation) -> Table:
    rows = [
        ("", "", reason) if place else (item.action, item.group, reason)
        for item in result.advice
        for place, reason in enumerate(item.reasons)
    ]
    return Table("Advice", ("", "group", "why"), rows)


def _of_part(study: RankedGroups) -> str:
    return "" if study.part == JOINTS else f" of {part_name(study.part)}"


def _group_table(study: RankedGroups) -> Table:
    header = ("group", "without", "rise", "95% interval", "alone", "the rise is", "fitted")
    rows = [row for item in study.groups if (row := _group_row(item))]
    return Table(f"Holdout RMSE{_of_part(study)}, {study.full.unit}", header, rows, range(1, 5))


def _group_row(item: GroupGap) -> tuple[str, ...]:
    rise = item.rise
    if rise is None or item.without is None or item.alone is None:
        return ()
    interval = "–"
    if rise.low is not None and item.fitted:
        interval = f"{rise.low:.2g} to {rise.high:.2g}"
    figures = (
        number_or_diverged(item.without.rmse),
        number(rise.size),
        interval,
        number_or_diverged(item.alone.rmse),
    )
    return item.group, *figures, rise.outcome, ", ".join(item.fitted) or "nothing"


def _factor_table(closed: ClosedLoop) -> Table:
    header = ("factor", "nominal", "tolerated", "fails at", "uncertain", "from", "μ* (95%)")
    rows = [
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
    return Table("What the policy tolerates", header, rows, range(6, 7))
