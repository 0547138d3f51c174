"""`gapmeter gap`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gapmeter.cli import options, terminal, thresholds
from gapmeter.cli.options import option
from gapmeter.errors import InputError
from gapmeter.files import check_suffix, check_writable

if TYPE_CHECKING:
    from gapmeter.metrics.results import Gap


def gap(
    robot: options.RobotFile,
    runs: options.RunFiles,
    params: options.Params = None,
    horizon: options.Horizon = None,
    norm: options.Norm = "l2",
    tolerance: Annotated[
        float | None, option("--tolerance", "Δ", "Report the time until Δ(T) passes this.")
    ] = None,
    task: Annotated[
        Path | None, option("--task", "FILE", "Judge each run and its replay by this task.")
    ] = None,
    report: options.Report = None,
    sources: Annotated[
        bool | None,
        typer.Option(
            "--sources/--no-sources",
            help="Find where the gap comes from, by more replays; by default with --report.",
            show_default=False,
        ),
    ] = None,
    coverage: Annotated[
        float, option("--coverage", "SHARE", "Of the bound on the next run; by default 0.9.")
    ] = 0.9,
    as_json: options.Json = False,
    max_delta: thresholds.MaxDelta = None,
    min_success: thresholds.MinSuccess = None,
    sim: options.Sim = "mujoco",
    base: options.Base = None,
    window: options.Window = None,
    start: options.Start = None,
    end: options.End = None,
    joints: options.Joints = None,
    kp: options.Kp = None,
    kd: options.Kd = None,
    timestep: options.Timestep = None,
    allow: options.Allow = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Measure how far the simulator strays from the robot's logs.

    Example: gapmeter gap go2.xml run.csv --base fixed --report gap.html
    """
    from gapmeter import api

    thresholds.check_thresholds(max_delta, min_success)
    if min_success is not None and task is None:
        raise InputError("--min-success", "has no rule to judge by", "Add --task FILE")
    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    with terminal.progress_bar("replay"):
        result = api.gap(
            robot,
            runs,
            params=params,
            horizon=horizon,
            norm=norm.lower(),
            tolerance=tolerance,
            task=task,
            sources=report is not None if sources is None else sources,
            coverage=coverage,
            sim=sim,
            base=base,
            window=window,
            start=start,
            end=end,
            joints=joints or (),
            kp=kp,
            kd=kd,
            timestep=timestep,
            allow=allow or (),
            workers=workers,
            scheduler=scheduler,
        )
        if report is not None:
            api.write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
    else:
        _show(result, report)
    rates = [("the replays", result.success.simulated.rate)] if result.success else []
    misses = thresholds.delta_misses(result.leading.delta, result.leading.unit, max_delta)
    thresholds.exit_if_missed(misses + thresholds.success_misses(rates, min_success))


def _show(result: Gap, report: Path | None) -> None:
    from gapmeter.reports import sentences, source_summary, tables

    terminal.say(sentences.gap_verdict(result), "bold")
    terminal.say(" ".join(sentences.gap_facts(result)))
    terminal.say(" ".join(sentences.bound_facts(result)))
    if result.sources:
        terminal.say(" ".join(source_summary.source_verdict(result)), "bold")
        terminal.say(" ".join(source_summary.source_facts(result)))
    task_tables = tables.success_tables(result.success) if result.success else []
    breakdown = [tables.run_table(result), tables.joint_table(result)]
    terminal.show_tables([*breakdown, *source_summary.source_tables(result), *task_tables])
    terminal.show_notes(result.notes)
    if report is not None:
        terminal.say(f"Wrote {report}")
