"""`gapmeter trials`."""

from pathlib import Path
from typing import Annotated

import typer

from gapmeter.cli import options, terminal, thresholds
from gapmeter.cli.options import option
from gapmeter.errors import InputError
from gapmeter.files import check_suffix, check_writable


def trials(
    robot: options.RobotFile,
    policies: Annotated[
        list[str],
        typer.Argument(metavar="POLICY...", help="A policy's TOML file, or FILE.py:NAME."),
    ],
    task: Annotated[Path, option("--task", "FILE", "The success rule, and the conditions.")],
    trials: Annotated[int, option("--trials", "N", "Trials of each case; by default 20.")] = 20,
    sim: Annotated[
        list[str] | None, option("--sim", "ENGINE", "By default mujoco. May be repeated.")
    ] = None,
    params: options.Params = None,
    condition_files: options.ConditionFiles = None,
    assignments: options.Assignments = None,
    sweep: Annotated[
        list[str] | None,
        option("--sweep", "NAME=A,B,...", "Try each value of a condition. May be repeated."),
    ] = None,
    seconds: options.TrialSeconds = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, option("--out", "DIR", "Write outcomes.csv there.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Save each run there as well.")] = False,
    report: options.Report = None,
    as_json: options.Json = False,
    min_success: thresholds.MinSuccess = None,
    base: options.Base = None,
    timestep: options.Timestep = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run a policy closed loop under seeded conditions, and count its successes.

    Example: gapmeter trials robot.toml policy.toml --task walk.toml --sweep latency=0,0.02,0.04
    """
    import gapmeter
    from gapmeter.reports import trials_summary

    thresholds.check_thresholds(min_success=min_success)
    if keep and out is None:
        raise InputError("--keep", "has no folder to write to", "Add --out DIR")
    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    with terminal.progress_bar("trials") as progress, terminal.on_standard_error():
        result = gapmeter.trials(
            robot,
            policies,
            task=task,
            trials=trials,
            sim=sim or (),
            params=params,
            conditions=options.conditions(condition_files, assignments),
            sweep=sweep or (),
            seconds=seconds,
            seed=seed,
            keep=keep,
            out=out,
            base=base,
            timestep=timestep,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
        if report is not None:
            gapmeter.write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
    else:
        terminal.say(trials_summary.verdict(result), "bold")
        terminal.say(" ".join(trials_summary.facts(result)))
        failures = trials_summary.failure_tables(result)
        terminal.show_tables([trials_summary.case_table(result), *failures])
        terminal.show_notes(result.notes)
        for written in filter(None, (out, report)):
            terminal.say(f"Wrote {written}")
    rates = [(trials_summary.describe(case, result), case.rate) for case in result.cases]
    thresholds.exit_if_missed(thresholds.success_misses(rates, min_success))
