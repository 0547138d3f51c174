"""The verbs that plan a motion and record it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gapmeter.core.files import PathLike
from gapmeter.features.excite.dry_run import DryRun
from gapmeter.features.excite.result import Excitation
from gapmeter.features.inputs import (
    Values,
    as_parameters,
    load_one_run,
    load_robot_with_base,
)
from gapmeter.features.record.result import Recorded, RecordedTrial
from gapmeter.features.record.session import Order, record_trials
from gapmeter.playback.fit_transfer import restore, told_gains
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.recordings.drivers.driver import Driver
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.task import read_task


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
    loaded = load_robot_with_base(robot, base)
    run = plan.plan if isinstance(plan, Excitation) else load_one_run(plan, loaded)
    loaded, parameters, _ = restore(loaded, as_parameters(params), told_gains(loaded, [run]))
    return record_trials(run, PlanSimulation(loaded, parameters), order)
