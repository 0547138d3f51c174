"""The report of an ablation."""

from functools import partial

import numpy as np

from gapmeter.core.names import count
from gapmeter.core.spelling import command, option
from gapmeter.features.ablate.advice import span_text, tolerated_text
from gapmeter.features.ablate.result import (
    FROM_FIT,
    IDENTIFY,
    IGNORE,
    RANDOMIZE,
    Ablation,
    ClosedLoop,
    RankedGroups,
)
from gapmeter.features.fit.report import search_packages
from gapmeter.metrics.results import EFFORT, JOINTS
from gapmeter.report.blocks import Block, Plot, Report, Section, Table
from gapmeter.report.canvas import (
    BLUE,
    ORANGE,
    REAL,
    add_legend,
    as_png,
    axis_label,
    new_figure,
    new_grid,
)
from gapmeter.report.wording import (
    and_list,
    engine_name,
    engine_package,
    interval,
    number,
    number_or_diverged,
    part_name,
    rate,
    run_names,
    torque_method,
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
            Plot(caption + _of_part(own), partial(_groups_plot, own)) for own in study.all_parts
        ]
        tables = [_group_table(own) for own in study.all_parts]
        blocks.append(Section("Open loop: what the logs need", [*plots, *tables], _OPEN_TEXT))
        settings["fitted on"] = run_names(study.fit.train.after)
        if study.fit.holdout:
            settings["scored on"] = run_names(study.fit.holdout.after)
        packages += search_packages(study.fit)
    if closed := result.closed_loop:
        if closed.factors:
            plot = Plot("Simulated success against each factor", partial(_tolerance_plot, closed))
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
        unit = study.full.unit
        figure = "the torque RMSE" if study.part == EFFORT else f"{engine}'s RMSE{_of_part(study)}"
        lines.append(
            f"On {runs} that no fit saw, the fit with all groups takes {figure} from "
            f"{number_or_diverged(study.stock.rmse)} to {number_or_diverged(study.full.rmse)} "
            f"{unit}. The 95% intervals rest on {count(study.count, study.evidence)}, "
            f"and a rise under {number(study.negligible, unit)} is negligible."
        )
    holdout = result.open_loop.fit.holdout if result.open_loop else None
    if holdout and (effort := holdout.after.effort):
        lines.append(f"The predicted torque is {torque_method(effort)}.")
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
    rows = [
        (
            item.group,
            number_or_diverged(item.without.rmse),
            number(item.rise.size),
            interval(item.rise.low, item.rise.high) if item.fitted else "–",
            number_or_diverged(item.alone.rmse),
            item.rise.outcome,
            ", ".join(item.fitted) or "nothing",
        )
        for item in study.groups
        if item.rise and item.without and item.alone
    ]
    header = ("group", "without", "rise", "95% interval", "alone", "the rise is", "fitted")
    return Table(f"Holdout RMSE{_of_part(study)}, {study.full.unit}", header, rows, range(1, 5))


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


def _groups_plot(study: RankedGroups) -> bytes:
    tested = [(g.group, g.rise, g.alone) for g in study.groups if g.rise and g.alone]
    names, rises, alone = zip(*tested, strict=True)
    size, high = (np.array([getattr(r, key) for r in rises], float) for key in ("size", "high"))
    unit, rows = study.full.unit, np.arange(len(names))
    with new_figure(1.2 + 0.35 * len(names)) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        left.barh(rows, size, 0.6, xerr=high - size, color=BLUE, ecolor=REAL, capsize=3)
        left.axvline(0, color=REAL, lw=0.8)
        left.set(xlabel=f"rise of the RMSE without the group, {unit}")
        left.set_yticks(rows, names)
        left.invert_yaxis()
        left.locator_params("x", nbins=4)
        right.barh(rows, np.array([errors.rmse for errors in alone], float), 0.6, color=ORANGE)
        for label, errors, dashes in (
            ("no fit", study.stock, ":"),
            ("all groups", study.full, "-"),
        ):
            if errors.rmse is not None:
                right.axvline(errors.rmse, color=REAL, ls=dashes, label=label)
        right.set(xlabel=f"RMSE with the group alone, {unit}")
        add_legend(figure, right)
        return as_png(figure)


def _tolerance_plot(closed: ClosedLoop) -> bytes:
    with new_grid(len(closed.factors), 1.9) as (figure, grid):
        for axes, item in zip(grid, closed.factors, strict=True):
            values = [point.value for point in item.points]
            rates = np.array([(p.success.rate, p.success.low, p.success.high) for p in item.points])
            tolerated = item.low.tolerated, item.high.tolerated
            axes.axvspan(*tolerated, color=BLUE, alpha=0.15, lw=0, label="tolerated")
            uncertain = item.uncertain.low, item.uncertain.high
            axes.plot(uncertain, [-0.1] * 2, "|-", color=ORANGE, lw=4, ms=9, label="uncertain")
            axes.axvline(item.nominal, color=REAL, lw=0.8, ls=":", label="nominal")
            axes.vlines(values, rates[:, 1], rates[:, 2], color=BLUE, lw=0.8)
            axes.plot(values, rates[:, 0], "o-", color=BLUE, ms=3, label="success, with 95%")
            axes.set(xlabel=axis_label(item.factor, item.unit), ylabel="success rate")
            axes.set(ylim=(-0.2, 1.08), yticks=(0, 0.5, 1))
        add_legend(figure, grid[0])
        return as_png(figure)
