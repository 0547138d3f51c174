"""A whole recording: the dry run, the confirmation, and each trial with its file and outcome."""

import itertools
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, check_writable, nearest_existing, writing_to
from gapmeter.core.user_code import as_bad_input
from gapmeter.features.excite.dry_run import LIMIT_KEYS, DryRun, dry_run, with_limits
from gapmeter.features.record.driver_lookup import make_driver
from gapmeter.features.record.interrupts import Interrupts
from gapmeter.features.record.result import Recorded, RecordedTrial
from gapmeter.features.record.simulated_driver import SimulatedDriver
from gapmeter.features.record.trial import Rig, Trial
from gapmeter.playback.motion_plan import MotionPlan, plan_of
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.plan_simulation import PlanSimulation, demanded_torque
from gapmeter.playback.simulated_runs import simulate_runs
from gapmeter.recordings import live_log, store
from gapmeter.recordings.drivers.driver import Driver
from gapmeter.recordings.drivers.servo_bus.driver import ServoBus
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.model.conditions import conditioned_values
from gapmeter.simulators.model.limits import Limits
from gapmeter.tasks.recorded_runs import Judge
from gapmeter.tasks.task import Task

MAX_REPEATS = 1000
# By default the robot may be silent for this long, or for this many ticks if that is longer.
_PATIENCE_SECONDS, _PATIENCE_TICKS, MAX_PATIENCE = 0.1, 4, 2.0
_NUMBERS_A_JOINT, _SPARE_BYTES = 8, 8 * MEGABYTE


@dataclass(frozen=True)
class Order:
    """As `gapmeter.record` takes them."""

    driver: str | type[Driver]
    out: Path
    options: Mapping[str, Any]
    repeats: int
    rate: float | None
    watchdog: float | None
    max_speed: float | None
    max_torque: float | None
    conditions: Mapping[str, Condition]
    task: Task | None
    confirm: Callable[[DryRun], bool]
    judge: Callable[[int], bool | None] | None
    on_trial: Callable[[RecordedTrial], None]

    def __post_init__(self) -> None:
        for name in ("repeats", "rate", "watchdog"):
            check_positive(name, getattr(self, name))
        for key in self.conditions.keys() & LIMIT_KEYS:
            raise InputError("--condition", f"{key} is a limit", f"Use --{key.replace('_', '-')}")
        if self.repeats > MAX_REPEATS:
            raise InputError("--repeats", f"over the limit of {MAX_REPEATS}", "Record in parts")
        if (self.watchdog or 0) > MAX_PATIENCE:
            raise InputError("--watchdog", "is too long to be safe", f"Keep it to {MAX_PATIENCE} s")


def record_trials(run: Recording, rehearsal: PlanSimulation, order: Order) -> Recorded:
    robot = rehearsal.robot
    plan = plan_of(run, robot, ReplayOptions(), order.rate)
    names = [robot.mechanism.joint_names[joint] for joint in plan.joints]
    driver = make_driver(order.driver, names, robot.driver, order.options)
    label = order.driver if isinstance(order.driver, str) else order.driver.__name__
    if plan.rate > driver.top_rate:
        if order.rate:
            problem = f"{order.rate:g} Hz is more than this driver can keep up"
            raise InputError("--rate", problem, f"Keep it to {driver.top_rate:g}")
        plan = plan_of(run, robot, ReplayOptions(), top_rate=driver.top_rate)
    if order.watchdog and order.watchdog * plan.rate < 2:
        problem = f"{order.watchdog:g} s is under two ticks at {plan.rate:g} Hz"
        raise InputError("--watchdog", problem, f"Give at least {2 / plan.rate:.3g}")
    plan = replace(plan, conditions={**plan.conditions, **order.conditions})
    plan, limits = with_limits(plan, robot, order.max_speed, order.max_torque)
    with as_bad_input(f"--driver {label}", "Correct it, or the plan"):
        driver.check(plan.commands, robot.layout.motor.name)
    if isinstance(driver, ServoBus) and robot.layout.motor.name == "voltage":
        _check_d_register(plan, rehearsal)
    rehearsed = dry_run(plan, rehearsal, limits)
    _check_room(order, plan)
    if order.task is not None:  # A mistake in it shows now, and not after the robot has moved.
        with rehearsal.replayer([plan]) as replayer:
            played = simulate_runs(replayer, rehearsal.vectors[0], rehearsal.timestep(replayer))
        Judge(order.task, robot).failure(played[0][0])
    if isinstance(driver, SimulatedDriver):
        driver.load(plan, rehearsal)
        unused = ["[driver] in robot.toml is for the real robot, and is not used"]
        rehearsed = replace(rehearsed, notes=(*rehearsed.notes, *unused * bool(robot.driver)))
    if not order.confirm(rehearsed):
        raise InputError("record", "was not confirmed, so nothing was moved", "Answer yes to go on")

    session = _Session(_rig(driver, plan, limits, rehearsal, order), rehearsal, order, label)
    session.run()
    return Recorded(label, rehearsed, tuple(session.trials), session.fault)


