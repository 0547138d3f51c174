"""`gapmeter barkour`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.files import check_suffix, check_writable

if TYPE_CHECKING:
    from gapmeter.tasks.barkour import BarkourScore
    from gapmeter.workflows.barkour.results import BarkourRuns

barkour = typer.Typer(
    no_args_is_help=True, help="Score a run of the Barkour agility course, or simulate one."
)
Plot = Annotated[Path | None, option("--plot", "FILE.png", "Draw the path and the gates.")]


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
        Path | None, option("--robot", "FILE", "Maps a log; its shapes show a touched board.")
    ] = None,
    plot: Plot = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Score a real or simulated path of the robot's base.

    Example: gapmeter barkour score run.csv --plot run.png
    """
    import gapmeter

    _check_outputs(plot, report)
    _present(gapmeter.barkour_score(run, touched=touched, robot=robot), plot, report, None, as_json)


@barkour.command("run")
def run(
    robot: options.RobotFile,
    policy: Annotated[
        str,
        typer.Argument(
            metavar="POLICY", help="One that tracks a velocity: its TOML file, or FILE.py:NAME."
        ),
    ],
    sim: Annotated[
        list[str] | None, option("--sim", "ENGINE", "By default mujoco. May be repeated.")
    ] = None,
    trials: Annotated[int, option("--trials", "N", "In each engine; by default 5.")] = 5,
    speed: Annotated[float, option("--speed", "M/S", "The most to ask for; by default 1.")] = 1.0,
    skip: Annotated[
        list[str] | None,
        option("--skip", "OBSTACLE", "weave-poles, a-frame, broad-jump or end-table. Repeatable."),
    ] = None,
    params: options.Params = None,
    condition_files: options.ConditionFiles = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, option("--out", "DIR", "Save each run's recording there.")] = None,
    plot: Plot = None,
    report: options.Report = None,
    as_json: options.Json = False,
    timestep: options.Timestep = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Steer a policy round the simulated course, and score each run.

    Example: gapmeter barkour run whole-body.toml policy.toml --sim mujoco --sim pybullet
    """
    import gapmeter

    _check_outputs(plot, report)
    with terminal.progress_bar("trials") as progress, terminal.on_standard_error():
        result = gapmeter.barkour_run(
            robot,
            policy,
            sim=sim or (),
            trials=trials,
            speed=speed,
            skip=skip or (),
            params=params,
            conditions=options.conditions(condition_files, assignments),
            seed=seed,
            out=out,
            timestep=timestep,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    _present(result, plot, report, out, as_json)


@barkour.command("scene")
def scene(
    out: Annotated[Path, option("--out", "FILE.xml", "By default course.xml.")] = Path(
        "course.xml"
    ),
    as_json: options.Json = False,
) -> None:
    """Write the course as a file for `scene` in robot.toml.

    Example: gapmeter barkour scene --out course.xml
    """
    from gapmeter.workflows.barkour.scene import write_scene

    write_scene(check_suffix(out, (".xml",)))
    if as_json:
        terminal.show_json({"file": out})
        return
    terminal.say(f'Wrote {out}. In a robot.toml beside it, put scene = "{out.name}"')


def _check_outputs(plot: Path | None, report: Path | None) -> None:
    for path, suffixes in ((plot, (".png",)), (report, (".html", ".htm"))):
        if path is not None:
            check_writable(check_suffix(path, suffixes).parent)


def _present(
    result: BarkourScore | BarkourRuns,
    plot: Path | None,
    report: Path | None,
    out: Path | None,
    as_json: bool,
) -> None:
    from gapmeter.reports import barkour_summary

    if plot or report:
        from gapmeter.reports import barkour_page

        if plot:
            barkour_page.write_plot(result, plot)
        if report:
            barkour_page.write_page(result, report, terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(barkour_summary.verdict(result), "bold")
    terminal.say(" ".join(barkour_summary.facts(result)))
    terminal.show_tables(barkour_summary.tables(result))
    terminal.show_notes(result.notes)
    for written in filter(None, (out, plot, report)):
        terminal.say(f"Wrote {written}")
