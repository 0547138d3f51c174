"""What Feetech's and ROBOTIS's serial servos have in common. See docs/servos.md."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.errors import InputError
from gapmeter.extras import require
from gapmeter.recordings.drivers.driver import Command, Driver, DriverFault, Reading
from gapmeter.recordings.drivers.servo_bus_port import BusPort
from gapmeter.recordings.drivers.servo_bus_settings import COUNTS_PER_TURN, read_bus_settings
from gapmeter.settings import Section

BITS_PER_BYTE = 10
RETURN_DELAY = 0.0005
SETUP_PATIENCE = 0.2
SETUP_TRIES = 3
# Nothing acknowledges a sync write, and the first may collide with a late reply.
STOP_REPEATS = 3
# An older position is not held: the joint has moved on, and would jump back.
FRESH_SECONDS = 0.1
# About 3 degrees. A limp arm may rest this far past its servos' limits.
SLACK_COUNTS = 32
# A state is asked for in this many lengths, so that a late reply is not taken for the next.
STATE_LENGTHS = 3


class Register(NamedTuple):
    """An unsigned little-endian number in a servo's control table, or a block of them."""

    name: str
    address: int
    size: int


class Reply(NamedTuple):
    servo_id: int
    error: int
    data: bytes


class Family(NamedTuple):
    """The facts about a maker's servos that the shared code needs.

    Attributes:
        bauds: The factory's comes first.
        framing: The bytes that a sync packet has besides its servos' share; no reply has more.
        state: Position and velocity. Twice `spare_bytes` after it can be read too.
        profile: At 0, these leave a goal unsmoothed.
        other_gains: The terms that the voltage law lacks.
        eeprom_lock: At 1, gains that are written stay out of the EEPROM.
    """

    name: str
    bauds: tuple[int, ...]
    framing: int
    torque: Register
    goal: Register
    state: Register
    spare_bytes: int
    profile: tuple[Register, ...]
    kp: Register
    kd: Register
    top_gain: int
    other_gains: tuple[Register, ...]
    eeprom_lock: Register | None = None


