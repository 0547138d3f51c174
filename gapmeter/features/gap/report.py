"""The report of a gap. A fit's report shows the same sections, before and after."""

import math
from functools import partial

from gapmeter.core.names import count
from gapmeter.features.gap import plots
from gapmeter.features.gap.answers import how_large, where_from
from gapmeter.features.gap.frame_report import frame_table
from gapmeter.features.gap.source_report import source_section, suspect_section
from gapmeter.features.gap.torque_report import torque_facts, torque_section
from gapmeter.features.gap.view import gap_view
from gapmeter.metrics.results import Figures, Gap
from gapmeter.playback.options import TORQUE
from gapmeter.report.blocks import Block, Bullets, Plot, Report, Section, Table, Text
from gapmeter.report.wording import (
    NORM_NAMES,
    count_runs,
    driven_windows,
    engine_name,
    engine_package,
    fault_facts,
    figure_text,
    has_driven_windows,
    kind_of_runs,
    number,
    part_name,
    rate,
    run_label,
    seconds,
    torque_method,
    what_drives,
)

_MAX_RUNS = 12
_DELTA_TEXT = (
    "{} drive the simulator open loop from a measured state. Δ(T) is the largest distance between "
    "the measured and simulated positions up to time T."
)


def report(gap: Gap) -> Report:
    rates, outcomes = _task_tables(gap)
    series, facts = {"simulated": gap}, [*torque_facts(gap), *gap_facts(gap), *bound_facts(gap)]
    verdict, *rest = _verdict(gap)
    return Report(
        "Gap report",
        verdict,
        [],
        [
            rates,
            frame_table(series),
            torque_section(series, ""),
            *gap_sections(series),
            Section("Further figures", [Bullets([*rest, *facts])]),
            Section("Task", [outcomes]),
        ],
        gap.notes,
        synthetic=gap.synthetic,
        settings=gap_settings(gap),
        packages=[engine_package(gap.simulator)],
        answers={
            "How large": [*fault_facts(gap.findings), *how_large(gap)],
            "Where it comes from": where_from(gap),
        },
        steps=gap.next_steps,
    )


def gap_settings(gap: Gap) -> dict[str, object]:
    return {
        "model": gap.model,
        "simulator": f"{gap.simulator}, {1e3 * gap.timestep:.3g} ms a step",
        "norm and horizon": f"{gap.norm}, {seconds(gap.horizon)}",
        "options": ", ".join(f"{name}={value!r}" for name, value in gap.options.items()),
        "scored on": ", ".join(run.name for run in gap.runs),
    } | ({"signal": gap.signal} if gap.effort else {})


def gap_sections(series: plots.Series, of_runs: str = "") -> list[Section]:
    """The details of one gap, or of the gaps before and after a fit. `of_runs` ends headings."""
    *earlier, gap = series.values()
    views = {
        part_name(name): {label: item.all_parts[name] for label, item in series.items()}
        for name in gap.all_parts
    }
    curves = [
        Plot(f"Δ(T) of {name} against the horizon T", partial(plots.delta_plot, view))
        for name, view in views.items()
    ]
    run_tables = [
        _run_table(part, f": {part_name(name)}" if gap.parts else "")
        for name, part in gap.all_parts.items()
    ]
    by_joint = [
        Plot("RMSE by joint", partial(plots.joint_plot, series)) if gap.joints else None,
        None if earlier else _joint_table(gap),
    ]
    explanation = _DELTA_TEXT.format(what_drives(gap).capitalize())
    error = "Position error" if gap.effort else "Error"
    return [
        Section(f"Real against simulated{of_runs}", [gap_view(series)]),
        Section(f"{error} by {'part' if gap.parts else 'joint'}{of_runs}", by_joint),
        suspect_section(gap),
        source_section(gap),
        Section(f"Δ(T){of_runs}", [*curves, *run_tables], explanation),
        Section("A bound for the next run", _bound_blocks(gap, bool(earlier)), only="page"),
    ]


