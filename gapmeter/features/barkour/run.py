"""The verbs of the Barkour course."""

from dataclasses import replace
from pathlib import Path

from gapmeter.core.arguments import check_count
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.features.barkour.course_trials import make_plan, run_course, save_runs
from gapmeter.features.barkour.paths import check_frame, read_path
from gapmeter.features.barkour.result import BarkourRuns
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_globs,
    load_robot,
    mapping_of,
    on_share,
)
from gapmeter.features.policy_inputs import (
    AnyConditions,
    AnyPolicy,
    engines_named,
    load_policy,
    trial_inputs,
)
from gapmeter.features.trials.files import check_folder, study_folder
from gapmeter.recordings.recording import Recording
from gapmeter.rollout.runner import TrialOptions
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.barkour import BarkourScore, score_path


def barkour_score(
    run: PathLike | Recording, *, touched: bool | None = None, robot: PathLike | Robot | None = None
) -> BarkourScore:
    """Score a path: a table of `time`, `x`, `y` and perhaps `touched`, or a run with `base.x`.

    Args:
        touched: Whether the jump board was touched, whatever the run says.
        robot: Maps a log. Its shapes show a touched board, if the run has the whole pose.
    """
    path = read_path(run, *mapping_of(robot))
    result = score_path(path if touched is None else replace(path, touched=bool(touched)))
    check_frame(result)
    return result


def barkour_run(
    robot: PathLike | Robot,
    policy: AnyPolicy,
    *,
    sim: Globs = "mujoco",
    trials: int = 5,
    speed: float = 1.0,
    skip: Globs = (),
    params: Values | None = None,
    conditions: AnyConditions = (),
    seed: int = 0,
    out: PathLike | None = None,
    timestep: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
) -> BarkourRuns:
    """Steer a velocity-tracking policy round the course in each engine, and score every run.

    Args:
        speed: The most that the policy is asked for, in m/s.
        skip: Obstacles to go round untried: "weave-poles", "a-frame", "broad-jump", "end-table".
        conditions: As for `trials`.
        out: A folder for the runs' recordings.
    """
    trials = check_count("trials", trials)
    plan = make_plan(speed, as_globs(skip))
    options = TrialOptions(None, seed, timestep, workers, scheduler)
    sims = engines_named(sim)
    output = Output("barkour run")
    if out is not None:
        check_folder(Path(out), output)
    loaded, own = load_robot(robot, base="free"), load_policy(policy)
    loaded, parameters, stated, samplers = trial_inputs(loaded, [own], params, conditions)
    result = run_course(
        loaded,
        own,
        plan,
        sims,
        trials,
        parameters,
        stated,
        samplers,
        options,
        on_share(progress, "trials"),
    )
    if out is not None:
        with study_folder(Path(out), output) as staged:
            save_runs(result, staged)
    return result
