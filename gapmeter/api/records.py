"""The verbs that plan a motion and record it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gapmeter.api.inputs import (
    Globs,
    Values,
    as_globs,
    as_parameters,
    load_robot,
    load_runs,
    or_silent,
)
from gapmeter.errors import InputError
from gapmeter.files import Output, PathLike, check_suffix
from gapmeter.playback.rehearsal import Rehearsal
from gapmeter.playback.restoring import restore, told_gains
from gapmeter.recordings import store
from gapmeter.recordings.drivers.driver import Driver
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.robot import Robot
from gapmeter.sysid.budget import OnProgress
from gapmeter.tasks.task import read_task
from gapmeter.workflows.exciting import Excitation, Request, make_plan, plan_from_run
from gapmeter.workflows.recording.dry_run import DryRun
from gapmeter.workflows.recording.session import Order, Recorded, RecordedTrial, record_trials


def excite(
    robot: PathLike | Robot,
    *,
    seconds: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    kind: str = "chirp",
    replay: PathLike | Recording | None = None,
    optimise: bool = False,
    free: Globs = (),
    params: Values | None = None,
    joints: Globs = (),
    center: Mapping[str, float] | None = None,
    amplitude: float | None = None,
    max_frequency: float | None = None,
    max_speed: float | None = None,
    max_torque: float | None = None,
    rate: float | None = None,
    conditions: Mapping[str, Condition] | None = None,
    seed: int = 0,
    base: str | None = None,
    progress: OnProgress | None = None,
) -> Excitation:
    """Plan a motion that stays inside the limits and clear of the robot itself, in simulation.

    Args:
        out: A .h5 file for the plan. None writes nothing.
        kind: "chirp", "multisine" or "steps".
        replay: An earlier run, whose commands become the plan.
        optimise: Design the motion that best determines the parameters `free`, by default those
            of a default fit, near the values `params`.
        joints: Globs of the joints to move. The others hold their centre.
        center: The pose to move about, by joint or glob.
        amplitude: The most that a target strays from it, in radians or metres.
        max_frequency: In Hz. `max_speed` and `max_torque` are in SI, for all joints.
        rate: Commands a second.
        conditions: Such as a load, for the rules under [conditions] in robot.toml.
    """
    path = None if out is None else check_suffix(Path(out), store.SUFFIXES)
    shaping = as_globs(joints), center or {}, amplitude, max_frequency, max_speed, max_torque, rate
    request = Request(
        seconds, kp, kd, kind, *shaping, optimise, as_globs(free), seed, conditions or {}
    )
    output = Output("excite", overwrite)
    if path is not None:
        output.check(path)
    loaded, name = _held_as_stated(robot, base), path.stem if path else "plan"
    runs = [] if replay is None else [_one(replay, loaded)]
    logged, asked = told_gains(loaded, runs), told_gains(loaded, (), kp, kd)
    told = {gain: {**logged[gain], **asked[gain]} for gain in logged}
    loaded, parameters, notes = restore(loaded, as_parameters(params), told)
    if runs:
        result = plan_from_run(loaded, parameters, request, name, runs[0])
    else:
        result = make_plan(loaded, parameters, request, name, or_silent(progress))
    result = replace(result, dry_run=replace(result.dry_run, notes=(*notes, *result.dry_run.notes)))
    if path is not None:
        with output.file(path) as scratch:
            store.write_recording(result.plan, scratch)
    return result


def record(
    robot: PathLike | Robot,
    plan: PathLike | Recording | Excitation,
    *,
    driver: str | type[Driver],
    out: PathLike,
    confirm: bool | Callable[[DryRun], bool] = False,
    options: Mapping[str, Any] | None = None,
    repeats: int = 1,
    rate: float | None = None,
    watchdog: float | None = None,
    params: Values | None = None,
    max_speed: float | None = None,
    max_torque: float | None = None,
    conditions: Mapping[str, Condition] | None = None,
    task: PathLike | None = None,
    judge: Callable[[int], bool | None] | None = None,
    on_trial: Callable[[RecordedTrial], None] | None = None,
    base: str | None = None,
) -> Recorded:
    """Play a plan open loop on a robot, and save each trial in the folder `out`.

    A fault ends in a safe stop and is returned, not raised. After Ctrl-C or SIGTERM, the robot is
    stopped and the data saved before the signal takes its usual course.

    Args:
        driver: "unitree", "feetech", "dynamixel", an engine's name, "FILE.py:CLASS" or a class.
        confirm: True, or a function that sees the dry run and answers. Else nothing moves.
        options: The driver's settings, over those under [driver] in robot.toml.
        watchdog: The seconds for which the robot may be silent.
        params: Values for the dry run, and for an engine that stands in for the robot.
        task: A task file that decides each trial's outcome.
        judge: Otherwise, called with each trial's number, once stopped, for its outcome.
    """
    order = Order(
        *(driver, Path(out), options or {}, repeats, rate, watchdog, max_speed, max_torque),
        conditions or {},
        None if task is None else read_task(Path(task)),
        confirm if callable(confirm) else lambda _: confirm is True,
        judge,
        on_trial or (lambda _: None),
    )
    loaded = _held_as_stated(robot, base)
    run = plan.plan if isinstance(plan, Excitation) else _one(plan, loaded)
    loaded, parameters, _ = restore(loaded, as_parameters(params), told_gains(loaded, [run]))
    return record_trials(run, Rehearsal(loaded, parameters), order)


def _held_as_stated(robot: PathLike | Robot, base: str | None) -> Robot:
    loaded = load_robot(robot, base=base)
    if loaded.base is None and loaded.mechanism.free_links:
        problem = f"link {loaded.mechanism.free_links[0]} has a free joint"
        cure = "If it will be hung or clamped, pass --base fixed; if it will stand, --base free"
        raise InputError(loaded.source, problem, cure)
    return loaded


def _one(run: PathLike | Recording, robot: Robot) -> Recording:
    runs = load_runs(run, robot=robot)
    if len(runs) > 1:
        raise InputError(run, f"holds {len(runs)} runs", "Name one")
    return runs[0]
