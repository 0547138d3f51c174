"""`gapmeter inspect`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gapmeter
from gapmeter.cli import groups, options, terminal
from gapmeter.cli.keywords import one, only, passing
from gapmeter.cli.presenting import present


@passing(
    only(groups.REPLAY, "start", "end", "kp", "kd"),
    robot=one(Path, "--robot", "ROBOT", "Its mapping reads the logs; its model checks them."),
)
def inspect(
    runs: options.RunFiles,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Summarise logs, and find swapped joints, wrong signs, units and clocks, and more.

    Example: gapmeter inspect run.csv --robot robot.toml --report log.html
    """
    with terminal.working("read") as progress:
        result = gapmeter.inspect(runs, progress=progress, **keywords)
    present(result, _show_inspection, as_json, report, overwrite=overwrite)
    if not (as_json or report):
        terminal.say("For plots, add --report log.html")


def _show_inspection(result: gapmeter.Inspection) -> None:
    from gapmeter.features.inspect import report as summary

    terminal.show_verdict(summary.verdict(result), summary.facts(result))
    terminal.show_tables([summary.run_table(result), summary.joint_table(result)])
    show_findings(result.findings, len(result.runs))
    terminal.show_notes(summary.notes(result))


def show_findings(findings: Sequence[gapmeter.Finding], run_count: int) -> None:
    from gapmeter.features.inspect.report import heading

    for finding in findings:
        terminal.say(heading(finding, run_count), "bold red" if finding.stops else "bold yellow")
        terminal.say(f"  {finding.message}.\n  {finding.cure}.\n")
