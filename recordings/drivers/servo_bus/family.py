"""How a maker's servos are described to the code that all makers share."""

from collections.abc import Mapping
from typing import NamedTuple

BITS_PER_BYTE = 10
RETURN_DELAY = 0.0005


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
