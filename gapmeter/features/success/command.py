"""`gapmeter success`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import options
from gapmeter.cli.keywords import one, passing, word
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import present

_STAGES = {"judge": Stage("Judging the runs")}


@passing(
    robot=one(Path, "--robot", "ROBOT", "A robot.toml, URDF or MJCF file, for --task."),
    task=one(Path, "--task", "FILE", "Judge runs by this, not by their stored outcomes."),
    policy=one(str, "--policy", "NAME", "The policy of runs that name none."),
    interval=word("--interval", "wilson|clopper-pearson", "For each rate; by default wilson."),
    confidence=one(float, "--confidence", "SHARE", "Of every interval; by default 0.95."),
    precision=one(
        float, "--precision", "HALF_WIDTH", "Count the real trials this needs; by default 0.1."
    ),
)
def success(
    outcomes: Annotated[
        list[Path],
        typer.Argument(
            metavar="OUTCOMES",
            help="CSV files with the columns policy, source, success and optionally condition; "
            "or recordings, logs or folders of them.",
        ),
    ],
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Set real success rates beside simulated ones, with intervals.

    Example: gapmeter success outcomes.csv --precision 0.05 --report success.html
    """
    with working("read", _STAGES) as progress:
        result = gapmeter.success(outcomes, progress=progress, **keywords)
    present(result, as_json, report, overwrite)
