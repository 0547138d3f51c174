"""`gapmeter export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import one, passing, switch
from gapmeter.cli.options import option
from gapmeter.cli.progress import working
from gapmeter.cli.terminal import present


@passing(
    groups.HOLDOUT,
    groups.REPLAY,
    groups.SIGNAL,
    kp=one(float, "--kp", "N·m/rad", "Stiffness, where the runs differ or hold none."),
    kd=one(float, "--kd", "N·m·s/rad", "Damping gain, where the runs differ or hold none."),
    ranges=one(
        Path,
        "--ranges",
        "FILE",
        "For mjlab or Isaac Lab: conditions, or the folder of `randomize`.",
    ),
    exact_delay=switch("--exact-delay", "Write delay buffers, though a keyframe cannot fill them."),
)
def export(
    robot: options.RobotFile,
    params: Annotated[
        Path, option("--params", "FILE", "Parameters, such as a fit's params.toml or folder.")
    ],
    to: Annotated[str, option("--to", "mjcf|urdf|isaaclab|mjlab", "The format to write.")],
    out: Annotated[Path, option("--out", "FILE", "The file to write.")],
    runs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="RUN", help="Runs that give the gains, and to refit on."),
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Write the fitted robot for another tool, and say what that tool cannot carry.

    Example: gapmeter export robot.toml train --params fit/params.toml --to mjcf --out fitted.xml
    """
    with working("replay"):
        result = gapmeter.export(
            robot, runs, params=params, to=to, out=out, overwrite=overwrite, **keywords
        )
    present(result, as_json)
