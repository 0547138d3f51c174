"""`record`: plays a plan on a robot, after a dry run and a confirmation."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gapmeter.core.arguments import check_positive
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import MEGABYTE, PathLike, check_writable, nearest_existing
from gapmeter.core.spelling import command, option
from gapmeter.core.user_code import as_bad_input, load_named
from gapmeter.features.excite.dry_run import LIMIT_KEYS, DryRun, dry_run, with_limits
from gapmeter.features.excite.result import Excitation
from gapmeter.features.inputs import (
    Values,
    as_parameters,
    load_one_run,
    load_robot_with_base,
)
from gapmeter.features.record import stand_in
from gapmeter.features.record.result import Recorded, RecordedTrial
from gapmeter.features.record.session import Session, trial_setup
from gapmeter.features.record.simulated_driver import SimulatedDriver
from gapmeter.playback.fit_transfer import given_gains, restore
from gapmeter.playback.motion_plan import MotionPlan, plan_of
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.playback.simulated_runs import simulate_runs
from gapmeter.recordings.drivers.driver import Driver
from gapmeter.recordings.drivers.servo_bus.driver import ServoBus
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.engines.registry import engine_names, find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.recorded_runs import Judge
from gapmeter.tasks.task import read_task

_NUMBERS_PER_JOINT, _SPARE_BYTES = 8, 8 * MEGABYTE
_MAX_REPEATS, _MAX_WATCHDOG = 1000, 2.0
_BUILT_IN = {
    "unitree": "gapmeter.recordings.drivers.unitree.driver:UnitreeDriver",
    "feetech": "gapmeter.recordings.drivers.servo_bus.feetech:FeetechDriver",
    "dynamixel": "gapmeter.recordings.drivers.servo_bus.dynamixel:DynamixelDriver",
}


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
    _check_arguments(repeats, rate, watchdog, conditions or {})
    rules = None if task is None else read_task(Path(task))
    loaded = load_robot_with_base(robot, base)
    run = plan.plan if isinstance(plan, Excitation) else load_one_run(plan, loaded)
    loaded, parameters, _ = restore(loaded, as_parameters(params), given_gains(loaded, [run]))
    simulation = PlanSimulation(loaded, parameters)

    loaded, name = simulation.robot, driver if isinstance(driver, str) else driver.__name__
    needs_stand_in = stand_in.lacks_gains(run, loaded)
    zeros = dict.fromkeys(loaded.mechanism.joint_names, 0.0)
    planned = replace(loaded, kp=zeros, kd=zeros) if needs_stand_in else loaded
    motion = plan_of(run, planned, ReplayOptions(), rate)
    joints = [loaded.mechanism.joint_names[joint] for joint in motion.joints]
    if isinstance(driver, str) and driver.lower() in _BUILT_IN:
        _check_joint_side(loaded, joints)
    device = _make_driver(driver, joints, loaded.driver, options or {})
    if motion.rate > device.top_rate:
        if rate:
            problem = f"{rate:g} Hz is more than this driver can keep up"
            raise InputError(option("rate"), problem, f"Keep it to {device.top_rate:g}")
        motion = plan_of(run, planned, ReplayOptions(), top_rate=device.top_rate)
    if watchdog and watchdog * motion.rate < 2:
        problem = f"{watchdog:g} s is under two ticks at {motion.rate:g} Hz"
        raise InputError(option("watchdog"), problem, f"Give at least {2 / motion.rate:.3g}")
    motion = replace(motion, conditions={**motion.conditions, **(conditions or {})})
    motion, limits = with_limits(motion, loaded, simulation.parameters, max_speed, max_torque)
    if needs_stand_in:
        _check_simulated(device, motion)
        motion = stand_in.with_stand_in(motion, loaded, simulation.parameters, limits)

    with as_bad_input(option("driver", name), "Correct it, or the plan"):
        device.check(motion.commands, loaded.layout.motor.name)
    if isinstance(device, ServoBus) and loaded.layout.motor.name == "voltage":
        _check_d_register(motion, simulation)
    dry = dry_run(motion, simulation, limits)
    _check_room(Path(out), motion, repeats)
    if rules is not None:  # A mistake in it shows now, and not after the robot has moved.
        with simulation.replayer([motion]) as replayer:
            played = simulate_runs(replayer, simulation.vectors[0], simulation.timestep(replayer))
        Judge(rules, loaded).failure(played[0][0])
    if isinstance(device, SimulatedDriver):
        device.load(motion, simulation)
        unused = ["[driver] in robot.toml is for the real robot, and is not used"]
        dry = replace(
            dry,
            notes=(*dry.notes, *unused * bool(loaded.driver), *[stand_in.NOTE] * needs_stand_in),
        )
    if not (confirm(dry) if callable(confirm) else confirm is True):
        raise InputError("record", "was not confirmed, so nothing was moved", "Answer yes to go on")

    def outcome_of(played: Recording, trials: list[RecordedTrial]) -> bool | None:
        if rules is not None:
            return Judge(rules, loaded).failure(played) is None
        return judge(len(trials)) if judge and trials[-1].fault is None else None

    setup = trial_setup(device, motion, limits, simulation, watchdog)
    session = Session(setup, name, Path(out), outcome_of, on_trial or (lambda _: None))
    session.run(repeats)
    return Recorded(name, dry, tuple(session.trials), session.fault)


def _check_arguments(
    repeats: int, rate: float | None, watchdog: float | None, conditions: Mapping[str, Condition]
) -> None:
    for name, value in (("repeats", repeats), ("rate", rate), ("watchdog", watchdog)):
        check_positive(name, value)
    for key in conditions.keys() & LIMIT_KEYS:
        where = option("conditions", flag="condition")
        raise InputError(where, f"{key} is a limit", f"Use {option(key)}")
    if repeats > _MAX_REPEATS:
        raise InputError(option("repeats"), f"over the limit of {_MAX_REPEATS}", "Record in parts")
    if (watchdog or 0) > _MAX_WATCHDOG:
        cure = f"Keep it to {_MAX_WATCHDOG} s"
        raise InputError(option("watchdog"), "is too long to be safe", cure)


def _make_driver(
    driver: str | type[Driver],
    joints: Sequence[str],
    table: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Driver:
    """Not opened yet. A class is only ever named by the caller: no file of data can make code run.

    `table` is [driver] of robot.toml. It describes the real robot, so an engine does not get it.
    """
    kind, where = driver, option("driver")
    if isinstance(driver, str):
        if driver.lower() in engine_names():
            return SimulatedDriver(joints, options, find_engine(driver))
        if ":" not in (name := _BUILT_IN.get(driver.lower(), driver))[1:]:
            cure = suggest(name, [*_BUILT_IN, *engine_names(), "FILE.py:CLASS"])
            raise InputError(where, f"there is none called {name!r}", cure)
        kind = load_named(name, where)
    if not (isinstance(kind, type) and issubclass(kind, Driver)):
        raise InputError(where, f"{driver} is no subclass of gapmeter.Driver", "Make it one")
    if missing := sorted(kind.__abstractmethods__):
        raise InputError(where, f"{kind.__name__} lacks {', '.join(missing)}", "Add them")
    with as_bad_input(option("driver", kind.__name__), "Correct it, or its settings"):
        return kind(joints, {**table, **options})


def _check_joint_side(robot: Robot, joints: Sequence[str]) -> None:
    for joint in filter(robot.mapping.is_motor, joints):
        raise InputError(
            robot.source,
            f'has log = "motor" for {joint}, and this driver would send joint angles to motors',
            "Record with a driver of your own that applies the ratios",
        )


def _check_simulated(device: Driver, plan: MotionPlan) -> None:
    """Gains that were made up for a model never go to a robot."""
    if not isinstance(device, SimulatedDriver):
        raise InputError(
            f"plan {plan.name}",
            "has no gains, and a driver sends gains with each target",
            "Stream the plan's .csv file to the arm's own controller, or give [gains] in "
            f"robot.toml, or {option('kp')} and {option('kd')} to {command('excite')}",
        )


def _check_d_register(plan: MotionPlan, simulation: PlanSimulation) -> None:
    """An unscaled kd would damp the dry run and a fit far more than it damps a servo."""
    is_unscaled = simulation.values(plan, simulation.vectors[0])["kd_scale"] == 1
    if (plan.commands.kd.any(axis=0) & is_unscaled).any():
        raise InputError(
            f"plan {plan.name}",
            "has a kd, and a servo's D register counts in the firmware's own unit of time",
            f"Plan with {option('kd', 0)}, or state that unit in seconds as "
            '"actuator.*.kd_scale" under [parameters] in robot.toml',
        )


def _check_room(folder: Path, plan: MotionPlan, repeats: int) -> None:
    check_writable(folder)
    size = 8 * _NUMBERS_PER_JOINT * plan.commands.target.size * (repeats + 1)
    nearest = nearest_existing(folder)
    needed = size + _SPARE_BYTES
    if not nearest.is_dir() or shutil.disk_usage(nearest).free < needed:
        problem = f"is no folder with {needed / MEGABYTE:.0f} MB free"
        raise InputError(folder, problem, f"Make room, or choose another {option('out')}")
