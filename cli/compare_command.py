"""`gapmeter compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.files import check_suffix, check_writable

if TYPE_CHECKING:
    from gapmeter.workflows.comparing.results import Comparison

_FIT = "Fitting each engine"


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=_FIT)


def compare(
    robot: options.RobotFile,
    runs: options.RunFiles,
    sim: Annotated[
        list[str] | None, option("--sim", "ENGINE", "Repeat it for each; by default all engines.")
    ] = None,
    params: Annotated[
        Path | None, option("--params", "FILE", "Parameters for all engines, or to start from.")
    ] = None,
    horizon: options.Horizon = None,
    norm: options.Norm = "l2",
    task: Annotated[
        Path | None, option("--task", "FILE", "Judge each run and its replays by this task.")
    ] = None,
    report: Annotated[Path | None, option("--report", "FILE.html", "Write a report.")] = None,
    out: Annotated[
        Path | None, option("--out", "DIR", "Where report.html and each engine's fit go.")
    ] = None,
    as_json: options.Json = False,
    fit: Annotated[bool, _flag("--fit", "Also compare them after each one's own fit.")] = False,
    holdout: Annotated[
        list[Path] | None,
        option(
            "--holdout", "RUN", "A run or folder to rank on and never fit on. Repeatable.", _FIT
        ),
    ] = None,
    free: Annotated[
        list[str] | None,
        option("--free", "GLOB", "Fit only these, such as 'joint.*.damping'. Repeatable.", _FIT),
    ] = None,
    fix: Annotated[
        list[str] | None, option("--fix", "GLOB", "Keep these as they are. Repeatable.", _FIT)
    ] = None,
    space: Annotated[
        Path | None, option("--space", "FILE", "Parameters to fit, with bounds and ties.", _FIT)
    ] = None,
    loss: Annotated[
        str | None, option("--loss", "rmse|robust|delta", "What to minimise; usually rmse.", _FIT)
    ] = None,
    seed: Annotated[int, option("--seed", "N", "The searches' seed; by default 0.", _FIT)] = 0,
    no_model_choice: Annotated[
        bool, _flag("--no-model-choice", "Try no richer structures.")
    ] = False,
    max_evaluations: Annotated[
        int | None, option("--max-evaluations", "N", "The most candidates for each engine.", _FIT)
    ] = None,
    max_seconds: Annotated[
        float | None, option("--max-seconds", "SECONDS", "The longest to search in each.", _FIT)
    ] = None,
    resume: Annotated[
        bool, _flag("--resume", "Go on from where interrupted fits stopped.")
    ] = False,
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
    """Replay the same logs in every engine, and rank the engines.

    Example: gapmeter compare go2/robot.toml go2/train --fit --holdout go2/holdout --out engines
    """
    from gapmeter import api

    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    on_interrupt = "Stopped." + " Run the same command with --resume to go on." * bool(fit and out)
    with terminal.interruptible(on_interrupt), terminal.progress_bar("read") as progress:
        result = api.compare(
            robot,
            runs,
            sim=sim or (),
            params=params,
            horizon=horizon,
            norm=norm.lower(),
            task=task,
            fit=fit,
            holdout=holdout,
            out=out,
            free=free or (),
            fix=fix or (),
            space=space,
            seed=seed,
            model_choice=not no_model_choice,
            loss=loss and loss.lower(),
            resume=resume,
            max_evaluations=max_evaluations,
            max_seconds=max_seconds,
            progress=progress,
            command=terminal.command_line(),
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
            api.write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    _show(result)
    written = [report] if report else []
    if out is not None:
        written += [out / "report.html", *(out / name / "params.toml" for name in result.fits)]
    if written:
        terminal.say(f"Wrote {', '.join(map(str, written))}")
    if fit and out is None:
        terminal.say("The fitted parameters were not saved; --out DIR keeps them.")


def _show(result: Comparison) -> None:
    from gapmeter.reports import compare_sentences, compare_tables

    terminal.say(compare_sentences.verdict(result), "bold")
    for fact in compare_sentences.facts(result):
        terminal.say(fact)
    terminal.show_tables(
        [
            *compare_tables.gap_tables(result),
            *compare_tables.success_tables(result),
            *compare_tables.difference_tables(result)[:1],
            *compare_tables.transfer_tables(result),
            *compare_tables.distance_tables(result),
            compare_tables.cost_table(result),
            *compare_tables.mismatch_tables(result),
        ]
    )
    terminal.show_notes([*compare_sentences.approximations(result), *result.notes])
