"""`record`: plays a plan on a robot, after a dry run and a confirmation."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, PathLike, check_writable, nearest_existing
from gapmeter.core.spelling import option
from gapmeter.core.user_code import as_bad_input
from gapmeter.features.excite.dry_run import DryRun, dry_run, with_limits
from gapmeter.features.excite.result import Excitation
from gapmeter.features.inputs import (
    Values,
    as_parameters,
    load_one_run,
    load_robot_with_base,
    options_from,
)
from gapmeter.features.record.driver_lookup import make_driver
from gapmeter.features.record.result import Recorded, RecordedTrial
from gapmeter.features.record.session import RecordOptions, Session, trial_setup
from gapmeter.features.record.simulated_driver import SimulatedDriver
from gapmeter.playback.fit_transfer import given_gains, restore
from gapmeter.playback.motion_plan import MotionPlan, plan_of
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.playback.simulated_runs import simulate_runs
from gapmeter.recordings.drivers.driver import Driver
from gapmeter.recordings.drivers.servo_bus.driver import ServoBus
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.model.limits import Limits
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.recorded_runs import Judge
from gapmeter.tasks.task import read_task

_NUMBERS_PER_JOINT, _SPARE_BYTES = 8, 8 * MEGABYTE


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
    settings = options_from(
        RecordOptions,
        locals(),
        out=Path(out),
        driver_settings=options or {},
        conditions=conditions or {},
        task=None if task is None else read_task(Path(task)),
        on_trial=on_trial or (lambda _: None),
    )
    loaded = load_robot_with_base(robot, base)
    run = plan.plan if isinstance(plan, Excitation) else load_one_run(plan, loaded)
    loaded, parameters, _ = restore(loaded, as_parameters(params), given_gains(loaded, [run]))
    simulation = PlanSimulation(loaded, parameters)

    device, motion, limits = _prepare(run, simulation, settings)
    dry = dry_run(motion, simulation, limits)
    _check_room(settings, motion)
    if settings.task is not None:  # A mistake in it shows now, and not after the robot has moved.
        with simulation.replayer([motion]) as replayer:
            played = simulate_runs(replayer, simulation.vectors[0], simulation.timestep(replayer))
        Judge(settings.task, simulation.robot).failure(played[0][0])
    if isinstance(device, SimulatedDriver):
        device.load(motion, simulation)
        unused = ["[driver] in robot.toml is for the real robot, and is not used"]
        dry = replace(dry, notes=(*dry.notes, *unused * bool(simulation.robot.driver)))
    if not (confirm(dry) if callable(confirm) else confirm is True):
        raise InputError("record", "was not confirmed, so nothing was moved", "Answer yes to go on")

    session = Session(
        trial_setup(device, motion, limits, simulation, settings), simulation.robot, settings
    )
    session.run()
    return Recorded(settings.driver_name, dry, tuple(session.trials), session.fault)


def _prepare(
    run: Recording, simulation: PlanSimulation, options: RecordOptions
) -> tuple[Driver, MotionPlan, Limits]:
    """Make the driver, and a plan at a rate that it can keep up. Nothing is opened yet."""
    robot = simulation.robot
    plan = plan_of(run, robot, ReplayOptions(), options.rate)
    names = [robot.mechanism.joint_names[joint] for joint in plan.joints]
    driver = make_driver(options.driver, names, robot.driver, options.driver_settings)
    if plan.rate > driver.top_rate:
        if options.rate:
            problem = f"{options.rate:g} Hz is more than this driver can keep up"
            raise InputError(option("rate"), problem, f"Keep it to {driver.top_rate:g}")
        plan = plan_of(run, robot, ReplayOptions(), top_rate=driver.top_rate)
    if options.watchdog and options.watchdog * plan.rate < 2:
        problem = f"{options.watchdog:g} s is under two ticks at {plan.rate:g} Hz"
        raise InputError(option("watchdog"), problem, f"Give at least {2 / plan.rate:.3g}")
    plan = replace(plan, conditions={**plan.conditions, **options.conditions})
    plan, limits = with_limits(plan, robot, options.max_speed, options.max_torque)
    with as_bad_input(option("driver", options.driver_name), "Correct it, or the plan"):
        driver.check(plan.commands, robot.layout.motor.name)
    if isinstance(driver, ServoBus) and robot.layout.motor.name == "voltage":
        _check_d_register(plan, simulation)
    return driver, plan, limits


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


def _check_room(options: RecordOptions, plan: MotionPlan) -> None:
    folder = options.out
    check_writable(folder)
    size = 8 * _NUMBERS_PER_JOINT * plan.commands.target.size * (options.repeats + 1)
    nearest = nearest_existing(folder)
    needed = size + _SPARE_BYTES
    if not nearest.is_dir() or shutil.disk_usage(nearest).free < needed:
        problem = f"is no folder with {needed / MEGABYTE:.0f} MB free"
        raise InputError(folder, problem, f"Make room, or choose another {option('out')}")
