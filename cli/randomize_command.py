"""`gapmeter randomize`, from data. `widen_command` has its other mode, from a task."""

from pathlib import Path
from typing import Annotated

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.errors import InputError

_DATA, _TASK = "From data", "From a task"


def randomize(
    robot: options.RobotFile,
    logs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[RUN]...", help="Recordings, logs or folders of them.", show_default=False
        ),
    ] = None,
    params: options.Params = None,
    out: Annotated[Path | None, option("--out", "DIR", "Write the distribution here.")] = None,
    report: options.Report = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    holdout: Annotated[
        list[Path] | None,
        option("--holdout", "RUN", "A run or folder to judge the band on. Repeatable.", _DATA),
    ] = None,
    free: Annotated[
        list[str] | None,
        option("--free", "GLOB", "Vary only these, such as 'joint.*.damping'. Repeatable.", _DATA),
    ] = None,
    fix: Annotated[
        list[str] | None, option("--fix", "GLOB", "Keep these as they are. Repeatable.", _DATA)
    ] = None,
    space: Annotated[
        Path | None, option("--space", "FILE", "Parameters to vary, with bounds and ties.", _DATA)
    ] = None,
    horizon: Annotated[
        float | None, option("--horizon", "SECONDS", "Use this much of each window.", _DATA)
    ] = None,
    policy: Annotated[
        str | None, option("--policy", "POLICY", "A policy's TOML file, or FILE.py:NAME.", _TASK)
    ] = None,
    task: Annotated[Path | None, option("--task", "FILE", "What counts as success.", _TASK)] = None,
    vary: Annotated[
        list[str] | None,
        option("--vary", "NAME=LOW:HIGH", "A condition and its outer range. Repeatable.", _TASK),
    ] = None,
    trials: Annotated[int | None, option("--trials", "N", "Trials to spend.", _TASK)] = None,
    success: Annotated[
        float | None, option("--success", "RATE", "The success rate to keep, from 0 to 1.", _TASK)
    ] = None,
    condition_files: Annotated[
        list[Path] | None, option("--conditions", "FILE", "On top of the task's own.", _TASK)
    ] = None,
    assignments: Annotated[
        list[str] | None, option("--set", "NAME=VALUE", "Set a condition. Repeatable.", _TASK)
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
    """Find what to randomize: the spread that explains the logs, or the widest that a policy bears.

    Example: gapmeter randomize go2/robot.toml go2/train --holdout go2/holdout --out ranges
    """
    of_data = {"RUN": logs, "--holdout": holdout, "--free": free, "--fix": fix, "--space": space}
    of_replay = {"--horizon": horizon, "--window": window, "--start": start, "--end": end}
    of_log = {"--joints": joints, "--kp": kp, "--kd": kd, "--timestep": timestep, "--allow": allow}
    of_task = {"--policy": policy, "--task": task, "--vary": vary, "--trials": trials}
    of_trials = {"--success": success, "--conditions": condition_files, "--set": assignments}
    _check_mode(_given({**of_data, **of_replay, **of_log}), _given({**of_task, **of_trials}))
    if policy is not None:
        from gapmeter.cli.widen_command import from_task

        from_task(
            robot=robot,
            policy=policy,
            task=task,
            vary=vary or None,
            trials=trials,
            success=success,
            params=params,
            conditions=options.conditions(condition_files, assignments) or None,
            sim=sim,
            base=base,
            seed=seed,
            out=out,
            report=report,
            as_json=as_json,
            workers=workers,
            scheduler=scheduler,
        )
        return
    from gapmeter.api import ranges, write_report
    from gapmeter.files import check_suffix, check_writable
    from gapmeter.reports import randomization_summary as summary

    if report:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    with terminal.interruptible("Stopped."), terminal.progress_bar("measure") as progress:
        result = ranges.randomize(
            robot,
            logs or [],
            holdout=holdout,
            out=out,
            free=free or (),
            fix=fix or (),
            space=space,
            params=params,
            seed=seed,
            progress=progress,
            command=terminal.command_line(),
            horizon=horizon,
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
    if report:
        write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(summary.verdict(result), "bold")
    terminal.say(" ".join(summary.facts(result)))
    terminal.show_tables([summary.parameter_table(result)])
    terminal.show_notes(result.notes)
    if out:
        terminal.say(f"Wrote {out / 'ranges.toml'}, with the means, event terms and a report")
    if report:
        terminal.say(f"Wrote {report}")


def _given(values: dict[str, object]) -> list[str]:
    return [name for name, value in values.items() if value is not None and value != []]


def _check_mode(of_data: list[str], of_task: list[str]) -> None:
    cure = "Give either RUN... to randomize from data, or --policy, --task and --vary"
    if of_data and of_task:
        problem = f"is for randomizing from a task, and {of_data[0]} for randomizing from data"
        raise InputError(of_task[0], problem, cure)
    if "RUN" not in of_data and "--policy" not in of_task:
        raise InputError("randomize", "has neither runs nor a policy", cure)
