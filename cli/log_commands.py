"""`gapmeter import`, `gapmeter init` and `gapmeter inspect`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.errors import InputError
from gapmeter.files import check_suffix, check_writable
from gapmeter.names import count

if TYPE_CHECKING:
    from gapmeter.recordings.findings import Finding

_MODEL_SUFFIXES = (".urdf", ".xml", ".mjcf", ".xacro", ".toml")


def import_runs(
    runs: options.RunFiles,
    out: options.Out,
    robot: Annotated[
        Path | None, option("--robot", "ROBOT", "A robot.toml whose mapping reads the logs.")
    ] = None,
    to: Annotated[str, option("--to", "h5|csv", "Recordings, the default, or plain CSV.")] = "h5",
    as_json: options.Json = False,
) -> None:
    """Save logs as recordings, which load faster and need no mapping; or as plain CSV.

    Example: gapmeter import run.bag --out runs
    """
    from gapmeter import api

    with terminal.progress_bar("read") as progress:
        saved = api.import_with_details(runs, out, robot, to.lower(), progress)
    if as_json:
        terminal.show_json({"runs": saved})
        return
    said: set[str] = set()
    for run in saved:
        terminal.say(f"Wrote {run.file}: {count(len(run.channels), 'channel')}")
        notes = [note for note in (*run.notes, *map(str, run.findings)) if note not in said]
        terminal.show_notes(notes)
        said.update(notes)


def init(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="[MODEL] RUN...", help="A URDF or MJCF file, if any, and logs."),
    ],
    out: Annotated[
        Path, option("--out", "FILE", "The file to write; by default robot.toml.")
    ] = Path("robot.toml"),
    rate: Annotated[
        float | None, option("--rate", "HZ", "Rows a second, in place of the log's stamps.")
    ] = None,
    base: options.Base = None,
    kp: options.Kp = None,
    kd: options.Kd = None,
    as_json: options.Json = False,
) -> None:
    """Draft a robot.toml that maps a log onto a model, with a comment on each guess.

    Example: gapmeter init arm.urdf run.csv
    """
    from gapmeter import api

    models = [file for file in files if file.suffix.lower() in _MODEL_SUFFIXES]
    runs = [file for file in files if file not in models]
    if len(models) > 1 or not runs:
        raise InputError("init", "takes one model at most, and a log", "See gapmeter init --help")
    model = models[0] if models else None
    with terminal.progress_bar("read"):
        draft = api.init(model, runs, out=out, rate=rate, base=base, kp=kp, kd=kd)
    if as_json:
        terminal.show_json(draft)
        return
    terminal.say(f"Wrote {draft.file}. Check its guesses:\n", "bold")
    terminal.say(draft.text)
    terminal.show_notes(draft.notes)
    _show_findings(draft.findings, len({run for item in draft.findings for run in item.runs}))
    command = ["gapmeter", "inspect", *map(str, runs), "--robot", str(draft.file)]
    terminal.say(f"Next: {shlex.join(command)} --report log.html")


def inspect(
    runs: options.RunFiles,
    robot: Annotated[
        Path | None,
        option("--robot", "ROBOT", "Its mapping reads the logs; its model checks them."),
    ] = None,
    report: Annotated[
        Path | None, option("--report", "FILE.html", "Write a report, with plots.")
    ] = None,
    as_json: options.Json = False,
    start: options.Start = None,
    end: options.End = None,
    kp: options.Kp = None,
    kd: options.Kd = None,
) -> None:
    """Summarise logs, and find swapped joints, wrong signs, units and clocks, and more.

    Example: gapmeter inspect run.csv --robot robot.toml --report log.html
    """
    from gapmeter import api
    from gapmeter.reports import inspection_summary as summary

    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    with terminal.progress_bar("read") as progress:
        result = api.inspect(
            runs, robot=robot, start=start, end=end, kp=kp, kd=kd, progress=progress
        )
        if report is not None:
            api.write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(summary.verdict(result), "bold")
    terminal.say(" ".join(summary.facts(result)))
    terminal.show_tables([summary.run_table(result), summary.joint_table(result)])
    _show_findings(result.findings, len(result.runs))
    terminal.show_notes(summary.notes(result))
    terminal.say(f"Wrote {report}" if report else "For plots, add --report log.html")


def _show_findings(findings: Sequence[Finding], run_count: int) -> None:
    from gapmeter.reports.inspection_summary import heading

    for finding in findings:
        terminal.say(heading(finding, run_count), "bold red" if finding.stops else "bold yellow")
        terminal.say(f"  {finding.message}.\n  {finding.cure}.\n")
