"""`gapmeter gap`."""

from pathlib import Path
from typing import Annotated

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.files import check_suffix, check_writable


def gap(
    robot: options.RobotFile,
    runs: options.RunFiles,
    params: Annotated[
        Path | None, option("--params", "FILE", "Parameters, such as a fit's params.toml.")
    ] = None,
    horizon: options.Horizon = None,
    norm: options.Norm = "l2",
    tolerance: Annotated[
        float | None, option("--tolerance", "Δ", "Report the time until Δ(T) passes this.")
    ] = None,
    task: Annotated[
        Path | None, option("--task", "FILE", "Judge each run and its replay by this task.")
    ] = None,
    report: Annotated[Path | None, option("--report", "FILE.html", "Write a report.")] = None,
    as_json: options.Json = False,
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
) -> None:
    """Measure how far the simulator strays from the robot's logs.

    Example: gapmeter gap go2.xml run.csv --base fixed --report gap.html
    """
    from gapmeter import api
    from gapmeter.reports import sentences, tables

    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    with terminal.progress_bar("replay"):
        result = api.gap(
            robot,
            runs,
            params=params,
            horizon=horizon,
            norm=norm.lower(),
            tolerance=tolerance,
            task=task,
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
        )
        if report is not None:
            api.write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(sentences.gap_verdict(result), "bold")
    terminal.say(" ".join(sentences.gap_facts(result)))
    task_tables = tables.success_tables(result.success) if result.success else []
    terminal.show_tables([tables.run_table(result), tables.joint_table(result), *task_tables])
    terminal.show_notes(result.notes)
    if report is not None:
        terminal.say(f"Wrote {report}")