def _verdict(gap: Gap) -> list[str]:
    """The headline, and then what there is to say of the other signal."""
    if (effort := gap.effort) is None:
        return [_position_verdict(gap)]
    rmse = number(effort.rmse, effort.unit)
    torques = f"The torque RMSE is {rmse}, by {torque_method(effort)}."
    if gap.signal != TORQUE:
        return [f"{_position_verdict(gap)} The torque RMSE is {rmse}.", torques]
    return [f"On {counted_runs(gap)}, the torque RMSE is {rmse}.", torques, _position_verdict(gap)]


def _position_verdict(gap: Gap) -> str:
    engine, runs = engine_name(gap.simulator), counted_runs(gap)
    if gap.diverged_at is not None:
        failed = next(run.name for run in gap.runs if run.diverged_at == gap.diverged_at)
        return f"{engine} diverged at {seconds(gap.diverged_at)} in {failed}, so Δ does not exist."
    within = f"windows of {gap.horizon:.3g} s" if gap.windows else f"{gap.horizon:.4g} s"
    setting = f"In {driven_windows(gap)}" if has_driven_windows(gap) else f"Over {within}"
    strays = "strays" if gap.signal == TORQUE else f"strays from {runs}"
    first, others = gap.leading, list(gap.all_parts.items())[1:]
    delta, rmse = number(first.delta, first.unit), number(first.rmse, first.unit)
    return (
        f"{setting}, {engine} {strays} by up to Δ = {delta} ({_norm(first)}), "
        f"with an RMSE of {rmse}."
    ) + "".join(f" On {part_name(name)}, {delta_and_rmse(part)}." for name, part in others)


def gap_facts(gap: Gap) -> list[str]:
    facts = []
    for name, part in gap.all_parts.items():
        own = _part_facts(part)
        label = part_name(name).capitalize() if gap.parts else "The positions"
        is_alone = len(gap.all_parts) == 1 and not gap.effort
        facts += own if is_alone or not own else [f"{label}: {' '.join(own)}"]
    if gap.start_share is not None:
        facts.append(
            f"What the log lacks of each window's start explains at most {gap.start_share:.0%} of "
            "the joints' squared error."
        )
    facts.append(f"The time step is {1e3 * gap.timestep:.3g} ms.")
    return facts


def _part_facts(gap: Gap) -> list[str]:
    facts = []
    if worst := gap.worst:
        stale = " That row repeats the one before, so the log may be stale there." * worst.stale
        facts.append(
            f"The worst error is in {worst.joint}, at {seconds(worst.time)} of {worst.run}.{stale} "
            f"99% of rows are within {number(gap.p99, gap.unit)}."
        )
    if gap.tolerance is not None:
        when = gap.time_to_tolerance
        passed = "never passes" if when is None else "passes"
        after = "" if when is None else f" after {seconds(when)}"
        facts.append(f"Δ(T) {passed} the tolerance of {gap.tolerance:g} {gap.unit}{after}.")
    if windows := gap.windows:
        diverged = f" {windows.diverged} diverged." if windows.diverged else ""
        facts.append(
            f"Over {count(windows.count, 'window')}, Δ has a median of "
            f"{number(windows.median, gap.unit)} and a 90th percentile of "
            f"{number(windows.p90, gap.unit)}.{diverged}"
        )
    return facts


def bound_facts(gap: Gap, is_holdout: bool = False) -> list[str]:
    """`is_holdout` if it is known that the parameters were not fitted on these runs."""
    if (bound := gap.bound) is None:
        return []
    share, runs = f"{100 * bound.coverage:.10g}%", count(bound.runs, "run")
    if more := bound.more_runs_needed:
        needed = count(more, "more holdout run" if is_holdout else "more run")
        reaching = " that reach the horizon" * (bound.runs < len(gap.runs) and not bound.whole_runs)
        return [f"A {share} bound on the next run's Δ needs {needed}{reaching}."]
    if bound.delta is None:
        return [
            f"No {share} bound on the next run's Δ exists: {bound.diverged} of {runs} diverged."
        ]
    within = f"windows of {bound.horizon:.3g} s" if gap.windows else f"{bound.horizon:.4g} s"
    limits = [number(bound.delta, bound.unit)] if gap.channels else []
    limits += [f"{number(x.delta, x.unit)} for {part_name(n)}" for n, x in bound.parts.items()]
    unfitted = "params" in gap.options and not is_holdout
    is_cut = gap.options.get("start") or gap.options.get("end")
    whole = "the same stretch" if is_cut else "its whole length"
    return [
        f"With {share} probability{' each' * (len(limits) > 1)}, the next run's Δ over "
        f"{whole if bound.whole_runs else within} is at most {' and '.join(limits)}, "
        f"if it is drawn like these {runs}"
        f"{' and the parameters were fitted on none of them' * unfitted}."
    ]


