"""Runs the trials of a recording, and saves each with its outcome."""

import itertools
import re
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
from gapmeter.core.files import writing_to
from gapmeter.core.spelling import option
from gapmeter.core.user_code import as_bad_input
from gapmeter.features.excite.dry_run import LIMIT_KEYS
from gapmeter.features.record.interrupts import Interrupts
from gapmeter.features.record.result import RecordedTrial
from gapmeter.features.record.trial import Trial, TrialSetup
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.playback.plan_simulation import PlanSimulation, demanded_torque
from gapmeter.recordings import live_log, store
from gapmeter.recordings.drivers.driver import Driver
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.model.limits import Limits
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.recorded_runs import Judge
from gapmeter.tasks.task import Task

MAX_REPEATS = 1000
# By default the robot may be silent for this long, or for this many ticks if that is longer.
_TIMEOUT_SECONDS, _TIMEOUT_TICKS, MAX_TIMEOUT = 0.1, 4, 2.0


@dataclass(frozen=True)
class RecordOptions:
    """See `gapmeter.record`."""

    driver: str | type[Driver]
    out: Path
    driver_settings: Mapping[str, Any]
    repeats: int
    rate: float | None
    watchdog: float | None
    max_speed: float | None
    max_torque: float | None
    conditions: Mapping[str, Condition]
    task: Task | None
    judge: Callable[[int], bool | None] | None
    on_trial: Callable[[RecordedTrial], None]

    def __post_init__(self) -> None:
        for name in ("repeats", "rate", "watchdog"):
            check_positive(name, getattr(self, name))
        for key in self.conditions.keys() & LIMIT_KEYS:
            where = option("conditions", flag="condition")
            raise InputError(where, f"{key} is a limit", f"Use {option(key)}")
        if self.repeats > MAX_REPEATS:
            raise InputError(
                option("repeats"), f"over the limit of {MAX_REPEATS}", "Record in parts"
            )
        if (self.watchdog or 0) > MAX_TIMEOUT:
            raise InputError(
                option("watchdog"), "is too long to be safe", f"Keep it to {MAX_TIMEOUT} s"
            )

    @property
    def driver_name(self) -> str:
        return self.driver if isinstance(self.driver, str) else self.driver.__name__


class Session:
    """After `run`, `trials` has the results, and `fault` what ended the recording, if anything."""

    def __init__(self, setup: TrialSetup, robot: Robot, options: RecordOptions) -> None:
        self._setup, self._robot, self._options = setup, robot, options
        self.trials: list[RecordedTrial] = []
        self.fault: str | None = None

    def run(self) -> None:
        driver = self._setup.driver
        try:
            cure = "Check the robot's power and cable, and the driver's settings"
            with as_bad_input(option("driver", self._options.driver_name), cure):
                driver.open()
            with writing_to(self._options.out):
                self._options.out.mkdir(parents=True, exist_ok=True)
            while len(self.trials) < self._options.repeats and self.fault is None:
                self._trial()
        finally:
            with suppress(Exception):  # It is stopped already, and the first fault says more.
                driver.close()

    def _trial(self) -> None:
        setup, lost = self._setup, self._setup.driver.lost
        began = datetime.now(UTC).isoformat(timespec="seconds")
        simulated, driver = not setup.driver.is_hardware, Path(self._options.driver_name).name
        metadata = {
            "simulated": simulated,
            "source": f"plan {setup.plan.name} through {driver} at {began}",
            "conditions": {k: v for k, v in setup.plan.conditions.items() if k not in LIMIT_KEYS},
        }
        trial = Trial(setup, _next_paths(self._options.out, setup.plan.name), metadata)
        with setup.interrupts.catching():
            trial.run()
            outcome, lost = None if trial.is_complete else False, setup.driver.lost - lost
            result = RecordedTrial(None, trial.fault, outcome, trial.ticker.timing, lost, simulated)
            run, result = self._stored(trial, result)
            if result.fault is None and setup.interrupts.received is not None:
                result = replace(result, fault=f"interrupted by {setup.interrupts.received.name}")
            self.trials.append(result)
            self.fault = result.fault
            if setup.interrupts.received is not None:
                # Before the signal takes its course, or a stop that failed would go untold.
                self._options.on_trial(result)
                return
        if run is not None and trial.path is not None and result.outcome is None:
            outcome = self._outcome(run, may_ask=result.fault is None)
            if outcome is not None:
                self.trials[-1] = self._saved(replace(run, outcome=outcome), trial.path, result)
                self.fault = self.trials[-1].fault
        self._options.on_trial(self.trials[-1])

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
        """Write the recording. The live log is deleted only once that has succeeded."""
        try:
            store.write_recording(run, live.with_suffix(".h5"))
        except InputError as error:
            return replace(result, fault=result.fault or str(error))
        live.unlink(missing_ok=True)
        return replace(result, file=live.with_suffix(".h5"), outcome=run.outcome)

    def _outcome(self, run: Recording, may_ask: bool) -> bool | None:
        task, judge = self._options.task, self._options.judge
        if task is not None:
            return Judge(task, self._robot).failure(run) is None
        return judge(len(self.trials)) if judge and may_ask else None


def trial_setup(
    driver: Driver,
    plan: MotionPlan,
    limits: Limits,
    simulation: PlanSimulation,
    options: RecordOptions,
) -> TrialSetup:
    robot, vector = simulation.robot, simulation.vectors[0].copy()
    conditioned = robot.conditioned_values(plan.conditions, plan.name)
    vector[list(conditioned)] = list(conditioned.values())
    torque_of = partial(demanded_torque, robot.layout.motor, simulation.values(plan, vector))
    rest = np.array([joint.reference for joint in robot.mechanism.joints])

    def first_collision(poses: Floats) -> str | None:
        whole = np.tile(rest, (len(poses), 1))
        whole[:, plan.joints] = poses
        touches = simulation.collision.touches(whole)
        # Links that rest on each other as the robot lies may part.
        return next((touch for touch in touches if touch not in (None, touches[0])), None)

    timeout = options.watchdog or max(_TIMEOUT_SECONDS, _TIMEOUT_TICKS / plan.rate)
    return TrialSetup(driver, plan, limits, torque_of, first_collision, timeout, Interrupts())


def _next_paths(folder: Path, plan_name: str) -> Iterator[Path]:
    """Yield unused file names without end, since another recorder may take one first."""
    stem = re.sub(r"[^\w-]", "_", plan_name)[:100]
    numbers = [path.stem.rpartition("-")[2] for path in folder.glob(f"{stem}-*")]
    last = max((int(number) for number in numbers if number.isdecimal()), default=0)
    return (folder / f"{stem}-{n:03}{live_log.SUFFIX}" for n in itertools.count(last + 1))
