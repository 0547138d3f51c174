"""The verb that compares engines."""

from dataclasses import replace
from pathlib import Path

from gapmeter.core.arguments import refuse_without
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.features.checked_runs import CheckedRuns, load_checked_runs
from gapmeter.features.compare.comparison import Contest
from gapmeter.features.compare.engines import Roster
from gapmeter.features.compare.result import Comparison, Evaluation
from gapmeter.features.fit.run import check_fit_folder, save_fit
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_choices,
    as_globs,
    as_parameters,
    load_robot,
    or_silent,
)
from gapmeter.metrics.measure import check_norm
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.sources import Runs
from gapmeter.report.write import write_report
from gapmeter.simulators.model.robot import Robot
from gapmeter.sysid.checkpoint import CHECKPOINT_FILE
from gapmeter.sysid.options import FitOptions
from gapmeter.tasks.task import read_task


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
    overwrite: bool = False,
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
        refuse_without(
            option("fit", True),
            holdout=holdout or None,
            free=free or None,
            fix=fix or None,
            space=space,
            seed=seed or None,
            no_model_choice=None if model_choice else True,
            loss=loss,
            resume=resume or None,
            max_evaluations=max_evaluations,
            max_seconds=max_seconds,
        )
    plan = FitOptions(as_choices(free, space, fix), seed, True, True, model_choice, loss, norm)
    plan = replace(plan, max_evaluations=max_evaluations, max_seconds=max_seconds)
    folder = None if out is None else Path(out)
    output = Output("compare", overwrite)
    if folder is not None:
        output.check(folder / "report.html")
    plans = {name: _engine_plan(plan, name, folder, resume, output) for name in roster.names if fit}

    loaded, initial = load_robot(robot, base=base), as_parameters(params)
    rules = None if task is None else read_task(Path(task))
    checked = load_checked_runs(loaded, initial, runs, holdout, options, allow)
    contest = Contest(
        checked.robot, roster, options, checked.parameters, norm, rules, or_silent(progress)
    )
    train, held_out = checked.train, checked.holdout
    result = contest.fitted(train, held_out, plans) if fit else contest.stock(train)
    result = _annotated(result, checked)
    if folder is not None:
        with output.folder(folder) as staged:
            for name, engine_fit in result.fits.items():
                save_fit(engine_fit, staged / name, command)
            write_report(result, staged / "report.html", command=command)
        for name in result.fits:
            (folder / name / CHECKPOINT_FILE).unlink(missing_ok=True)
    return result


def _engine_plan(
    plan: FitOptions, name: str, folder: Path | None, resume: bool, output: Output
) -> FitOptions:
    if folder is None:
        return replace(plan, resume=resume)
    check_fit_folder(folder / name, output)
    return replace(plan, checkpoint=folder / name / CHECKPOINT_FILE, resume=resume)


def _annotated(result: Comparison, checked: CheckedRuns) -> Comparison:
    """Each gap and fit says of the logs what it would say on its own."""

    def annotated(item: Evaluation) -> Evaluation:
        engines = {
            name: replace(engine, gap=checked.annotated(engine.gap))
            for name, engine in item.engines.items()
        }
        return replace(item, engines=engines)

    return replace(
        checked.annotated(result),
        stock=annotated(result.stock),
        fitted=annotated(result.fitted) if result.fitted else None,
        fits={name: checked.annotated(fit) for name, fit in result.fits.items()},
    )
