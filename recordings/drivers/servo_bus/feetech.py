"""Feetech STS servos, through Feetech's own SDK. See docs/reference/drivers.md."""

import struct
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.recordings.drivers.servo_bus.driver import ServoBus
from gapmeter.recordings.drivers.servo_bus.registers import (
    Family,
    Register,
    Registers,
    Reply,
    name_errors,
)
from gapmeter.recordings.drivers.servo_bus.settings import COUNTS_PER_TURN, RADIANS_PER_COUNT

LOW_LIMIT = Register("lower angle limit", 9, 2)
HIGH_LIMIT = Register("upper angle limit", 11, 2)
PHASE = Register("phase", 18, 1)
RESOLUTION = Register("angular resolution", 30, 1)
MODE = Register("operating mode", 33, 1)

# The low byte of the model number. The high byte tells the STS3215 from the STS3250.
STS_SERIES = 9
POSITION_MODE = 0
PHASE_FINE_SPEED = 0x04
PHASE_ZERO_IS_TOP_SPEED = 0x08
PHASE_COUNTS_TURNS = 0x10
COARSE_SPEED_COUNTS = 50
SIGN_BIT = 0x8000
ERRORS = {
    0x01: "a supply voltage out of range",
    0x02: "an encoder fault",
    0x04: "overheating",
    0x08: "overcurrent",
    0x20: "overload",
}


class FeetechRegisters(Registers):
    @cached_property
    def _packets(self) -> Any:
        return self._sdk.sms_sts(self.port)

    def _ping(self, servo_id: int) -> int | None:
        model, result, _ = self._packets.ping(servo_id)
        return int(model) if result == self._sdk.COMM_SUCCESS else None

    def _sync_write(self, register: Register, payload: list[int]) -> None:
        self._packets.syncWriteTxOnly(register.address, register.size, payload, len(payload))

    def _sync_read(self, register: Register) -> None:
        ids = list(self._bus.ids)
        self._packets.syncReadTx(register.address, register.size, ids, len(ids))

    def _receive(self) -> Reply | None:
        # The SDK's group reader keeps old data after a failure, and reports only the last servo's.
        packet, result = self._packets.rxPacket()
        if result != self._sdk.COMM_SUCCESS:
            return None
        _, _, servo_id, length, error, *rest = packet
        return Reply(servo_id, error, bytes(rest[: max(0, length - 2)]))


class FeetechDriver(ServoBus):
    protocol = FeetechRegisters
    family = Family(
        name="feetech",
        bauds=(1_000_000, 500_000, 250_000, 128_000, 115_200, 76_800, 57_600, 38_400),
        framing=8,
        torque=Register("torque switch", 40, 1),
        goal=Register("goal position", 42, 2),
        state=Register("position and speed", 56, 4),
        spare_bytes=2,
        profile=(
            Register("acceleration", 41, 1),
            Register("goal time", 44, 2),
            Register("goal speed", 46, 2),
        ),
        kp=Register("P coefficient", 21, 1),
        kd=Register("D coefficient", 22, 1),
        max_gain=254,
        other_gains=(Register("I coefficient", 23, 1),),
        eeprom_lock=Register("EEPROM lock", 55, 1),
    )
    _coarse_speeds: frozenset[int] = frozenset()

    def _load_sdk(self) -> ModuleType:
        sdk = require("scservo_sdk", "feetech", self._where)
        if not hasattr(sdk, "sms_sts"):
            raise InputError(
                self._where,
                "the module scservo_sdk is not Feetech's own; feetech-servo-sdk has the same name",
                'Run pip install ".[feetech]" in an environment that does not have that package',
            )
        return sdk

    def _is_known(self, model: int) -> bool:
        return model & 0xFF == STS_SERIES

    def _check_configuration(self) -> tuple[Floats, Floats]:
        self._expect(MODE, POSITION_MODE, "Set position mode with Feetech's FD software")
        self._expect(RESOLUTION, 1, "Set it to 1 with Feetech's FD software")
        for index, phase in enumerate(self._registers.get(PHASE)):
            if not phase & PHASE_ZERO_IS_TOP_SPEED:
                problem = f"has phase {phase}, under which its speed profile cannot be turned off"
                raise self._refusal(index, problem, "Set bit 3 of it with Feetech's FD software")
            if phase & PHASE_COUNTS_TURNS:
                problem = f"has phase {phase}, under which its position can leave 0 to 4095"
                cleared = phase ^ PHASE_COUNTS_TURNS
                cure = f"Clear bit 4 with Feetech's FD software, which makes it {cleared}"
                raise self._refusal(index, problem, cure)
            if not phase & PHASE_FINE_SPEED:
                self._coarse_speeds |= {index}
        low, high = np.array(
            [self._registers.get(LOW_LIMIT), self._registers.get(HIGH_LIMIT)], dtype=float
        )
        # Limits of 0 and 0 stand for many turns, of which only the first is used.
        return low, np.where(high == 0, COUNTS_PER_TURN - 1, np.minimum(high, COUNTS_PER_TURN - 1))

    def _state(self, index: int, data: bytes) -> tuple[int, float]:
        position, speed = map(_signed, struct.unpack_from("<HH", data))
        counts = COARSE_SPEED_COUNTS if index in self._coarse_speeds else 1
        return position, speed * counts * RADIANS_PER_COUNT

    def _hardware_error(self, reply: Reply) -> str:
        return name_errors(reply.error, ERRORS)


def _signed(word: int) -> int:
    """Sign and magnitude, not two's complement."""
    return -(word - SIGN_BIT) if word & SIGN_BIT else word
