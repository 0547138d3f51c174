"""`gapmeter import`, `gapmeter init` and `gapmeter inspect`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options, terminal
from gapmeter.cli.keywords import one, only, passing
from gapmeter.cli.options import option
from gapmeter.cli.presenting import present
from gapmeter.errors import InputError
from gapmeter.names import count

_MODEL_SUFFIXES = (".urdf", ".xml", ".mjcf", ".xacro", ".toml")


def import_runs(
    runs: options.RunFiles,
    out: options.Out,
    robot: Annotated[
        Path | None, option("--robot", "ROBOT", "A robot.toml whose mapping reads the logs.")
    ] = None,
    to: Annotated[str, option("--to", "h5|csv", "Recordings, the default, or plain CSV.")] = "h5",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Save logs as recordings, which load faster and need no mapping; or as plain CSV.

    Example: gapmeter import run.bag --out runs
    """
    from gapmeter.api.logs import import_with_details

    with terminal.working("read") as progress:
        saved = import_with_details(runs, out, robot, to.lower(), progress, overwrite)
    if as_json:
        terminal.show_json({"runs": saved})
        return
    said: set[str] = set()
    for run in saved:
        terminal.say(f"Wrote {run.file}: {count(len(run.channels), 'channel')}")
        notes = [note for note in (*run.notes, *map(str, run.findings)) if note not in said]
        terminal.show_notes(notes)
        said.update(notes)


@passing(
    only(groups.REPLAY, "base", "kp", "kd"),
    rate=one(float, "--rate", "Hz", "Rows a second, in place of the log's stamps."),
)
def init(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="[MODEL] RUN", help="A URDF or MJCF file, if any, and logs."),
    ],
    out: Annotated[
        Path, option("--out", "FILE", "The file to write; by default robot.toml.")
    ] = Path("robot.toml"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Draft a robot.toml that maps a log onto a model, with a comment on each guess.

    Example: gapmeter init arm.urdf run.csv
    """
    models = [file for file in files if file.suffix.lower() in _MODEL_SUFFIXES]
    runs = [file for file in files if file not in models]
    if len(models) > 1 or not runs:
        raise InputError("init", "takes one model at most, and a log", "See gapmeter init --help")
    model = models[0] if models else None
    with terminal.working("read"):
        draft = gapmeter.init(model, runs, out=out, overwrite=overwrite, **keywords)
    if as_json:
        terminal.show_json(draft)
        return
    terminal.say(f"Wrote {draft.file}. Check its guesses:\n", "bold")
    terminal.say(draft.text)
    terminal.show_notes(draft.notes)
    _show_findings(draft.findings, len({run for item in draft.findings for run in item.runs}))
    command = ["gapmeter", "inspect", *map(str, runs), "--robot", str(draft.file)]
    terminal.say(f"Next: {shlex.join(command)} --report log.html")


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
    from gapmeter.reports import inspection_summary as summary

    terminal.show_verdict(summary.verdict(result), summary.facts(result))
    terminal.show_tables([summary.run_table(result), summary.joint_table(result)])
    _show_findings(result.findings, len(result.runs))
    terminal.show_notes(summary.notes(result))


def _show_findings(findings: Sequence[gapmeter.Finding], run_count: int) -> None:
    from gapmeter.reports.inspection_summary import heading

    for finding in findings:
        terminal.say(heading(finding, run_count), "bold red" if finding.stops else "bold yellow")
        terminal.say(f"  {finding.message}.\n  {finding.cure}.\n")