def counted_runs(gap: Gap) -> str:
    total, synthetic = len(gap.runs), sum(run.synthetic for run in gap.runs)
    some = f" ({synthetic} synthetic)" if 0 < synthetic < total else ""
    return count_runs(total, synthetic == total) + some


def delta_and_rmse(figures: Figures) -> str:
    unit = figures.unit
    return f"Δ = {number(figures.delta, unit)}, RMSE {number(figures.rmse, unit)}"


def _norm(gap: Gap) -> str:
    if not gap.joints:
        return part_name(gap.channels[0])
    return f"{NORM_NAMES[gap.norm]} over {count(len(gap.channels), 'joint position')}"


def _bound_blocks(gap: Gap, is_holdout: bool) -> list[Block]:
    if gap.bound is None or gap.bound.delta is None:
        return []
    text = (
        f"{bound_facts(gap, is_holdout)[0]} That is number {gap.bound.rank} of their Δ, "
        "counted from the smallest (split conformal prediction). It assumes that:"
    )
    return [Text(text), Bullets(gap.bound.assumptions)]


def _run_table(gap: Gap, of: str) -> Table:
    runs = [run for run in gap.runs if run.is_scored]
    title = "Position error by run" if gap.effort else "By run"
    if len(runs) > _MAX_RUNS:
        runs.sort(key=lambda run: -math.inf if run.delta is None else -run.delta)
        runs, title = runs[:_MAX_RUNS], f"The worst {_MAX_RUNS} of {len(runs)} runs"
    rows = [
        (
            run_label(run.name, run.synthetic),
            figure_text(run, "delta"),
            number(run.p99),
            number(run.rmse),
            seconds(run.worst.time if run.worst else run.diverged_at or 0),
        )
        for run in runs
    ]
    return Table(
        f"{title}{of}, {gap.unit}", ("run", "Δ", "99%", "RMSE", "worst at"), rows, range(1, 5)
    )


def _joint_table(gap: Gap) -> Table:
    rows = [
        (name, number(joint.rmse), number(joint.max), joint.unit)
        for name, joint in gap.joints.items()
    ]
    bodies = {name: part for name, part in gap.parts.items() if not part.joints}
    rows += [(name, number(x.rmse), number(x.delta), x.unit) for name, x in bodies.items()]
    kind = "part" if bodies else "joint"
    title = f"Position error by {kind}" if gap.effort else f"By {kind}"
    return Table(title, (kind, "RMSE", "largest", "unit"), rows, range(1, 3))


def _task_tables(gap: Gap) -> tuple[Table, Table] | tuple[None, None]:
    """The success rates, and each run's outcome."""
    if (success := gap.success) is None:
        return None, None
    logged = kind_of_runs(gap)
    rates = [
        (f"{logged} runs succeed", rate(success.real)),
        ("replays succeed", rate(success.simulated)),
        ("the two agree", rate(success.agreement)),
    ]
    outcomes = [
        (run.name, _outcome(run.real_failure), _outcome(run.simulated_failure))
        for run in success.runs
    ]
    return (
        Table(f"Task: {success.task}", ("", "runs (95% Wilson interval)"), rates),
        Table("Outcome by run", ("run", logged, "replay"), outcomes),
    )


def _outcome(failure: str | None) -> str:
    return "success" if failure is None else f"failure: {failure}"
