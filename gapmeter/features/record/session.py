"""Runs the trials of a recording, and saves each with its outcome."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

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
from gapmeter.recordings.recording import Recording
from gapmeter.simulators.model.limits import Limits

# By default the robot may be silent for this long, or for this many ticks if that is longer.
_TIMEOUT_SECONDS, _TIMEOUT_TICKS = 0.1, 4


@dataclass
class Session:
    """After `run`, `trials` has the results. `outcome_of` judges the last of them from its run."""

    setup: TrialSetup
    driver_name: str
    out: Path
    outcome_of: Callable[[Recording, list[RecordedTrial]], bool | None]
    on_trial: Callable[[RecordedTrial], None]
    trials: list[RecordedTrial] = field(default_factory=list)

    @property
    def fault(self) -> str | None:
        """What ended the recording, if anything did."""
        return self.trials[-1].fault if self.trials else None

    def run(self, repeats: int) -> None:
        try:
            cure = "Check the robot's power and cable, and the driver's settings"
            with as_bad_input(option("driver", self.driver_name), cure):
                self.setup.driver.open()
            with writing_to(self.out):
                self.out.mkdir(parents=True, exist_ok=True)
            while len(self.trials) < repeats and self.fault is None:
                self._trial()
        finally:
            with suppress(Exception):  # It is stopped already, and the first fault says more.
                self.setup.driver.close()

    def _trial(self) -> None:
        setup, lost = self.setup, self.setup.driver.lost
        began = datetime.now(UTC).isoformat(timespec="seconds")
        simulated, driver = not setup.driver.is_hardware, Path(self.driver_name).name
        metadata = {
            "simulated": simulated,
            "source": f"plan {setup.plan.name} through {driver} at {began}",
            "conditions": {k: v for k, v in setup.plan.conditions.items() if k not in LIMIT_KEYS},
        }
        trial = Trial(setup, _next_paths(self.out, setup.plan.name), metadata)
        with setup.interrupts.catching():
            trial.run()
            outcome, lost = None if trial.is_complete else False, setup.driver.lost - lost
            timing, path = trial.ticker.timing, trial.path
            run, result = None, RecordedTrial(path, trial.fault, outcome, timing, lost, simulated)
            if path is not None and not trial.disk_failed:
                run, result = _stored(path, result)
            if result.fault is None and setup.interrupts.received is not None:
                result = replace(result, fault=f"interrupted by {setup.interrupts.received.name}")
            self.trials.append(result)
            if setup.interrupts.received is not None:
                # Before the signal takes its course, or a stop that failed would go untold.
                self.on_trial(result)
                return
        if run is not None and path is not None and result.outcome is None:
            outcome = self.outcome_of(run, self.trials)
            if outcome is not None:
                self.trials[-1] = _saved(replace(run, outcome=outcome), path, result)
        self.on_trial(self.trials[-1])


def _stored(live: Path, result: RecordedTrial) -> tuple[Recording | None, RecordedTrial]:
    aborted = "" if result.fault is None else f"ended in a safe stop: {result.fault}"
    notes = [aborted] if aborted else []
    if result.timing.missed or result.lost:
        notes.append(f"{result.timing.missed} ticks were missed and {result.lost} readings lost")
    try:
        run = live_log.read_live_log(live)
        run = replace(run, notes=tuple(notes), outcome=result.outcome, aborted=aborted)
    except InputError as error:  # It must not hide the trial's own fault.
        return None, replace(result, fault=result.fault or str(error))
    return run, _saved(run, live, result)


def _saved(run: Recording, live: Path, result: RecordedTrial) -> RecordedTrial:
    """Write the recording. The live log is deleted only once that has succeeded."""
    try:
        store.write_recording(run, live.with_suffix(".h5"))
    except InputError as error:
        return replace(result, fault=result.fault or str(error))
    live.unlink(missing_ok=True)
    return replace(result, file=live.with_suffix(".h5"), outcome=run.outcome)


def trial_setup(
    driver: Driver,
    plan: MotionPlan,
    limits: Limits,
    simulation: PlanSimulation,
    watchdog: float | None,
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

    timeout = watchdog or max(_TIMEOUT_SECONDS, _TIMEOUT_TICKS / plan.rate)
    return TrialSetup(driver, plan, limits, torque_of, first_collision, timeout, Interrupts())


def _next_paths(folder: Path, plan_name: str) -> Iterator[Path]:
    """Yield unused file names without end, since another recorder may take one first."""
    stem = re.sub(r"[^\w-]", "_", plan_name)[:100]
    numbers = [path.stem.rpartition("-")[2] for path in folder.glob(f"{stem}-*")]
    last = max((int(number) for number in numbers if number.isdecimal()), default=0)
    return (folder / f"{stem}-{n:03}{live_log.SUFFIX}" for n in itertools.count(last + 1))
