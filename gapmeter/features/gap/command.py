"""`gapmeter gap`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options, terminal, thresholds
from gapmeter.cli.keywords import one, passing
from gapmeter.cli.presenting import present
from gapmeter.core.errors import InputError


@passing(
    groups.PARAMS,
    groups.SCORING,
    groups.REPLAY,
    tolerance=one(float, "--tolerance", "Δ", "Report the time until Δ(T) passes this."),
    task=one(Path, "--task", "FILE", "Judge each run and its replay by this task."),
    coverage=one(float, "--coverage", "SHARE", "Of the bound on the next run; by default 0.9."),
)
def gap(
    robot: options.RobotFile,
    runs: options.RunFiles,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    sources: Annotated[
        bool | None,
        typer.Option(
            "--sources/--no-sources",
            metavar="",
            help="Find where the gap comes from, by more replays; by default with --report.",
            show_default=False,
        ),
    ] = None,
    max_delta: thresholds.MaxDelta = None,
    max_rmse: thresholds.MaxRmse = None,
    min_success: thresholds.MinSuccess = None,
    **keywords: Any,
) -> None:
    """Measure how far the simulator strays from the robot's logs.

    Example: gapmeter gap go2.xml run.csv --base fixed --report gap.html
    """
    thresholds.check_min_success(min_success)
    ceilings = thresholds.Ceiling("delta", max_delta), thresholds.Ceiling("rmse", max_rmse)
    if min_success is not None and "task" not in keywords:
        raise InputError("--min-success", "has no rule to judge by", "Add --task FILE")
    sources = report is not None if sources is None else sources
    with terminal.working("read") as progress:
        result = gapmeter.gap(robot, runs, sources=sources, progress=progress, **keywords)
    present(result, _show, as_json, report, overwrite=overwrite)
    rates = [("the replays", result.success.simulated.rate)] if result.success else []
    misses = [miss for ceiling in ceilings for miss in ceiling.misses(result)]
    thresholds.exit_if_missed(misses + thresholds.success_misses(rates, min_success))


def _show(result: gapmeter.Gap) -> None:
    from gapmeter.features.gap import report as sentences
    from gapmeter.features.gap import source_report
    from gapmeter.report import tables

    terminal.show_verdict(
        sentences.gap_verdict(result),
        [*sentences.gap_facts(result), *sentences.bound_facts(result)],
    )
    if result.sources:
        verdict = " ".join(source_report.source_verdict(result))
        terminal.show_verdict(verdict, source_report.source_facts(result))
    task_tables = tables.success_tables(result)
    breakdown = [*tables.run_tables(result), tables.joint_table(result)]
    terminal.show_tables([*breakdown, *source_report.source_tables(result), *task_tables])
    terminal.show_notes(result.notes)
