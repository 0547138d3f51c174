"""`gapmeter fit`."""

from pathlib import Path
from typing import Annotated

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.files import check_writable

_SEARCH = "Search"


def fit(
    robot: options.RobotFile,
    runs: options.RunFiles,
    out: Annotated[Path, option("--out", "DIR", "Where params.toml and report.html go.")],
    holdout: Annotated[
        list[Path] | None,
        option(
            "--holdout", "RUN", "A run or folder to score and never fit on. Repeat it for each."
        ),
    ] = None,
    params: Annotated[Path | None, option("--params", "FILE", "Values to start from.")] = None,
    horizon: options.Horizon = None,
    norm: options.Norm = "l2",
    as_json: options.Json = False,
    free: Annotated[
        list[str] | None,
        option("--free", "GLOB", "Fit only these, such as 'joint.*.damping'. Repeatable.", _SEARCH),
    ] = None,
    space: Annotated[
        Path | None, option("--space", "FILE", "Parameters to fit, with bounds and ties.", _SEARCH)
    ] = None,
    seed: Annotated[int, option("--seed", "N", "The search's seed; by default 0.", _SEARCH)] = 0,
    no_search: Annotated[
        bool, typer.Option("--no-search", help="Least squares alone.", rich_help_panel=_SEARCH)
    ] = False,
    no_polish: Annotated[
        bool, typer.Option("--no-polish", help="Nevergrad alone.", rich_help_panel=_SEARCH)
    ] = False,
    max_evaluations: Annotated[
        int | None, option("--max-evaluations", "N", "The most candidates to replay.", _SEARCH)
    ] = None,
    max_seconds: Annotated[
        float | None, option("--max-seconds", "SECONDS", "The longest to search.", _SEARCH)
    ] = None,
    sim: options.Sim = "mujoco",
    base: options.Base = None,
    window: options.Window = None,
    start: options.Start = None,
    end: options.End = None,
    joints: options.Joints = None,
    kp: options.Kp = None,
    kd: options.Kd = None,
    timestep: options.Timestep = None,
    workers: options.Workers = None,
) -> None:
    """Fit the simulator's parameters to the logs.

    Example: gapmeter fit go2/robot.toml go2/train --holdout go2/holdout --out fitted
    """
    from gapmeter import api
    from gapmeter.reports import sentences, tables

    check_writable(out)
    with terminal.progress_bar("measure") as progress:
        result = api.fit(
            robot,
            runs,
            holdout=holdout,
            free=free or (),
            space=space,
            params=params,
            seed=seed,
            search=not no_search,
            polish=not no_polish,
            max_evaluations=max_evaluations,
            max_seconds=max_seconds,
            progress=progress,
            horizon=horizon,
            norm=norm.lower(),
            sim=sim,
            base=base,
            window=window,
            start=start,
            end=end,
            joints=joints or (),
            kp=kp,
            kd=kd,
            timestep=timestep,
            workers=workers,
        )
        api.save_fit(result, out, terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(sentences.fit_verdict(result), "bold")
    terminal.show_tables([tables.fit_table(result), *tables.parameter_grids(result)])
    if any(item.on_bound or item.no_effect for item in result.parameters.values()):
        terminal.say("* on a bound, or with no effect")
    terminal.show_notes(result.notes)
    terminal.say(f"Wrote {out / 'params.toml'} and {out / 'report.html'}")
