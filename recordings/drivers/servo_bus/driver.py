"""The driver of a bus of serial servos, whoever made them. See docs/reference/drivers.md."""

import math
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.core.settings import Section
from gapmeter.core.spelling import option
from gapmeter.recordings.drivers.driver import Command, Driver, DriverFault, Reading
from gapmeter.recordings.drivers.servo_bus.port import BusPort
from gapmeter.recordings.drivers.servo_bus.registers import (
    SETUP_TRIES,
    Family,
    Register,
    Registers,
    Reply,
)
from gapmeter.recordings.drivers.servo_bus.settings import COUNTS_PER_TURN, read_bus_settings

# Nothing acknowledges a sync write, and the first may collide with a late reply.
STOP_REPEATS = 3
# An older position is not held: the joint has moved on, and would jump back.
FRESH_SECONDS = 0.1
# About 3 degrees. A limp arm may rest this far past its servos' limits.
TOLERANCE_COUNTS = 32
# A state is asked for in this many lengths, so that a late reply is not taken for the next.
STATE_LENGTHS = 3


class ServoBus(Driver):
    """Position-controlled servos on one half-duplex line: a sync read and a sync write a tick."""

    family: ClassVar[Family]
    protocol: ClassVar[type[Registers]]

    def __init__(self, joints: Sequence[str], settings: Mapping[str, Any]) -> None:
        super().__init__(joints, settings)
        self._where = option("driver", self.family.name)
        table = Section(self._where, "driver", settings)
        self._bus = read_bus_settings(table, self.joints, self.family.bauds)
        self._sdk = self._load_sdk()
        self._pyserial = require("serial", self.family.name, self._where)
        tick = self.family.exchange_seconds(len(self.joints), self._bus.baud) + self._bus.latency
        self.top_rate = float(max(1, math.floor(1 / tick)))
        self._opened: Registers | None = None
        self._sets_gains = False
        self._planned: list[Floats] = []
        self._low = np.zeros(len(self.joints))
        self._high = self._low + COUNTS_PER_TURN - 1
        self._misses_in_a_row = 0
        self._position, self._position_time = self._low, -math.inf
        self._goal: Floats | None = None
        self._gains: Floats | None = None
        self._is_engaged = False

    def check(self, plan: Command, motor: str) -> None:
        if np.any(plan.feedforward):
            problem = "the plan has feed-forward torque, which these servos cannot take"
            raise InputError(self._where, problem, "Plan targets alone")
        counts = self._bus.counts(plan.target)
        extremes = np.array([counts.min(axis=0), counts.max(axis=0)])
        self._check_reach(extremes, "the encoder's range")
        self._planned.append(extremes)
        self._sets_gains = motor == "voltage"
        if self._sets_gains:
            self._check_gain("kp", plan.kp, 1)
            self._check_gain("kd", plan.kd, 0)

    def open(self) -> None:
        try:
            port = BusPort(self._pyserial, self._bus.port, self._bus.baud)
        except (OSError, ValueError) as error:
            cure = "Check `port`, that you may write to it, and that no other program has it"
            raise InputError(self._bus.port, f"cannot be opened: {error}", cure) from None
        self._opened = self.protocol(self._sdk, port, self._bus, self.family)
        try:
            self._inspect()
        except BaseException:
            self.close()
            raise

    def read(self) -> Reading | None:
        asked = time.monotonic()
        spare = self.family.spare_bytes * (self._misses_in_a_row % STATE_LENGTHS)
        block = self.family.state._replace(size=self.family.state.size + spare)
        replies = self._registers.ask(block, 1 / self.top_rate)
        if len(replies) < len(self.joints):
            self.lost += 1
            self._misses_in_a_row += 1
            self._position_time = -math.inf
            self._raise_on_errors(replies)
            return None
        self._misses_in_a_row = 0
        self._position, velocity = self._decode(replies)
        self._position_time = asked
        self._raise_on_errors(replies)
        return Reading(asked, self._bus.angles(self._position), self._bus.signs * velocity)

    def write(self, command: Command) -> Command:
        wanted = self._bus.counts(command.target)
        goal = np.clip(wanted, self._low, self._high)
        for index in np.flatnonzero(~(np.abs(goal - wanted) <= TOLERANCE_COUNTS)):
            raise DriverFault(f"{self._bus.name(index)} cannot go to count {wanted[index]:.0f}")
        self._goal = goal
        is_first = not self._is_engaged
        self._is_engaged = True
        if is_first:
            self._prepare(goal)
        if self._sets_gains:
            command = self._set_gains(command)
        if is_first:
            self._enable_torque()
        self._registers.send(self.family.goal, goal)
        zero = np.zeros(len(self.joints))
        return Command(self._bus.angles(goal), zero, command.kp, command.kd, zero)

    def stop(self) -> None:
        # Servos that were never commanded may be holding an arm up for another program.
        if self._goal is None or self._opened is None:
            return
        if self._is_engaged and time.monotonic() - self._position_time < FRESH_SECONDS:
            self._goal = np.clip(self._position, self._low, self._high)
        self._is_engaged, self._gains = False, None
        for repeat in range(STOP_REPEATS):
            if repeat:
                time.sleep(1 / self.top_rate)
            self._release_watchdog()
            if self._bus.goes_limp:
                self._registers.send(self.family.torque, self._all(0))
            else:
                self._registers.send(self.family.goal, self._goal)

    def close(self) -> None:
        if self._opened is None:
            return
        try:
            with suppress(DriverFault):
                if self._is_engaged:
                    self.stop()
                self._registers.restore()
                # Once more, in case a write to its profile has woken a servo.
                self.stop()
        finally:
            self._opened.port.close()
            self._opened, self._goal, self._is_engaged = None, None, False

    @abstractmethod
    def _load_sdk(self) -> ModuleType: ...

    @abstractmethod
    def _is_known(self, model: int) -> bool: ...

    @abstractmethod
    def _check_configuration(self) -> tuple[Floats, Floats]:
        """Refuse servos that would not follow a goal, and return their limits in counts."""

    @abstractmethod
    def _state(self, index: int, data: bytes) -> tuple[int, float]:
        """A servo's position in counts, and its velocity in rad/s."""

    @abstractmethod
    def _hardware_error(self, reply: Reply) -> str:
        """What the servo says is wrong with it, if anything."""

    def _release_watchdog(self) -> None:
        """For servos that have one."""

    def _enable_torque(self) -> None:
        self._registers.set(self.family.torque, self._all(1))

    def _check_reach(self, extremes: Floats, what: str) -> None:
        for index in np.flatnonzero(~((extremes[0] >= self._low) & (extremes[1] <= self._high))):
            raise self._refusal(
                index,
                f"is planned from count {extremes[0, index]:.0f} to {extremes[1, index]:.0f}, and "
                f"{what} is {self._low[index]:.0f} to {self._high[index]:.0f}",
                "Check `zeros` and `signs`, or plan a smaller motion",
            )

    def _check_gain(self, name: str, gains: Floats, least: int) -> None:
        top = self.family.max_gain
        fits = (gains == gains[0]) & (gains == np.rint(gains)) & (gains >= least) & (gains <= top)
        for index in np.flatnonzero(~fits.all(axis=0)):
            raise self._refusal(
                index,
                f"is planned with a {name} that its register cannot hold",
                f'Under motor = "voltage", give one whole number from {least} to {top} throughout',
            )

    def _inspect(self) -> None:
        for index, servo_id in enumerate(self._bus.ids):
            model = self._registers.model_number(servo_id)
            if model is None:
                problem = f"does not answer on {self._bus.port} at {self._bus.baud} baud"
                raise self._refusal(index, problem, "Check its power and cable, `ids` and `baud`")
            if not self._is_known(model):
                problem = f"has model number {model}, whose control table this driver does not know"
                raise self._refusal(index, problem, "See docs/reference/drivers.md for the models")
        replies = self._registers.read_with_retries(self.family.state)
        self._raise_on_errors(replies)
        self._position, _ = self._decode(replies)
        self._low, self._high = self._check_configuration()
        for extremes in self._planned:
            self._check_reach(extremes, "the range that its position limits allow")
        beyond = np.maximum(self._low - self._position, self._position - self._high)
        for index in np.flatnonzero(beyond > TOLERANCE_COUNTS).tolist():
            problem = f"stands at count {self._position[index]:.0f}, outside its position limits"
            raise self._refusal(index, problem, "Move it inside them by hand")
        # Read now, as the first command has little more than a tick.
        family = self.family
        overridable = (
            *family.profile,
            family.kp,
            family.kd,
            *family.other_gains,
            family.eeprom_lock,
        )
        self._registers.remember([register for register in overridable if register])

    def _prepare(self, goal: Floats) -> None:
        """Replace any stale goal before the profile goes. A goal may itself turn torque on."""
        self._release_watchdog()
        for _ in range(SETUP_TRIES):
            self._registers.send(self.family.goal, goal)
            held = np.array(self._registers.get(self.family.goal))
            # A limp servo may keep its goal at its position, which is as safe.
            if np.all((held == goal) | (np.abs(held - self._position) <= TOLERANCE_COUNTS)):
                break
        else:
            raise DriverFault("the servos do not take their first goal")
        for register in self.family.profile:
            self._registers.override(register, self._all(0))

    def _set_gains(self, command: Command) -> Command:
        gains = np.clip(np.rint([command.kp, command.kd]), 0, self.family.max_gain)
        if self._gains is None:
            if self.family.eeprom_lock:
                self._registers.override(self.family.eeprom_lock, self._all(1))
            for register in self.family.other_gains:
                self._registers.override(register, self._all(0))
        if self._gains is None or np.any(gains != self._gains):
            self._registers.override(self.family.kp, [int(gain) for gain in gains[0]])
            self._registers.override(self.family.kd, [int(gain) for gain in gains[1]])
            self._gains = gains
        return command._replace(kp=gains[0], kd=gains[1])

    def _decode(self, replies: list[Reply]) -> tuple[Floats, Floats]:
        states = np.array([self._state(index, reply.data) for index, reply in enumerate(replies)])
        return states[:, 0], states[:, 1]

    def _raise_on_errors(self, replies: list[Reply]) -> None:
        for index, reply in enumerate(replies):
            if error := self._hardware_error(reply):
                raise DriverFault(f"{self._bus.name(index)} reports {error}")

    def _expect(self, register: Register, value: int, cure: str) -> None:
        for index, found in enumerate(self._registers.get(register)):
            if found != value:
                raise self._refusal(index, f"has {register.name} {found}, not {value}", cure)

    def _refusal(self, index: int | np.integer, problem: str, cure: str) -> InputError:
        return InputError(self._where, f"{self._bus.name(index)} {problem}", cure)

    def _all(self, value: int) -> list[int]:
        return [value] * len(self.joints)

    @property
    def _registers(self) -> Registers:
        if self._opened is None:
            raise DriverFault(f"the port {self._bus.port} is not open")
        return self._opened
