"""The verb that finds what to randomize, from recorded runs."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from gapmeter.api.inputs import Globs, Values, as_globs, as_parameters, load_robot, load_runs
from gapmeter.api.pages import write_report
from gapmeter.checks.gate import as_notes, vet_runs
from gapmeter.files import PathLike
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.robot import Robot
from gapmeter.sysid.budget import OnProgress
from gapmeter.sysid.choices import Choice, read_choices
from gapmeter.sysid.plan import Plan
from gapmeter.sysid.randomizing.results import Randomization
from gapmeter.sysid.randomizing.study import find_distribution
from gapmeter.sysid.splits import keep_apart
from gapmeter.workflows.range_files import check_range_folder, save_ranges


def randomize(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    holdout: Runs | None = None,
    out: PathLike | None = None,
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
    if out is not None:
        check_range_folder(Path(out))
    options = ReplayOptions(
        sim, window, horizon, start, end, as_globs(joints), kp, kd, timestep, workers, scheduler
    )
    choices = [Choice(pattern) for pattern in as_globs(free)]
    choices += [] if space is None else read_choices(Path(space))
    choices += [Choice(pattern, "--fix", fixed=True) for pattern in as_globs(fix)]
    # Richer terms would be chosen to stand in for the spread itself.
    plan = Plan(tuple(choices), seed, search=params is None, choose_model=False)
    loaded, initial = load_robot(robot, base=base), as_parameters(params)
    held_out = load_runs(holdout, robot=loaded) if holdout else []
    train_runs, split_notes = keep_apart(load_runs(runs, robot=loaded), held_out)
    every_run = [*train_runs, *held_out]
    loaded = loaded.for_runs(every_run)
    findings = vet_runs(every_run, loaded, options, as_globs(allow))
    with ExitStack() as stack:
        train = stack.enter_context(Replayer(loaded, train_runs, options))
        unseen = stack.enter_context(Replayer(loaded, held_out, options)) if held_out else None
        result = find_distribution(train, unseen, initial, plan, progress or (lambda _: None))
    notes = (*split_notes, *result.notes, *as_notes(findings, len(every_run)))
    result = replace(result, notes=notes, findings=findings)
    if out is not None:
        result = replace(result, notes=(*notes, *save_ranges(result, train.layout, Path(out))))
        write_report(result, Path(out) / "report.html", command=command)
    return result
