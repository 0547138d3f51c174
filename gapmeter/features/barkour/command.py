"""`gapmeter barkour`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import many, one, passing
from gapmeter.cli.options import option
from gapmeter.cli.progress import working
from gapmeter.cli.terminal import present, print_json
from gapmeter.core.files import Output, check_suffix
from gapmeter.report.terminal import say

barkour = typer.Typer(
    no_args_is_help=True, help="Score a run of the Barkour agility course, or simulate one."
)
Plot = Annotated[Path | None, options.output("--plot", (".png",), "Draw the path and the gates.")]


@barkour.command("score")
def score(
    run: Annotated[
        Path,
        typer.Argument(
            metavar="RUN", help="A CSV of time, x, y and perhaps touched; or a log or recording."
        ),
    ],
    touched: Annotated[
        bool | None,
        typer.Option(
            "--touched/--untouched", help="The jump board, whatever RUN says.", show_default=False
        ),
    ] = None,
    robot: Annotated[
        Path | None, option("--robot", "ROBOT", "Maps a log; its shapes show a touched board.")
    ] = None,
    plot: Plot = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score a real or simulated path of the robot's base.

    Example: gapmeter barkour score run.csv --plot run.png
    """
    with working("read"):
        result = gapmeter.barkour_score(run, touched=touched, robot=robot)
        _draw(result, plot, overwrite)
    present(result, as_json, report, overwrite, [plot])


@barkour.command("run")
@passing(
    {
        "trials": one(int, "--trials", "N", "In each engine; by default 5."),
        "speed": one(float, "--speed", "m/s", "The most to ask for; by default 1, or the route's."),
        "skip": many(str, "--skip", "OBSTACLE", "weave-poles, a-frame, broad-jump or end-table."),
    },
    groups.PARAMS,
    groups.conditions(),
    groups.SEED,
    groups.SEVERAL_ENGINES,
    groups.STEPPING,
)
def run(
    robot: options.RobotFile,
    policy: options.PolicyFile,
    out: Annotated[Path | None, option("--out", "DIR", "Save each run's recording there.")] = None,
    plot: Plot = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Steer a policy that tracks a velocity round the simulated course, and score each run.

    Example: gapmeter barkour run whole-body.toml policy.toml --sim mujoco --sim pybullet
    """
    with working("trials") as progress:
        result = gapmeter.barkour_run(robot, policy, out=out, progress=progress, **keywords)
        _draw(result, plot, overwrite)
    present(result, as_json, report, overwrite, [out, plot])


@barkour.command("scene")
def scene(
    out: Annotated[Path, option("--out", "FILE.xml", "By default course.xml.")] = Path(
        "course.xml"
    ),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write the course as a file for `scene` in robot.toml.

    Example: gapmeter barkour scene --out course.xml
    """
    from gapmeter.features.barkour.scene import write_scene

    write_scene(check_suffix(out, (".xml",)), overwrite)
    if as_json:
        print_json({"file": out})
        return
    say(f'Wrote {out}. In a robot.toml beside it, put scene = "{out.name}"')


def _draw(
    result: gapmeter.BarkourScore | gapmeter.BarkourRuns, plot: Path | None, overwrite: bool
) -> None:
    if plot:
        from gapmeter.features.barkour.plots import course_plot

        with Output("report", overwrite).file(plot) as scratch:
            scratch.write_bytes(course_plot(result))
