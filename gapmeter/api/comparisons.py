"""The verb that compares engines."""

from dataclasses import replace
from pathlib import Path

from gapmeter.api.fits import check_fit_folder, save_fit
from gapmeter.api.inputs import Globs, Values, as_globs, as_parameters, load_robot, load_runs
from gapmeter.api.pages import write_report
from gapmeter.checks.gate import as_notes, vet_runs
from gapmeter.errors import InputError
from gapmeter.files import PathLike, check_writable
from gapmeter.metrics.measure import check_norm
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.robot import Robot
from gapmeter.sysid.budget import OnProgress
from gapmeter.sysid.choices import Choice, read_choices
from gapmeter.sysid.journal import FILE_NAME as CHECKPOINT
from gapmeter.sysid.plan import Plan
from gapmeter.sysid.splits import keep_apart
from gapmeter.tasks.task import read_task
from gapmeter.workflows.comparing.contest import Contest
from gapmeter.workflows.comparing.results import Comparison, Round
from gapmeter.workflows.comparing.roster import Roster


def compare(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    sim: Globs = (),
    params: Values | None = None,
    horizon: float | None = None,
    norm: str = "l2",
    task: PathLike | None = None,
    fit: bool = False,
    holdout: Runs | None = None,
    out: PathLike | None = None,
    free: Globs = (),
    fix: Globs = (),
    space: PathLike | None = None,
    seed: int = 0,
    model_choice: bool = True,
    loss: str | None = None,
    resume: bool = False,
    max_evaluations: int | None = None,
    max_seconds: float | None = None,
    progress: OnProgress | None = None,
    command: str | None = None,
    base: str | None = None,
    window: float | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    allow: Globs = (),
    workers: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Replay the same runs in several engines, and rank them by how far they stray.

    Args:
        sim: The engines' names; by default all. One that cannot run is listed in `skipped`.
        fit: Also fit each engine on `runs`. All figures are then those on the holdout.
        holdout: Runs that no fit sees. With none, some data is set aside, and never fitted on.
        out: A folder for report.html and each fit's <engine>/params.toml and report.html.
        max_evaluations: For each engine's fit. Likewise `max_seconds`.

    The other arguments are as for `gap` and `fit`.
    """
    check_norm(norm)
    roster = Roster(as_globs(sim))
    first = roster.names[0]
    options = ReplayOptions(
        first, window, horizon, start, end, as_globs(joints), kp, kd, timestep, workers, scheduler
    )
    if not fit:
        _refuse_fit_options(
            holdout=bool(holdout),
            free=bool(free),
            fix=bool(fix),
            space=space is not None,
            seed=seed != 0,
            no_model_choice=not model_choice,
            loss=loss is not None,
            resume=resume,
            max_evaluations=max_evaluations is not None,
            max_seconds=max_seconds is not None,
        )
    choices = [Choice(pattern) for pattern in as_globs(free)]
    choices += [] if space is None else read_choices(Path(space))
    choices += [Choice(pattern, "--fix", fixed=True) for pattern in as_globs(fix)]
    plan = Plan(tuple(choices), seed, True, True, model_choice, loss, norm)
    plan = replace(plan, max_evaluations=max_evaluations, max_seconds=max_seconds)
    folder = None if out is None else Path(out)
    if folder is not None:
        check_writable(folder)
    plans = {name: _engine_plan(plan, name, folder, resume) for name in roster.names if fit}

    loaded, initial = load_robot(robot, base=base), as_parameters(params)
    rules = None if task is None else read_task(Path(task))
    held_out = load_runs(holdout, robot=loaded) if holdout else []
    train, split_notes = keep_apart(load_runs(runs, robot=loaded), held_out)
    every_run = [*train, *held_out]
    loaded = loaded.for_runs(every_run)
    findings = vet_runs(every_run, loaded, options, as_globs(allow))

    contest = Contest(loaded, roster, options, initial, norm, rules, progress or (lambda _: None))
    result = contest.fitted(train, held_out, plans) if fit else contest.stock(train)
    result = _annotated(result, (*split_notes, *as_notes(findings, len(every_run))), findings)
    if folder is not None:
        # Saved only now, since saving removes the checkpoint that `resume` would need.
        for name, engine_fit in result.fits.items():
            save_fit(engine_fit, folder / name, command)
        write_report(result, folder / "report.html", command=command)
    return result


def _refuse_fit_options(**given: bool) -> None:
    for name in (name for name, is_given in given.items() if is_given):
        raise InputError(f"--{name.replace('_', '-')}", "needs --fit", "Add --fit, or drop it")


def _engine_plan(plan: Plan, name: str, folder: Path | None, resume: bool) -> Plan:
    if folder is None:
        return replace(plan, resume=resume)
    check_fit_folder(folder / name)
    return replace(plan, checkpoint=folder / name / CHECKPOINT, resume=resume)


def _annotated(
    result: Comparison, notes: tuple[str, ...], findings: tuple[Finding, ...]
) -> Comparison:
    """Each gap and fit says of the logs what it would say on its own."""

    def annotated(item: Round) -> Round:
        engines = {}
        for name, engine in item.engines.items():
            gap = replace(engine.gap, notes=(*engine.gap.notes, *notes), findings=findings)
            engines[name] = replace(engine, gap=gap)
        return replace(item, engines=engines)

    return replace(
        result,
        stock=annotated(result.stock),
        fitted=annotated(result.fitted) if result.fitted else None,
        fits={
            name: replace(fit, notes=(*fit.notes, *notes), findings=findings)
            for name, fit in result.fits.items()
        },
        notes=(*result.notes, *notes),
        findings=findings,
    )
