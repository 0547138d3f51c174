"""Dynamixel X and MX servos under protocol 2.0, through ROBOTIS's own SDK."""

import math
import struct
import time
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.extras import require
from gapmeter.recordings.drivers.driver import DriverFault, Reading
from gapmeter.recordings.drivers.servo_bus.driver import ServoBus
from gapmeter.recordings.drivers.servo_bus.registers import (
    SETUP_TIMEOUT,
    Family,
    Register,
    Registers,
    Reply,
    name_errors,
)
from gapmeter.recordings.drivers.servo_bus.settings import COUNTS_PER_TURN

FIRMWARE = Register("Firmware Version", 6, 1)
MODE = Register("Operating Mode", 11, 1)
HOMING_OFFSET = Register("Homing Offset", 20, 4)
HIGH_LIMIT = Register("Max Position Limit", 48, 4)
LOW_LIMIT = Register("Min Position Limit", 52, 4)
HARDWARE_ERROR = Register("Hardware Error Status", 70, 1)
WATCHDOG = Register("Bus Watchdog", 98, 1)

MX_MODELS = {30, 311, 321}
X_MODELS = {*range(1000, 1250, 10), 1001, 1011, 1101, 1111, 1270, 1280, 1310, 1710}
POSITION_MODE = 3
# Position mode ignores a larger one.
MAX_HOMING_OFFSET = 1024
VELOCITY_UNIT = 0.229 * 2 * math.pi / 60
WATCHDOG_FIRMWARE = 38
WATCHDOG_UNIT = 0.02
WATCHDOG_SECONDS = 1.0
WATCHDOG_TRIPPED = 0xFF
ALERT = 0x80
ERRORS = {
    0x01: "a supply voltage out of range",
    0x04: "overheating",
    0x08: "an encoder fault",
    0x10: "an electrical shock or too little power",
    0x20: "overload",
}


class DynamixelRegisters(Registers):
    @cached_property
    def _packets(self) -> Any:
        return self._sdk.PacketHandler(2.0)

    def _ping(self, servo_id: int) -> int | None:
        model, result, _ = self._packets.ping(self.port, servo_id)
        return int(model) if result == self._sdk.COMM_SUCCESS else None

    def _sync_write(self, register: Register, payload: list[int]) -> None:
        _, address, size = register
        self._packets.syncWriteTxOnly(self.port, address, size, payload, len(payload))

    def _sync_read(self, register: Register) -> None:
        ids = list(self._bus.ids)
        self._packets.syncReadTx(self.port, register.address, register.size, ids, len(ids), False)

    def _receive(self) -> Reply | None:
        # The SDK's group reader drops the error byte, and with it the alert.
        packet, result = self._packets.rxPacket(self.port, False)
        if result != self._sdk.COMM_SUCCESS:
            return None
        servo_id, length, _, error = struct.unpack_from("<BHBB", bytes(packet), 4)
        if error & ~ALERT:
            return None
        return Reply(servo_id, error, bytes(packet[9 : 5 + length]))


class DynamixelDriver(ServoBus):
    protocol = DynamixelRegisters
    family = Family(
        name="dynamixel",
        bauds=(57_600, 115_200, 1_000_000, 2_000_000, 3_000_000, 4_000_000, 4_500_000),
        framing=14,
        torque=Register("Torque Enable", 64, 1),
        goal=Register("Goal Position", 116, 4),
        state=Register("Present Velocity and Position", 128, 8),
        spare_bytes=4,
        profile=(Register("Profile Acceleration", 108, 4), Register("Profile Velocity", 112, 4)),
        kp=Register("Position P Gain", 84, 2),
        kd=Register("Position D Gain", 80, 2),
        max_gain=16_383,
        other_gains=(
            Register("Position I Gain", 82, 2),
            Register("Feedforward 2nd Gain", 88, 2),
            Register("Feedforward 1st Gain", 90, 2),
        ),
    )
    _watchdogs: tuple[int, ...] = ()
    _watchdogs_fed = 0.0

    def read(self) -> Reading | None:
        asked = time.monotonic()
        reading = super().read()
        if reading is not None and self._is_engaged and any(self._watchdogs):
            # A servo whose watchdog has tripped ignores a sync write's goal without a word.
            may_have_tripped = time.monotonic() - self._watchdogs_fed > WATCHDOG_SECONDS / 2
            if may_have_tripped and WATCHDOG_TRIPPED in self._registers.get(WATCHDOG):
                raise DriverFault("the bus fell silent, and a servo's watchdog has stopped it")
            self._watchdogs_fed = asked
        return reading

    def _load_sdk(self) -> ModuleType:
        return require("dynamixel_sdk", "dynamixel", self._where)

    def _is_known(self, model: int) -> bool:
        return model in MX_MODELS | X_MODELS

    def _check_configuration(self) -> tuple[Floats, Floats]:
        self._expect(MODE, POSITION_MODE, "Set Position Control Mode with DYNAMIXEL Wizard")
        offsets = np.array(self._registers.get(HOMING_OFFSET), dtype=np.uint32).astype(np.int32)
        turned = self._position - np.where(np.abs(offsets) <= MAX_HOMING_OFFSET, offsets, 0)
        # A limp servo counts past a turn, and drops the whole turns when its torque comes on.
        for index in np.flatnonzero((turned < 0) | (turned >= COUNTS_PER_TURN)):
            problem = f"has been turned past its encoder's end, to {self._position[index]:.0f}"
            raise self._refusal(index, problem, "Turn it back by hand, or cycle its power")
        # With a homing offset, some firmware is reported to run away when the watchdog trips.
        is_safe = (np.array(self._registers.get(FIRMWARE)) >= WATCHDOG_FIRMWARE) & (offsets == 0)
        self._watchdogs = tuple((is_safe * round(WATCHDOG_SECONDS / WATCHDOG_UNIT)).tolist())
        low, high = np.array(
            [self._registers.get(LOW_LIMIT), self._registers.get(HIGH_LIMIT)], dtype=float
        )
        return low, high

    def _enable_torque(self) -> None:
        super()._enable_torque()
        self._watchdogs_fed = time.monotonic()
        self._registers.send(WATCHDOG, self._watchdogs)

    def _release_watchdog(self) -> None:
        self._registers.send(WATCHDOG, self._all(0))

    def _state(self, index: int, data: bytes) -> tuple[int, float]:
        velocity, position = struct.unpack_from("<ii", data)
        return position, velocity * VELOCITY_UNIT

    def _hardware_error(self, reply: Reply) -> str:
        if not reply.error & ALERT:
            return ""
        replies = self._registers.ask(HARDWARE_ERROR, SETUP_TIMEOUT)
        statuses = {each.servo_id: each.data[0] for each in replies}
        error = name_errors(statuses.get(reply.servo_id, 0), ERRORS) or "a hardware error"
        return f"{error}, which it keeps until its power is cycled"
