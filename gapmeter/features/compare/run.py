"""`compare`: the same runs in several engines, ranked by their gap."""

from dataclasses import replace
from pathlib import Path

from gapmeter.core.arguments import refuse_without
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.features.checked_runs import load_checked_runs
from gapmeter.features.compare.comparison import Comparer, chosen_engines
from gapmeter.features.compare.result import Comparison
from gapmeter.features.fit.files import check_fit_folder, save_fit
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_choices,
    as_globs,
    as_parameters,
    load_robot,
    options_from,
    or_silent,
)
from gapmeter.metrics.measure import check_norm
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.sources import Runs
from gapmeter.report.html import write_report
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
    hung: Globs = (),
    allow: Globs = (),
    workers: int | None = None,
    scheduler: str | None = None,
    signal: str | None = None,
    cutoff: float | None = None,
    frames: Globs = (),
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
    engines = chosen_engines(as_globs(sim))
    options = options_from(ReplayOptions, locals(), sim=engines[0])
    if not fit:
        needed = option("fit", True)
        refuse_without(needed, holdout=holdout or None, free=free or None, fix=fix or None)
        refuse_without(needed, space=space, seed=seed or None, loss=loss, resume=resume or None)
        refuse_without(needed, max_evaluations=max_evaluations, max_seconds=max_seconds)
        if not model_choice:
            cure = f"Add {needed}, or drop it"
            raise InputError(option("model_choice", False), f"needs {needed}", cure)
    choices = as_choices(free, space, fix)
    shared = options_from(
        FitOptions, locals(), choices=choices, choose_model=model_choice, resume=False
    )
    folder, output = None if out is None else Path(out), Output("compare", overwrite)
    if folder is not None:
        output.check(folder / "report.html")
    fit_options = {}
    for name in engines if fit else ():
        checkpoint = None
        if folder is not None:
            check_fit_folder(folder / name, output)
            checkpoint = folder / name / CHECKPOINT_FILE
        fit_options[name] = replace(shared, checkpoint=checkpoint, resume=resume)

    loaded, initial = load_robot(robot, base=base), as_parameters(params)
    rules = None if task is None else read_task(Path(task))
    freed = shared.choices if fit else None
    checked = load_checked_runs(loaded, initial, runs, holdout, options, allow, freed)
    checked = checked.for_fit() if fit else checked
    comparer = Comparer(checked, engines, norm, rules, or_silent(progress))
    result = comparer.fitted(fit_options) if fit else comparer.stock()
    if folder is not None:
        with output.folder(folder) as staged:
            for name, engine_fit in result.fits.items():
                save_fit(engine_fit, staged / name, command)
            write_report(result, staged / "report.html", command=command)
        for name in result.fits:
            (folder / name / CHECKPOINT_FILE).unlink(missing_ok=True)
    return result
