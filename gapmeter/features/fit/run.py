"""`fit`: system identification from files to a result. The method is in sysid/pipeline.py."""

from pathlib import Path

from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.features.advice import Call
from gapmeter.features.checked_runs import load_checked_runs
from gapmeter.features.fit.files import check_fit_folder, save_fit
from gapmeter.features.fit.next_steps import with_next_steps
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_choices,
    as_parameters,
    load_robot,
    options_from,
    or_silent,
)
from gapmeter.metrics.measure import check_norm
from gapmeter.playback.fit_transfer import as_a_start
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.model.robot import Robot
from gapmeter.sysid.checkpoint import CHECKPOINT_FILE
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import fit_parameters
from gapmeter.sysid.results import Fit


def fit(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    holdout: Runs | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    free: Globs = (),
    fix: Globs = (),
    space: PathLike | None = None,
    params: Values | None = None,
    seed: int = 0,
    search: bool = True,
    polish: bool = True,
    model_choice: bool = True,
    compiled: bool = True,
    learn_residual: bool = False,
    loss: str | None = None,
    resume: bool = False,
    max_evaluations: int | None = None,
    max_seconds: float | None = None,
    progress: OnProgress | None = None,
    command: str | None = None,
    horizon: float | None = None,
    norm: str = "l2",
    sim: str = "mujoco",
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
    signal: str | None = None,
    cutoff: float | None = None,
    frames: Globs = (),
    hung: Globs = (),
) -> Fit:
    """Find the parameters under which replays best match the runs' joint positions or torques.

    Args:
        holdout: Runs that are scored before and after, and never fitted on. With none, some data
            is set aside for that, and the parameters are then refitted on everything.
        out: A folder for params.toml and report.html. None writes nothing.
        free: Globs of the parameters to fit, in place of the default ones.
        fix: Globs of parameters that no stage may change.
        space: A file of parameters to fit, with bounds and ties, in place of the default ones.
        params: Values to start from. Those not freed stay as given.
        search: Whether Nevergrad searches. `polish` is whether least squares follows.
        model_choice: Whether to try further model terms, if neither `free` nor `space` frees any.
        compiled: Whether the compiled engine may stand in for `sim` in the search.
        learn_residual: Also train a small network for each joint, which adds a bounded torque to
            the physical fit. It is kept only if it helps on train runs that it did not see.
        loss: "rmse", "robust" against outliers, or "delta" for Δ(T) itself. None is "rmse",
            or "robust" under contact.
        resume: Go on from the checkpoint that an interrupted fit left in `out`.
        command: Shown in the report as the way to reproduce it.
        max_evaluations: The most candidates to score. Likewise `max_seconds` of searching.

    The other arguments are as for `gap`.
    """
    call = Call.of(fit, locals())
    check_norm(norm)
    output = Output("fit", overwrite)
    if out is not None:
        check_fit_folder(Path(out), output)
    replay_options = options_from(ReplayOptions, locals())
    options = FitOptions(
        choices=as_choices(free, space, fix),
        seed=seed,
        search=search,
        polish=polish,
        choose_model=model_choice,
        loss=loss,
        norm=norm,
        max_evaluations=max_evaluations,
        max_seconds=max_seconds,
        checkpoint=None if out is None else Path(out) / CHECKPOINT_FILE,
        resume=resume,
        compiled=compiled,
        learn_residual=learn_residual,
    )
    loaded, initial = load_robot(robot, base=base), as_parameters(params)
    checked = load_checked_runs(
        loaded, as_a_start(loaded, initial), runs, holdout, replay_options, allow, options.choices
    ).for_fit()
    with checked.replayers() as (train, unseen):
        result = fit_parameters(train, unseen, checked.parameters, options, or_silent(progress))
        result = with_next_steps(checked.annotated(result), train, call)
    if out is not None:
        with output.folder(Path(out)) as staged:
            save_fit(result, staged, command)
        (Path(out) / CHECKPOINT_FILE).unlink(missing_ok=True)
    return result
