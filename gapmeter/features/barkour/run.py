"""`barkour`: score a path on the Barkour agility course, or run a policy round it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from gapmeter.core.arguments import check_count
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.features.barkour.course_trials import (
    STAY_UPRIGHT,
    collision_notes,
    course_inputs,
    score_trial,
)
from gapmeter.features.barkour.navigator import RoutePlan
from gapmeter.features.barkour.paths import check_frame, read_path
from gapmeter.features.barkour.result import BarkourCase, BarkourRuns, BarkourTrial
from gapmeter.features.barkour.route import MAX_SPEED, MIN_SPEED, read_route
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_globs,
    load_robot,
    mapping_of,
    on_share,
    options_from,
)
from gapmeter.features.policy_inputs import (
    AnyConditions,
    AnyPolicy,
    engines_named,
    load_trial_inputs,
)
from gapmeter.features.trials.files import check_folder, recordings_folder
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.store import write_recording
from gapmeter.rollout.input_notes import input_notes
from gapmeter.rollout.runner import Runner, TrialOptions
from gapmeter.rollout.sampling import Trial
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.barkour import BarkourScore, score_path
from gapmeter.tasks.barkour_course import OBSTACLES, START

_SPEED = 1.0
# The time limit at 1 m/s or more. Slower runs get longer.
_SECONDS = 90.0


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
    speed: float | None = None,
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
        speed: The most that the policy is asked for, in m/s. By default it is 1, or what a
            waypoint of the policy's `route` states.
        skip: Obstacles to go round untried: "weave-poles", "a-frame", "broad-jump", "end-table".
        conditions: As for `trials`.
        out: A folder for the runs' recordings.
    """
    trials, plan = check_count("trials", trials), _route_plan(speed, as_globs(skip))
    options = options_from(TrialOptions, locals(), seconds=_SECONDS / min(plan.speed, _SPEED))
    sims, output = engines_named(sim), Output("barkour run")
    if out is not None:
        check_folder(Path(out), output)
    inputs = load_trial_inputs(load_robot(robot, base="free"), [policy], params, conditions)
    if route := inputs.policies[0].route:
        plan = replace(plan, route=read_route(Path(route)))
    inputs, cases = course_inputs(inputs, plan), []
    with Runner(inputs, STAY_UPRIGHT, options) as runner:
        runner.check_size(trials * len(sims), keep=True)
        notes = collision_notes(inputs.robot.mechanism)
        notes += [note for name in sims for note in runner.approximations(name)]
        notes += input_notes(runner, ())
        planned = [Trial(number) for number in range(trials)]
        for part, name in enumerate(sims):
            report = on_share(progress, "trials", part, len(sims))
            runs = runner.run(planned, name, keep=True, on_share=report)
            cases.append(_case(name, [score_trial(run, inputs, plan, name) for run in runs]))
    scored = [trial for case in cases for trial in case.trials]
    if out is not None:
        with recordings_folder(Path(out), output) as staged:
            for trial in scored:
                write_recording(trial.recording, staged / f"{trial.recording.name}.h5")
    notes += [note for trial in scored for note in trial.result.notes]
    return BarkourRuns(
        policy=inputs.policies[0].name,
        model=inputs.robot.source,
        speed=plan.fastest,
        skipped=tuple(name for name in OBSTACLES if name in plan.skip),
        seed=seed,
        cases=tuple(cases),
        notes=tuple(dict.fromkeys(notes)),
        mechanism=inputs.robot.mechanism,
    )


def _route_plan(speed: float | None, skip: Iterable[str]) -> RoutePlan:
    if speed is not None and not MIN_SPEED <= speed <= MAX_SPEED:
        raise InputError(option("speed"), f"{speed:g} m/s", f"Give {MIN_SPEED:g} to {MAX_SPEED:g}")
    known, skipped = [name for name in OBSTACLES if name != START], set()
    for given in skip:
        folded = "-".join(given.lower().replace("_", " ").split())
        matches = [name for name in known if folded in (name, *name.split("-"))]
        if not matches or folded == "table":
            raise InputError(option("skip"), f"{given!r} cannot be skipped", suggest(given, known))
        skipped.add(matches[0])
    return RoutePlan(speed or _SPEED, frozenset(skipped), top_speed=speed or MAX_SPEED)


def _case(sim: str, trials: list[BarkourTrial]) -> BarkourCase:
    scores = [trial.result.score for trial in trials]
    done = {name: sum(trial.result.obstacles[name].done for trial in trials) for name in OBSTACLES}
    falls = sum(trial.fell for trial in trials)
    return BarkourCase(
        sim, fmean(scores), min(scores), max(scores), len(trials), falls, done, tuple(trials)
    )
