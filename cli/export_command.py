"""`gapmeter export`."""

from pathlib import Path
from typing import Annotated

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option


def export(
    robot: options.RobotFile,
    params: Annotated[Path, option("--params", "FILE", "Parameters, such as a fit's params.toml.")],
    to: Annotated[str, option("--to", "mjcf|urdf|isaaclab|mjlab", "The format to write.")],
    out: Annotated[Path, option("--out", "FILE", "The file to write.")],
    runs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RUN...]", help="Runs that give the gains, and to refit on."),
    ] = None,
    holdout: Annotated[
        list[Path] | None, option("--holdout", "RUN", "Scored, never refitted on. May be repeated.")
    ] = None,
    kp: Annotated[
        float | None, option("--kp", "N·m/rad", "Stiffness, where the runs differ or hold none.")
    ] = None,
    kd: Annotated[
        float | None,
        option("--kd", "N·m·s/rad", "Damping gain, where the runs differ or hold none."),
    ] = None,
    as_json: options.Json = False,
    sim: options.Sim = "mujoco",
    base: options.Base = None,
    window: options.Window = None,
    start: options.Start = None,
    end: options.End = None,
    joints: options.Joints = None,
    workers: options.Workers = None,
) -> None:
    """Write the fitted robot for another tool, and say what that tool cannot carry.

    Example: gapmeter export robot.toml train --params fit/params.toml --to mjcf --out fitted.xml
    """
    from gapmeter import api
    from gapmeter.reports import export_summary

    with terminal.progress_bar("replay"):
        result = api.export(
            robot,
            runs,
            params=params,
            to=to,
            out=out,
            holdout=holdout,
            sim=sim,
            base=base,
            window=window,
            start=start,
            end=end,
            joints=joints or (),
            kp=kp,
            kd=kd,
            workers=workers,
        )
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(export_summary.export_verdict(result), "bold")
    for fact in export_summary.export_facts(result):
        terminal.say(fact)
    terminal.show_tables(export_summary.export_tables(result))
    terminal.show_notes(result.notes)
