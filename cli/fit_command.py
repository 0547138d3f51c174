"""`gapmeter fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.names import listing

_SEARCH = "Search"


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=_SEARCH)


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
    fix: Annotated[
        list[str] | None, option("--fix", "GLOB", "Keep these as they are. Repeatable.", _SEARCH)
    ] = None,
    loss: Annotated[
        str | None,
        option("--loss", "rmse|robust|delta", "What to minimise; usually rmse.", _SEARCH),
    ] = None,
    resume: Annotated[
        bool, _flag("--resume", "Go on from where an interrupted fit stopped.")
    ] = False,
    no_model_choice: Annotated[
        bool, _flag("--no-model-choice", "Try no richer structures.")
    ] = False,
    space: Annotated[
        Path | None, option("--space", "FILE", "Parameters to fit, with bounds and ties.", _SEARCH)
    ] = None,
    seed: Annotated[int, option("--seed", "N", "The search's seed; by default 0.", _SEARCH)] = 0,
    no_search: Annotated[bool, _flag("--no-search", "Least squares alone.")] = False,
    no_polish: Annotated[bool, _flag("--no-polish", "Nevergrad alone.")] = False,
    no_compiled: Annotated[
        bool, _flag("--no-compiled", "Search in --sim itself, never in the compiled engine.")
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
    allow: options.Allow = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit the simulator's parameters to the logs.

    Example: gapmeter fit go2/robot.toml go2/train --holdout go2/holdout --out fitted
    """
    from gapmeter import api
    from gapmeter.reports import fit_tables, sentences

    on_interrupt = "Stopped. Run the same command with --resume to go on from here."
    with terminal.interruptible(on_interrupt), terminal.progress_bar("measure") as progress:
        result = api.fit(
            robot,
            runs,
            holdout=holdout,
            free=free or (),
            out=out,
            fix=fix or (),
            model_choice=not no_model_choice,
            loss=loss and loss.lower(),
            resume=resume,
            command=terminal.command_line(),
            space=space,
            params=params,
            seed=seed,
            search=not no_search,
            polish=not no_polish,
            compiled=not no_compiled,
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
            allow=allow or (),
            workers=workers,
            scheduler=scheduler,
        )
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(sentences.fit_verdict(result), "bold")
    terminal.say(f"Fitted on {listing(run.name for run in result.train.after.runs)}.")
    terminal.show_tables(
        [
            fit_tables.fit_table(result),
            *fit_tables.term_tables(result),
            *fit_tables.parameter_grids(result),
        ]
    )
    terminal.say(fit_tables.GRID_KEY)
    terminal.show_notes(result.notes)
    terminal.say(f"Wrote {out / 'params.toml'} and {out / 'report.html'}")
