"""`gapmeter success`."""

from pathlib import Path
from typing import Annotated

import typer

import gapmeter
from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.files import check_suffix, check_writable

_MOST_RUNS = 30


def success(
    outcomes: Annotated[
        list[Path],
        typer.Argument(
            metavar="OUTCOMES...",
            help="CSV files with the columns policy, source, success and optionally condition; "
            "or recordings, logs or folders of them.",
        ),
    ],
    robot: Annotated[
        Path | None, option("--robot", "ROBOT", "A robot.toml, URDF or MJCF file, for --task.")
    ] = None,
    task: Annotated[
        Path | None, option("--task", "FILE", "Judge runs by this, not by their stored outcomes.")
    ] = None,
    policy: Annotated[
        str | None, option("--policy", "NAME", "The policy of runs that name none.")
    ] = None,
    interval: Annotated[
        str, option("--interval", "wilson|clopper-pearson", "For each rate; by default wilson.")
    ] = "wilson",
    confidence: Annotated[
        float, option("--confidence", "SHARE", "Of every interval; by default 0.95.")
    ] = 0.95,
    precision: Annotated[
        float,
        option("--precision", "HALF_WIDTH", "Count the real trials this needs; by default 0.1."),
    ] = 0.1,
    report: Annotated[Path | None, option("--report", "FILE.html", "Write a report.")] = None,
    as_json: options.Json = False,
) -> None:
    """Set real success rates beside simulated ones, with intervals.

    Example: gapmeter success outcomes.csv --precision 0.05 --report success.html
    """
    from gapmeter.reports import success_sentences, success_tables

    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    with terminal.interruptible("Stopped."), terminal.progress_bar("read") as progress:
        result = gapmeter.success(
            outcomes,
            robot=robot,
            task=task,
            policy=policy,
            interval=interval.lower().replace("_", "-"),
            confidence=confidence,
            precision=precision,
            progress=progress,
        )
        if report is not None:
            gapmeter.write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(success_sentences.verdict(result), "bold")
    for fact in success_sentences.facts(result):
        terminal.say(fact)
    tables = [
        success_tables.rate_table(result),
        success_tables.difference_table(result),
        success_tables.powered_table(result),
        success_tables.ranking_table(result),
        success_tables.more_trials_table(result),
        success_tables.run_table(result, _MOST_RUNS),
    ]
    terminal.show_tables(table for table in tables if table.rows)
    terminal.show_notes(result.notes)
    if report is not None:
        terminal.say(f"Wrote {report}")
