"""`gapmeter preflight`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.groups import SIMULATION
from gapmeter.cli.keywords import one, passing
from gapmeter.cli.options import option
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import present

_STAGES = {"belief": Stage("Weighing what the runs allow")}


@passing(
    groups.SEED,
    groups.REPLAY,
    min_chance=one(float, "--min-chance", "SHARE", "Of success, for a go; by default 0.9."),
    max_misfit=one(float, "--max-misfit", "SHARE", "Of the motion; by default 0.25."),
    sim=one(str, "--sim", groups.ENGINES, "By default that of the flow's trials.", SIMULATION),
    window=one(float, "--window", "SECONDS", "Restart this often; by default 0.1.", SIMULATION),
)
def preflight(
    robot: options.RobotFile,
    runs: options.RunFiles,
    flow: Annotated[Path, option("--flow", "DIR", "What `randomize --policy` wrote.")],
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """From a short run, say whether a policy will work on this robot.

    Exit codes: 0 go, 1 no-go, 3 record more, 2 bad input.

    Example: gapmeter preflight robot.toml short.csv --flow flow
    """
    from gapmeter.features.preflight.result import EXIT_CODES

    with working("belief", _STAGES) as progress:
        result = gapmeter.preflight(robot, runs, flow=flow, progress=progress, **keywords)
    present(result, as_json, report, overwrite)
    raise typer.Exit(EXIT_CODES[result.verdict])