class _Session:
    def __init__(self, rig: Rig, rehearsal: PlanSimulation, order: Order, label: str) -> None:
        self._rig, self._robot, self._order, self._label = rig, rehearsal.robot, order, label
        self.trials: list[RecordedTrial] = []
        self.fault: str | None = None

    def run(self) -> None:
        driver = self._rig.driver
        try:
            cure = "Check the robot's power and cable, and the driver's settings"
            with as_bad_input(f"--driver {self._label}", cure):
                driver.open()
            with writing_to(self._order.out):
                self._order.out.mkdir(parents=True, exist_ok=True)
            while len(self.trials) < self._order.repeats and self.fault is None:
                self._trial()
        finally:
            with suppress(Exception):  # It is stopped already, and the first fault says more.
                driver.close()

    def _trial(self) -> None:
        rig, lost = self._rig, self._rig.driver.lost
        began = datetime.now(UTC).isoformat(timespec="seconds")
        simulated = not rig.driver.is_hardware
        about = {
            "simulated": simulated,
            "source": f"plan {rig.plan.name} through {Path(self._label).name} at {began}",
            "conditions": {k: v for k, v in rig.plan.conditions.items() if k not in LIMIT_KEYS},
        }
        trial = Trial(rig, _next_paths(self._order.out, rig.plan.name), about)
        with rig.interrupts.catching():
            trial.run()
            outcome, lost = None if trial.is_whole else False, rig.driver.lost - lost
            result = RecordedTrial(None, trial.fault, outcome, trial.ticker.timing, lost, simulated)
            run, result = self._stored(trial, result)
            if result.fault is None and rig.interrupts.received is not None:
                result = replace(result, fault=f"interrupted by {rig.interrupts.received.name}")
            self.trials.append(result)
            self.fault = result.fault
            if rig.interrupts.received is not None:
                # Before the signal takes its course, or a stop that failed would go untold.
                self._order.on_trial(result)
                return
        if run is not None and trial.path is not None and result.outcome is None:
            outcome = self._outcome(run, may_ask=result.fault is None)
            if outcome is not None:
                self.trials[-1] = self._saved(replace(run, outcome=outcome), trial.path, result)
                self.fault = self.trials[-1].fault
        self._order.on_trial(self.trials[-1])

    def _stored(
        self, trial: Trial, result: RecordedTrial
    ) -> tuple[Recording | None, RecordedTrial]:
        path, timing = trial.path, result.timing
        if path is None:
            return None, result
        if trial.disk_failed:
            return None, replace(result, file=path)
        aborted = "" if result.fault is None else f"ended in a safe stop: {result.fault}"
        notes = [aborted] if aborted else []
        if timing.missed or result.lost:
            notes.append(f"{timing.missed} ticks were missed and {result.lost} readings lost")
        try:
            run = live_log.read_live_log(path)
            run = replace(run, notes=tuple(notes), outcome=result.outcome, aborted=aborted)
        except InputError as error:  # It must not hide the trial's own fault.
            return None, replace(result, file=path, fault=result.fault or str(error))
        return run, self._saved(run, path, replace(result, file=path))

    def _saved(self, run: Recording, live: Path, result: RecordedTrial) -> RecordedTrial:
        """The live log stays until the recording is whole, and for good if that cannot be."""
        try:
            store.write_recording(run, live.with_suffix(".h5"))
        except InputError as error:
            return replace(result, fault=result.fault or str(error))
        live.unlink(missing_ok=True)
        return replace(result, file=live.with_suffix(".h5"), outcome=run.outcome)

    def _outcome(self, run: Recording, may_ask: bool) -> bool | None:
        task, judge = self._order.task, self._order.judge
        if task is not None:
            return Judge(task, self._robot).failure(run) is None
        return judge(len(self.trials)) if judge and may_ask else None


