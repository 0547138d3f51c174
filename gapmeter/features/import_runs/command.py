"""`gapmeter import`."""

from pathlib import Path
from typing import Annotated

from gapmeter.cli import options
from gapmeter.cli.options import option
from gapmeter.cli.progress import working
from gapmeter.cli.terminal import print_json
from gapmeter.core.names import count
from gapmeter.core.progress import Progress
from gapmeter.report.terminal import print_notes, say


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
    from gapmeter.features.import_runs.run import save_runs

    with working("read") as progress:
        saved = save_runs(
            runs, out, robot, to.lower(), overwrite, lambda share: progress(Progress("read", share))
        )
    if as_json:
        print_json({"runs": saved})
        return
    said: set[str] = set()
    for run in saved:
        say(f"Wrote {run.file}: {count(len(run.channels), 'channel')}")
        notes = [note for note in (*run.notes, *map(str, run.findings)) if note not in said]
        print_notes(notes)
        said.update(notes)
