"""`randomize`: ranges for domain randomization, inferred from recorded runs."""

from dataclasses import replace
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.features.checked_runs import CheckedRuns, load_checked_runs
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_choices,
    as_parameters,
    load_robot,
    options_from,
    or_silent,
)
from gapmeter.features.randomize.range_files import check_range_folder, save_ranges
from gapmeter.playback.joint_channels import where
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.torque.drive import is_torque_driven
from gapmeter.recordings.sources import Runs
from gapmeter.report.html import write_report
from gapmeter.simulators.model.robot import Robot
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.randomization.results import Randomization
from gapmeter.sysid.randomization.study import find_distribution


def randomize(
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
    progress: OnProgress | None = None,
    command: str | None = None,
    horizon: float | None = None,
    sim: str = "mujoco",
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
) -> Randomization:
    """Find the distribution of parameters under which the runs are likeliest.

    The result is a sampler, which `trials` takes as its `conditions`.

    Args:
        holdout: Runs on which the band is judged, and nothing is fitted. With none, some data is
            set aside for that, and the distribution is then refitted on everything.
        out: A folder for ranges.toml, params.toml, the event terms and report.html.
        params: A fit to start from. With none, the means are fitted first.
        window: Replays restart from the log this often. By default it is chosen from the runs.

    The other arguments are as for `fit`.
    """
    output = Output("randomize", overwrite)
    if out is not None:
        check_range_folder(Path(out), output)
    options = options_from(ReplayOptions, locals())
    # Richer terms would be chosen to stand in for the spread itself.
    fit_options = FitOptions(
        as_choices(free, space, fix), seed, search=params is None, choose_model=False
    )
    loaded, initial = load_robot(robot, base=base), as_parameters(params)
    checked = load_checked_runs(loaded, initial, runs, holdout, options, allow)
    _require_commands(checked)
    checked = checked.for_fit()
    with checked.replayers() as (train, held_out):
        result = find_distribution(
            train, held_out, checked.parameters, fit_options, or_silent(progress)
        )
    result = checked.annotated(result)
    if out is not None:
        with output.folder(Path(out)) as staged:
            notes = save_ranges(result, train.layout, staged)
            result = replace(result, notes=(*result.notes, *notes))
            write_report(result, staged / "report.html", command=command)
    return result


def _require_commands(checked: CheckedRuns) -> None:
    for run in (*checked.train, *checked.holdout):
        if is_torque_driven(run, checked.options):
            raise InputError(
                where(run),
                "has torques and no commands, and a torque's noise would pass for a spread of the "
                "parameters",
                "Log the commands too, or choose ranges around the values and intervals of a fit",
            )
