"""One trial: a slow ramp to the plan's start, the plan, a slow ramp back, and a safe stop."""

import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.notes import Note
from gapmeter.core.user_code import raised
from gapmeter.features.record.guard import Guard
from gapmeter.features.record.interrupts import Interrupts, hang_watch
from gapmeter.features.record.ticker import Ticker
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.recordings.drivers.driver import Command, Driver, DriverFault, Reading
from gapmeter.recordings.live_log import LiveLog
from gapmeter.recordings.recording import MEASURED
from gapmeter.simulators.model.limits import Limits

# A ramp's top speed in rad/s, and its least length. The robot then settles.
_RAMP_SPEED, _RAMP_SECONDS, _SETTLE_SECONDS = 0.5, 1.0, 0.5
# The most for the first state, and for the first write, in which a driver may set the robot up.
_FIRST_STATE_SECONDS, _FIRST_WRITE_SECONDS = 3.0, 5.0
# A driver's call counts as hung this long after the timeout has run out.
_HUNG_SECONDS = 0.2
# In radians. A joint found further outside its range has another zero or sign than the model.
_MAX_OUT_OF_RANGE = 0.3
_PATH_POSES = 100
# The kind of a fault in which the robot could not be stopped.
STOP_FAILED = "stop failed"


@dataclass(frozen=True, eq=False)
class TrialSetup:
    """What all the trials share.

    Attributes:
        first_collision: Of some poses, two links that touch in any, or None.
        timeout: The seconds for which the robot may be silent, or the loop held up.
    """

    driver: Driver
    plan: MotionPlan
    limits: Limits
    torque_of: Callable[[Command, Floats, Floats], Floats]
    first_collision: Callable[[Floats], str | None]
    timeout: float
    interrupts: Interrupts