class ServoBus(Driver):
    """Position-controlled servos on one half-duplex line: a sync read and a sync write a tick."""

    family: ClassVar[Family]

    def __init__(self, joints: Sequence[str], settings: Mapping[str, Any]) -> None:
        super().__init__(joints, settings)
        self._where = f"--driver {self.family.name}"
        table = Section(self._where, "driver", settings)
        self._bus = read_bus_settings(table, self.joints, self.family.bauds)
        self._load_sdk()
        self._pyserial = require("serial", self.family.name, self._where)
        self.top_rate = float(max(1, math.floor(1 / self._tick_seconds())))
        self._open_port: BusPort | None = None
        self._sets_gains = False
        self._planned: list[Floats] = []
        self._low = np.zeros(len(self.joints))
        self._high = self._low + COUNTS_PER_TURN - 1
        self._misses_in_a_row = 0
        self._position, self._position_time = self._low, -math.inf
        self._goal: Floats | None = None
        self._gains: Floats | None = None
        self._is_engaged = False
        self._found: dict[Register, list[int]] = {}
        self._borrowed: dict[Register, list[int]] = {}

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
            self._open_port = BusPort(self._pyserial, self._bus.port, self._bus.baud)
        except (OSError, ValueError) as error:
            cure = "Check `port`, that you may write to it, and that no other program has it"
            raise InputError(self._bus.port, f"cannot be opened: {error}", cure) from None
        try:
            self._inspect()
        except BaseException:
            self.close()
            raise

    def read(self) -> Reading | None:
        asked = time.monotonic()
        spare = self.family.spare_bytes * (self._misses_in_a_row % STATE_LENGTHS)
        block = self.family.state._replace(size=self.family.state.size + spare)
        replies = self._ask(block, 1 / self.top_rate)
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
        for index in np.flatnonzero(~(np.abs(goal - wanted) <= SLACK_COUNTS)):
            raise DriverFault(f"{self._name(index)} cannot go to count {wanted[index]:.0f}")
        self._goal = goal
        is_first = not self._is_engaged
        self._is_engaged = True
        if is_first:
            self._prepare(goal)
        if self._sets_gains:
            command = self._set_gains(command)
        if is_first:
            self._enable_torque()
        self._send(self.family.goal, goal)
        zero = np.zeros(len(self.joints))
        return Command(self._bus.angles(goal), zero, command.kp, command.kd, zero)

    def stop(self) -> None:
        # Servos that were never commanded may be holding an arm up for another program.
        if self._goal is None or self._open_port is None:
            return
        if self._is_engaged and time.monotonic() - self._position_time < FRESH_SECONDS:
            self._goal = np.clip(self._position, self._low, self._high)
        self._is_engaged, self._gains = False, None
        for repeat in range(STOP_REPEATS):
            if repeat:
                time.sleep(1 / self.top_rate)
            self._release_watchdog()
            if self._bus.goes_limp:
                self._send(self.family.torque, self._all(0))
            else:
                self._send(self.family.goal, self._goal)

    def close(self) -> None:
        if self._open_port is None:
            return
        try:
            with suppress(DriverFault):
                if self._is_engaged:
                    self.stop()
                self._restore()
                # Once more, in case a write to its profile has woken a servo.
                self.stop()
        finally:
            self._open_port.close()
            self._open_port, self._goal, self._is_engaged = None, None, False

    @abstractmethod
    def _load_sdk(self) -> None: ...

    @abstractmethod
    def _ping(self, servo_id: int) -> int | None:
        """Its model number, if it answers."""

    @abstractmethod
    def _is_known(self, model: int) -> bool: ...

    @abstractmethod
    def _check_configuration(self) -> tuple[Floats, Floats]:
        """Refuse servos that would not follow a goal, and return their limits in counts."""

    @abstractmethod
    def _sync_write(self, register: Register, payload: list[int]) -> None: ...

    @abstractmethod
    def _sync_read(self, register: Register) -> None: ...

    @abstractmethod
    def _receive(self) -> Reply | None:
        """The next reply, unless it is garbled or does not come."""

    @abstractmethod
    def _state(self, index: int, data: bytes) -> tuple[int, float]:
        """A servo's position in counts, and its velocity in rad/s."""

    @abstractmethod
    def _hardware_error(self, reply: Reply) -> str:
        """What the servo says is wrong with it, if anything."""

    def _release_watchdog(self) -> None:
        """For servos that have one."""

    def _enable_torque(self) -> None:
        self._set(self.family.torque, self._all(1))

    def _tick_seconds(self) -> float:
        """Twice the time on the wire, each servo's pause before it replies, and the adapter's."""
        family, servos = self.family, len(self.joints)
        share = 2 + family.goal.size + family.framing + family.state.size
        on_wire = (2 * family.framing + servos * share) * BITS_PER_BYTE / self._bus.baud
        return 2 * on_wire + servos * RETURN_DELAY + self._bus.latency

    def _check_reach(self, extremes: Floats, what: str) -> None:
        for index in np.flatnonzero(~((extremes[0] >= self._low) & (extremes[1] <= self._high))):
            raise self._refusal(
                index,
                f"is planned from count {extremes[0, index]:.0f} to {extremes[1, index]:.0f}, and "
                f"{what} is {self._low[index]:.0f} to {self._high[index]:.0f}",
                "Check `zeros` and `signs`, or plan a smaller motion",
            )

    def _check_gain(self, name: str, gains: Floats, least: int) -> None:
        top = self.family.top_gain
        fits = (gains == gains[0]) & (gains == np.rint(gains)) & (gains >= least) & (gains <= top)
        for index in np.flatnonzero(~fits.all(axis=0)):
            raise self._refusal(
                index,
                f"is planned with a {name} that its register cannot hold",
                f'Under motor = "voltage", give one whole number from {least} to {top} throughout',
            )

    def _inspect(self) -> None:
        for index in range(len(self.joints)):
            model = self._model_number(index)
            if not self._is_known(model):
                problem = f"has model number {model}, whose control table this driver does not know"
                raise self._refusal(index, problem, "See docs/servos.md for the models")
        replies = self._insist(self.family.state)
        self._raise_on_errors(replies)
        self._position, _ = self._decode(replies)
        self._low, self._high = self._check_configuration()
        for extremes in self._planned:
            self._check_reach(extremes, "the range that its position limits allow")
        beyond = np.maximum(self._low - self._position, self._position - self._high)
        for index in np.flatnonzero(beyond > SLACK_COUNTS).tolist():
            problem = f"stands at count {self._position[index]:.0f}, outside its position limits"
            raise self._refusal(index, problem, "Move it inside them by hand")
        # Read now, as the first command has little more than a tick.
        family = self.family
        lent = (*family.profile, family.kp, family.kd, *family.other_gains, family.eeprom_lock)
        self._found = {register: self._get(register) for register in lent if register}

    def _model_number(self, index: int) -> int:
        self._port.patience = SETUP_PATIENCE + 1 / self.top_rate
        for _ in range(SETUP_TRIES):
            # The SDKs index past the end of a reply that is sound and too short.
            with suppress(IndexError):
                if (model := self._ping(self._bus.ids[index])) is not None:
                    return model
        problem = f"does not answer on {self._bus.port} at {self._bus.baud} baud"
        raise self._refusal(index, problem, "Check its power and cable, `ids` and `baud`")

    def _prepare(self, goal: Floats) -> None:
        """Replace any stale goal before the profile goes and the torque comes."""
        self._release_watchdog()
        for _ in range(SETUP_TRIES):
            self._send(self.family.goal, goal)
            held = np.array(self._get(self.family.goal))
            # A limp servo may keep its goal at its position, which is as safe.
            if np.all((held == goal) | (np.abs(held - self._position) <= SLACK_COUNTS)):
                break
        else:
            raise DriverFault("the servos do not take their first goal, so torque was not enabled")
        for register in self.family.profile:
            self._borrow(register, self._all(0))

    def _set_gains(self, command: Command) -> Command:
        gains = np.clip(np.rint([command.kp, command.kd]), 0, self.family.top_gain)
        if self._gains is None:
            if self.family.eeprom_lock:
                self._borrow(self.family.eeprom_lock, self._all(1))
            for register in self.family.other_gains:
                self._borrow(register, self._all(0))
        if self._gains is None or np.any(gains != self._gains):
            self._borrow(self.family.kp, [int(gain) for gain in gains[0]])
            self._borrow(self.family.kd, [int(gain) for gain in gains[1]])
            self._gains = gains
        return command._replace(kp=gains[0], kd=gains[1])

    def _borrow(self, register: Register, values: list[int]) -> None:
        """Set a register until `close`."""
        if values == self._found[register] and register not in self._borrowed:
            # The power may have been cycled between two trials.
            self._send(register, values)
        else:
            self._borrowed.setdefault(register, self._found[register])
            self._set(register, values)

    def _restore(self) -> None:
        """Last first, so that the EEPROM is unlocked only once the gains are seen to be back."""
        is_answering = True
        while self._borrowed:
            register, values = self._borrowed.popitem()
            if is_answering:
                try:
                    self._set(register, values)
                except DriverFault:
                    is_answering = False
            elif register != self.family.eeprom_lock:
                self._send(register, values)

    def _set(self, register: Register, values: list[int]) -> None:
        for _ in range(SETUP_TRIES):
            self._send(register, values)
            if self._get(register) == values:
                return
        raise DriverFault(f"the servos do not take {values} as their {register.name}")

    def _get(self, register: Register) -> list[int]:
        return [int.from_bytes(reply.data, "little") for reply in self._insist(register)]

    def _insist(self, register: Register) -> list[Reply]:
        for attempt in range(SETUP_TRIES):
            replies = self._ask(register, SETUP_PATIENCE + 1 / self.top_rate)
            if len(replies) == len(self.joints):
                if attempt:
                    # That may have been the earlier reply, with this one's still to come.
                    time.sleep(1 / self.top_rate)
                return replies
        raise DriverFault(f"{self._name(len(replies))} does not report its {register.name}")

    def _ask(self, register: Register, patience: float) -> list[Reply]:
        """The servos' replies in order, as far as the first that is garbled or missing."""
        self._port.patience = patience
        self._sync_read(register)
        replies: list[Reply] = []
        while len(replies) < len(self.joints):
            reply = self._receive()
            if reply is None:
                self._let_the_line_clear()
                break
            if (reply.servo_id, len(reply.data)) == (self._bus.ids[len(replies)], register.size):
                replies.append(reply)
        return replies

    def _let_the_line_clear(self) -> None:
        """The other servos may still be talking, and a packet sent now would collide."""
        quiet = time.monotonic() + self._tick_seconds() - self._bus.latency
        while time.monotonic() < quiet and not self._port.isPacketTimeout():
            self._port.readPort(256)
        self._port.clearPort()

    def _send(self, register: Register, values: Iterable[float]) -> None:
        payload: list[int] = []
        for servo_id, value in zip(self._bus.ids, values, strict=True):
            payload += [servo_id, *int(value).to_bytes(register.size, "little")]
        self._sync_write(register, payload)

    def _decode(self, replies: list[Reply]) -> tuple[Floats, Floats]:
        states = np.array([self._state(index, reply.data) for index, reply in enumerate(replies)])
        return states[:, 0], states[:, 1]

    def _raise_on_errors(self, replies: list[Reply]) -> None:
        for index, reply in enumerate(replies):
            if error := self._hardware_error(reply):
                raise DriverFault(f"{self._name(index)} reports {error}")

    def _expect(self, register: Register, value: int, cure: str) -> None:
        for index, found in enumerate(self._get(register)):
            if found != value:
                raise self._refusal(index, f"has {register.name} {found}, not {value}", cure)

    def _refusal(self, index: int | np.integer, problem: str, cure: str) -> InputError:
        return InputError(self._where, f"{self._name(index)} {problem}", cure)

    def _name(self, index: int | np.integer) -> str:
        return f"servo {self._bus.ids[index]} ({self.joints[index]})"

    def _all(self, value: int) -> list[int]:
        return [value] * len(self.joints)

    @property
    def _port(self) -> BusPort:
        if self._open_port is None:
            raise DriverFault(f"the port {self._bus.port} is not open")
        return self._open_port


def name_errors(bits: int, names: Mapping[int, str]) -> str:
    """The errors that are set, or an empty text."""
    return " and ".join(name for bit, name in names.items() if bits & bit)
