"""`gapmeter import`, `gapmeter init` and `gapmeter inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.core.names import count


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
    from gapmeter.features.import_runs.run import import_with_details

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
