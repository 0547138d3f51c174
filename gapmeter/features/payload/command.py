"""`gapmeter payload`."""

from pathlib import Path
from typing import Annotated, Any

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import many, one, only, passing
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import command_line, present

_STAGES = {
    "weigh": Stage("Weighing the payload", 0.02, 0.3),
    "arm": Stage("Fitting the arm under it", 0.3, 0.99),
}


@passing(
    only(groups.SIGNAL, "cutoff"),
    only(groups.REPLAY, "base", "start", "end", "joints", "allow"),
    without=many(Path, "--without", "RUN", "One or more runs of the arm without the payload."),
    frame=one(str, "--frame", "NAME", "The link or site that bears it; by default the tip."),
    mass=one(float, "--mass", "kg", "Its known mass, by which to find the torque constants."),
    params=one(Path, "--params", "FILE", "A fit of the bare arm, which can replace --without."),
)
def payload(
    robot: options.RobotFile,
    runs: options.RunFiles,
    out: Annotated[
        Path | None, options.folder_with_page("Where params.toml and report.html go.")
    ] = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Find a payload's mass, centre and inertia from an arm's torques.

    Example: gapmeter payload arm.urdf loaded.csv --without bare.csv --out loaded
    """
    with working("weigh", _STAGES) as progress:
        result = gapmeter.payload(
            robot,
            runs,
            out=out,
            overwrite=overwrite,
            progress=progress,
            command=command_line(),
            **keywords,
        )
    written = [out / "params.toml", out / "report.html"] if out else []
    present(result, as_json, report, overwrite, written)
