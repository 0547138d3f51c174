"""`gapmeter ablate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.files import check_suffix, check_writable

if TYPE_CHECKING:
    from gapmeter.workflows.ablating.results import Ablation

_LOGS, _POLICY = "With runs", "With a policy"


def ablate(
    robot: options.RobotFile,
    runs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RUN]...", help="Recordings, logs or folders of them."),
    ] = None,
    params: Annotated[
        Path | None, option("--params", "FILE", "Values to start from, in place of the model's.")
    ] = None,
    seed: Annotated[int, option("--seed", "N", "Of the fits and trials; by default 0.")] = 0,
    report: Annotated[Path | None, option("--report", "FILE.html", "Write a report.")] = None,
    as_json: options.Json = False,
    holdout: Annotated[
        list[Path] | None,
        option("--holdout", "RUN", "A run or folder to score and never fit on. Repeatable.", _LOGS),
    ] = None,
    max_evaluations: Annotated[
        int | None, option("--max-evaluations", "N", "The most candidates for each fit.", _LOGS)
    ] = None,
    max_seconds: Annotated[
        float | None, option("--max-seconds", "SECONDS", "The longest for each fit.", _LOGS)
    ] = None,
    policy: Annotated[
        str | None, option("--policy", "POLICY", "Its TOML file, or FILE.py:NAME.", _POLICY)
    ] = None,
    task: Annotated[
        Path | None, option("--task", "FILE", "The task that judges its trials.", _POLICY)
    ] = None,
    vary: Annotated[
        list[str] | None,
        option("--vary", "NAME=LOW:HIGH", "Vary only this over that range. Repeatable.", _POLICY),
    ] = None,
    trials: Annotated[
        int | None, option("--trials", "N", "Trials at each value; by default 10.", _POLICY)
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
    """Say which details of the model to identify, to randomize and to ignore.

    Example: gapmeter ablate go2/robot.toml go2/train --holdout go2/holdout --report ablate.html
    """
    from gapmeter.api.ablations import ablate as run_ablation
    from gapmeter.api.pages import write_report

    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    with terminal.interruptible("Stopped."), terminal.progress_bar("read") as progress:
        result = run_ablation(
            robot,
            runs,
            holdout=holdout,
            policy=policy,
            task=task,
            vary=vary or (),
            trials=trials,
            params=params,
            seed=seed,
            max_evaluations=max_evaluations,
            max_seconds=max_seconds,
            progress=progress,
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
        if report is not None:
            write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    _show(result)
    if report is not None:
        terminal.say(f"Wrote {report}")


def _show(result: Ablation) -> None:
    from gapmeter.reports import ablation_summary

    terminal.say(ablation_summary.verdict(result), "bold")
    for fact in ablation_summary.facts(result):
        terminal.say(fact)
    tables = [ablation_summary.advice_table(result)]
    if result.open_loop:
        tables.append(ablation_summary.group_table(result.open_loop))
    if result.closed_loop and result.closed_loop.factors:
        tables.append(ablation_summary.factor_table(result.closed_loop))
    terminal.show_tables(tables)
    terminal.show_notes(result.notes)