class Trial:
    """After `run`, `fault` says why it ended early, if it did, and `path` has any rows."""

    def __init__(
        self, setup: TrialSetup, paths: Iterator[Path], metadata: Mapping[str, Any]
    ) -> None:
        self._setup, self._paths, self._metadata = setup, paths, metadata
        self.ticker = Ticker(setup.plan.rate)
        self.fault: str | None = None
        self.is_complete = False
        self._log: LiveLog | None = None
        self._last_tick = self._hung_at = math.inf

    @property
    def path(self) -> Path | None:
        return None if self._log is None else self._log.path

    @property
    def disk_failed(self) -> bool:
        return self._log is not None and self._log.failure is not None

    def run(self) -> None:
        # A collection over all that exists takes many ticks. A driver's own garbage is quick.
        gc.freeze()
        hung = partial(self._setup.interrupts.break_in, "the driver hung, or the loop was held up")
        try:
            with hang_watch(lambda: self._hung_at, hung):
                self._move_and_stop()
        finally:
            gc.unfreeze()

    def _move_and_stop(self) -> None:
        interrupts = self._setup.interrupts
        try:
            try:
                interrupts.may_break_in = True
                self._move()
            finally:
                interrupts.may_break_in, self._hung_at = False, math.inf
        except Exception as error:  # Whatever a user's driver raises, the robot is stopped.
            self.fault = _describe(error)
        finally:
            self._stop()
            if self._log is not None:
                self._log.close()
                self.fault = self.fault or self._log.failure

    def _stop(self) -> None:
        try:
            self._setup.driver.stop()
        except Exception as error:
            failure = f"THE SAFE STOP FAILED ({_describe(error)}): cut the power"
            self.fault = Note(f"{self.fault}; {failure}" if self.fault else failure, STOP_FAILED)

    def _move(self) -> None:
        setup, commands = self._setup, self._setup.plan.commands
        first, last = (Command(*(field[row] for field in commands)) for row in (0, -1))
        found = self._first_reading()
        Guard(setup.limits, setup.torque_of, setup.timeout, found)  # Refuses a malformed reading.
        self._check_paths(found.position, first.target, last.target)
        # Those checks took time, in which the robot may have sagged.
        found = self._first_reading()
        self._guard = Guard(setup.limits, setup.torque_of, setup.timeout, found)
        self._log = LiveLog(self._paths, *self._columns(found), self._metadata)
        zero = np.zeros_like(found.position)
        hold = Command(found.position, zero, first.kp, first.kd, zero)
        self._take_hold(hold)
        self._ramp(hold, first)
        self._guard.allow(None)
        self._play(self._log, found)
        self.is_complete = True
        self._guard.allow(found.position)
        self._ramp(last, Command(found.position, zero, last.kp, last.kd, zero))

    def _first_reading(self) -> Reading:
        began, reading = time.monotonic(), None
        self._hung_at = began + _FIRST_STATE_SECONDS + self._setup.timeout + _HUNG_SECONDS
        while time.monotonic() < began + _FIRST_STATE_SECONDS:
            self._setup.interrupts.check()
            reading = _as_arrays(self._setup.driver.read())
            if reading is not None and reading.time >= time.monotonic() - self._setup.timeout / 2:
                self._hung_at = math.inf
                return reading
            time.sleep(1 / self._setup.plan.rate)
        hint = "" if reading is None else "; are its stamps those of time.monotonic()?"
        raise DriverFault(f"the robot sent no fresh state in {_FIRST_STATE_SECONDS:g} s{hint}")

    def _check_paths(self, found: Floats, *ends: Floats) -> None:
        limits = self._setup.limits
        outside = np.maximum(limits.low - found, found - limits.high) / limits.scale
        for joint in np.flatnonzero(outside > _MAX_OUT_OF_RANGE):
            raise DriverFault(
                f"{limits.names[joint]} reads {found[joint]:.3g}, far outside its range, so "
                "nothing was moved; check its zero and its sign"
            )
        for end in ends:
            poses = np.linspace(found, end, _PATH_POSES)
            if touch := self._setup.first_collision(poses):
                problem = f"on the way from this pose, {touch}, so nothing was moved"
                raise DriverFault(f"{problem}; put the robot nearer the plan's start")

    def _take_hold(self, hold: Command) -> None:
        """The first write may be slow. It moves nothing, and every clock starts after it."""
        self._hung_at = time.monotonic() + _FIRST_WRITE_SECONDS
        self._receive()
        self._guard.check(hold)
        self._write(hold)
        self._note_tick(time.monotonic())
        self._guard.reset_timeout(until=self._last_tick)

    def _ramp(self, start: Command, end: Command) -> None:
        rate, distance = self._setup.plan.rate, np.abs(end.target - start.target)
        top = np.minimum(_RAMP_SPEED * self._setup.limits.scale, self._setup.limits.speed / 2)
        seconds = max(1.5 * (distance / top).max(), _RAMP_SECONDS)
        end = end._replace(target_velocity=0 * end.target)
        start = start._replace(target_velocity=end.target_velocity)
        for tick in Ticker(rate).ticks(math.ceil((seconds + _SETTLE_SECONDS) * rate)):
            share = min(tick / rate / seconds, 1)
            share *= share * (3 - 2 * share)
            self._receive()
            self._send(Command(*(a + share * (b - a) for a, b in zip(start, end, strict=True))))

    def _play(self, log: LiveLog, found: Reading) -> None:
        width, others = 1 + len(self._columns(found)[0]), list(found.others)
        commands, missing = self._setup.plan.commands, [np.full(width, np.nan)]
        for tick in self.ticker.ticks(len(commands.target)):
            command = Command(*(field[tick] for field in commands))
            reading, failure = self._receive(), None
            try:
                sent_at, sent = self._send(command)
            except DriverFault as error:  # The reading that broke a limit is worth keeping.
                failure, sent_at, sent = error, math.nan, command
            measured = missing if reading is None else _values(reading, others, self.ticker.began)
            log.append(np.concatenate([*measured, [sent_at - self.ticker.began], *sent]))
            if failure or log.failure:
                raise failure or DriverFault(log.failure)

    def _receive(self) -> Reading | None:
        self._setup.interrupts.check()
        return self._guard.take(_as_arrays(self._setup.driver.read()), time.monotonic())

    def _send(self, command: Command) -> tuple[float, Command]:
        self._guard.check(command)
        now = time.monotonic()
        if now - self._last_tick > self._guard.timeout:  # The target would leap.
            raise DriverFault(f"the loop was held up for {1e3 * (now - self._last_tick):.0f} ms")
        self._note_tick(now)
        return now, self._write(command)

    def _note_tick(self, now: float) -> None:
        self._last_tick, self._hung_at = now, now + self._setup.timeout + _HUNG_SECONDS

    def _write(self, command: Command) -> Command:
        sent = self._setup.driver.write(command)
        if sent is None:
            return command
        if not (isinstance(sent, Command) and {*map(np.shape, sent)} == {command.target.shape}):
            raise DriverFault("the driver's write must return None or a Command for all the joints")
        return sent

    def _columns(self, reading: Reading) -> tuple[list[str], list[str]]:
        joints = self._setup.limits.names
        measured = [name for name in MEASURED if getattr(reading, name) is not None]
        return (
            [*(f"{joint}.{name}" for name in measured for joint in joints), *reading.others],
            [f"{joint}.{name}" for name in Command._fields for joint in joints],
        )


def _describe(error: Exception) -> str:
    if isinstance(error, DriverFault | InputError):
        return str(error)
    return f"the driver {raised(error)}"


def _as_arrays(reading: Reading | None) -> Reading | None:
    """Copy a reading, since a driver may return lists, or arrays that it changes later."""
    if reading is None:
        return None
    velocity, effort = (None if part is None else np.array(part, float) for part in reading[2:4])
    position = np.array(reading.position, float)
    return Reading(reading.time, position, velocity, effort, dict(reading.others))


def _values(reading: Reading, others: list[str], origin: float) -> list[Any]:
    parts = (part for part in reading[1:4] if part is not None)
    return [[reading.time - origin], *parts, [reading.others[name] for name in others]]
