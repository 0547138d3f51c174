"""Describes a maker's control table, and reads and writes a register of all servos at once."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import NamedTuple

from gapmeter.recordings.drivers.driver import DriverFault
from gapmeter.recordings.drivers.servo_bus.port import BusPort
from gapmeter.recordings.drivers.servo_bus.settings import BusSettings

BITS_PER_BYTE = 10
RETURN_DELAY = 0.0005
SETUP_TIMEOUT = 0.2
SETUP_TRIES = 3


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
    max_gain: int
    other_gains: tuple[Register, ...]
    eeprom_lock: Register | None = None

    def exchange_seconds(self, servos: int, baud: int) -> float:
        """Twice a tick's time on the wire, and each servo's pause before it replies."""
        share = 2 + self.goal.size + self.framing + self.state.size
        on_wire = (2 * self.framing + servos * share) * BITS_PER_BYTE / baud
        return 2 * on_wire + servos * RETURN_DELAY


def name_errors(bits: int, names: Mapping[int, str]) -> str:
    """The errors that are set, or an empty text."""
    return " and ".join(name for bit, name in names.items() if bits & bit)


class Registers(ABC):
    """Values are one a servo, in the order of the ids. A maker's subclass has the packets."""

    def __init__(self, sdk: ModuleType, port: BusPort, bus: BusSettings, family: Family) -> None:
        self.port = port
        self._sdk, self._bus = sdk, bus
        self._eeprom_lock = family.eeprom_lock
        self._exchange = family.exchange_seconds(len(bus.ids), bus.baud)
        self._tick = self._exchange + bus.latency
        self._found: dict[Register, list[int]] = {}
        self._overridden: dict[Register, list[int]] = {}

    def model_number(self, servo_id: int) -> int | None:
        """None if that servo does not answer."""
        self.port.timeout = SETUP_TIMEOUT + self._tick
        for _ in range(SETUP_TRIES):
            # The SDKs index past the end of a reply that is sound and too short.
            with suppress(IndexError):
                if (model := self._ping(servo_id)) is not None:
                    return model
        return None

    def ask(self, register: Register, timeout: float) -> list[Reply]:
        """The servos' replies in order, as far as the first that is garbled or missing."""
        self.port.timeout = timeout
        self._sync_read(register)
        replies: list[Reply] = []
        while len(replies) < len(self._bus.ids):
            reply = self._receive()
            if reply is None:
                self._let_the_line_clear()
                break
            if (reply.servo_id, len(reply.data)) == (self._bus.ids[len(replies)], register.size):
                replies.append(reply)
        return replies

    def read_with_retries(self, register: Register) -> list[Reply]:
        for attempt in range(SETUP_TRIES):
            replies = self.ask(register, SETUP_TIMEOUT + self._tick)
            if len(replies) == len(self._bus.ids):
                if attempt:
                    # That may have been the earlier reply, with this one's still to come.
                    time.sleep(self._tick)
                return replies
        raise DriverFault(f"{self._bus.name(len(replies))} does not report its {register.name}")

    def get(self, register: Register) -> list[int]:
        return [int.from_bytes(reply.data, "little") for reply in self.read_with_retries(register)]

    def send(self, register: Register, values: Iterable[float]) -> None:
        """Nothing acknowledges it."""
        payload: list[int] = []
        for servo_id, value in zip(self._bus.ids, values, strict=True):
            payload += [servo_id, *int(value).to_bytes(register.size, "little")]
        self._sync_write(register, payload)

    def set(self, register: Register, values: list[int]) -> None:
        """Send it until it reads back."""
        for _ in range(SETUP_TRIES):
            self.send(register, values)
            if self.get(register) == values:
                return
        raise DriverFault(f"the servos do not take {values} as their {register.name}")

    def remember(self, registers: Sequence[Register]) -> None:
        """Read those that may be overridden."""
        self._found = {register: self.get(register) for register in registers}

    def override(self, register: Register, values: list[int]) -> None:
        """Set a register until `restore`."""
        if values == self._found[register] and register not in self._overridden:
            # The power may have been cycled between two trials.
            self.send(register, values)
        else:
            self._overridden.setdefault(register, self._found[register])
            self.set(register, values)

    def restore(self) -> None:
        """Last first, so that the EEPROM is unlocked only once the gains are seen to be back."""
        is_answering = True
        while self._overridden:
            register, values = self._overridden.popitem()
            if is_answering:
                try:
                    self.set(register, values)
                except DriverFault:
                    is_answering = False
            elif register != self._eeprom_lock:
                self.send(register, values)

    @abstractmethod
    def _ping(self, servo_id: int) -> int | None:
        """Its model number, if it answers."""

    @abstractmethod
    def _sync_write(self, register: Register, payload: list[int]) -> None: ...

    @abstractmethod
    def _sync_read(self, register: Register) -> None: ...

    @abstractmethod
    def _receive(self) -> Reply | None:
        """The next reply, unless it is garbled or does not come."""

    def _let_the_line_clear(self) -> None:
        """The other servos may still be talking, and a packet sent now would collide."""
        quiet = time.monotonic() + self._exchange
        while time.monotonic() < quiet and not self.port.isPacketTimeout():
            self.port.readPort(256)
        self.port.clearPort()