def _rig(
    driver: Driver, plan: MotionPlan, limits: Limits, rehearsal: PlanSimulation, order: Order
) -> Rig:
    robot, vector = rehearsal.robot, rehearsal.vectors[0].copy()
    conditioned = conditioned_values(robot.conditions, plan.conditions, robot.layout, plan.name)
    vector[list(conditioned)] = list(conditioned.values())
    torque_of = partial(demanded_torque, robot.layout.motor, rehearsal.values(plan, vector))
    rest = np.array([joint.reference for joint in robot.mechanism.joints])

    def first_touch(poses: Floats) -> str | None:
        whole = np.tile(rest, (len(poses), 1))
        whole[:, plan.joints] = poses
        touches = rehearsal.collision.touches(whole)
        # Links that rest on each other as the robot lies may part.
        return next((touch for touch in touches if touch not in (None, touches[0])), None)

    patience = order.watchdog or max(_PATIENCE_SECONDS, _PATIENCE_TICKS / plan.rate)
    return Rig(driver, plan, limits, torque_of, first_touch, patience, Interrupts())


def _check_d_register(plan: MotionPlan, rehearsal: PlanSimulation) -> None:
    """Taken at face value, it would damp the dry run and a fit far more than it does a servo."""
    is_unscaled = rehearsal.values(plan, rehearsal.vectors[0])["kd_scale"] == 1
    if (plan.commands.kd.any(axis=0) & is_unscaled).any():
        raise InputError(
            f"plan {plan.name}",
            "has a kd, and a servo's D register counts in the firmware's own unit of time",
            'Plan with --kd 0, or state that unit in seconds as "actuator.*.kd_scale" under '
            "[parameters] in robot.toml",
        )


def _check_room(order: Order, plan: MotionPlan) -> None:
    folder = order.out
    check_writable(folder)
    size = 8 * _NUMBERS_A_JOINT * plan.commands.target.size * (order.repeats + 1)
    nearest = nearest_existing(folder)
    needed = size + _SPARE_BYTES
    if not nearest.is_dir() or shutil.disk_usage(nearest).free < needed:
        problem = f"is no folder with {needed / MEGABYTE:.0f} MB free"
        raise InputError(folder, problem, "Make room, or choose another --out")


def _next_paths(folder: Path, plan_name: str) -> Iterator[Path]:
    """Numbered after all that are there, and on, as another recorder may get there first."""
    stem = re.sub(r"[^\w-]", "_", plan_name)[:100]
    numbers = [path.stem.rpartition("-")[2] for path in folder.glob(f"{stem}-*")]
    last = max((int(number) for number in numbers if number.isdecimal()), default=0)
    return (folder / f"{stem}-{n:03}{live_log.SUFFIX}" for n in itertools.count(last + 1))
