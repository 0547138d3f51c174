"""The Go2's two low-level messages: their fields, their checksum and their bytes on the wire."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# One message, as an array of no dimensions. Its bytes are those of the maker's C struct.
Message = NDArray[np.void]

_BIT_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_LITTLE_ENDIAN_CDR = b"\x00\x01\x00\x00"
# The second version of CDR lays these messages out differently, so it is not accepted.
_BYTE_ORDERS = {b"\x00\x01": "<", b"\x00\x00": ">"}


def _struct(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


_HEADER = (
    ("head", "u1", 2),
    ("level_flag", "u1"),
    ("frame_reserve", "u1"),
    ("sn", "<u4", 2),
    ("version", "<u4", 2),
    ("bandwidth", "<u2"),
)
_MOTOR_COMMAND = _struct(
    ("mode", "u1"),
    *((name, "<f4") for name in ("q", "dq", "tau", "kp", "kd")),
    ("reserve", "<u4", 3),
)
_MOTOR_STATE = _struct(
    ("mode", "u1"),
    *((name, "<f4") for name in ("q", "dq", "ddq", "tau_est", "q_raw", "dq_raw", "ddq_raw")),
    ("temperature", "u1"),
    ("lost", "<u4"),
    ("reserve", "<u4", 2),
)
_IMU_STATE = _struct(
    ("quaternion", "<f4", 4),
    *((name, "<f4", 3) for name in ("gyroscope", "accelerometer", "rpy")),
    ("temperature", "u1"),
)
_BATTERY_STATE = _struct(
    *((name, "u1") for name in ("version_high", "version_low", "status", "soc")),
    ("current", "<i4"),
    ("cycle", "<u2"),
    ("bq_ntc", "u1", 2),
    ("mcu_ntc", "u1", 2),
    ("cell_vol", "<u2", 15),
)


def crc(words: bytes) -> int:
    """CRC-32/MPEG-2 of little-endian 32-bit words, each taken from its top bit down."""
    # zlib has the same polynomial, mirrored and with its result inverted.
    mirrored = np.frombuffer(words, "<u4").byteswap().tobytes().translate(_BIT_REVERSED)
    remainder = zlib.crc32(mirrored) ^ 0xFFFFFFFF
    return int.from_bytes(remainder.to_bytes(4, "little").translate(_BIT_REVERSED), "big")


def checksum(message: Message) -> int:
    """What its last field should hold. It runs over the C struct, with padding at zero."""
    return crc(message.tobytes()[:-4])


class MessageType:
    """Converts by one copy of indexed bytes, as a field-by-field serialiser is too slow.

    C pads before and after a nested struct and the wire's CDR does not, so their offsets differ.
    """

    def __init__(self, topic: str, name: str, fields: np.dtype[np.void]) -> None:
        self.topic, self.name, self.fields = topic, name, fields
        in_struct: list[int] = []
        on_wire: dict[str, list[int]] = {"<": [], ">": []}
        end = len(_LITTLE_ENDIAN_CDR)
        for offset, size in _scalars(fields, 0):
            start = end + -end % size
            end = start + size
            in_struct += range(offset, offset + size)
            on_wire["<"] += range(start, end)
            on_wire[">"] += reversed(range(start, end))
        self._in_struct = np.array(in_struct)
        self._on_wire = {order: np.array(places) for order, places in on_wire.items()}
        self._wire_size = end

    def blank(self) -> Message:
        return np.zeros((), self.fields)

    def encode(self, message: Message) -> bytes:
        wire = np.zeros(self._wire_size, np.uint8)
        wire[:4] = tuple(_LITTLE_ENDIAN_CDR)
        wire[self._on_wire["<"]] = np.frombuffer(message.tobytes(), np.uint8)[self._in_struct]
        return wire.tobytes()

    def decode(self, wire: bytes) -> Message | None:
        """None if these bytes are not such a message."""
        order = _BYTE_ORDERS.get(wire[:2])
        if order is None or len(wire) != self._wire_size:
            return None
        packed = np.zeros(self.fields.itemsize, np.uint8)
        packed[self._in_struct] = np.frombuffer(wire, np.uint8)[self._on_wire[order]]
        return packed.view(self.fields).reshape(())


def _scalars(kind: np.dtype[Any], offset: int) -> Iterator[tuple[int, int]]:
    """The offset and size of each number in it, in order."""
    if kind.fields:
        for field, start, *_ in kind.fields.values():
            yield from _scalars(field, offset + start)
    elif kind.shape:
        for index in range(kind.shape[0]):
            yield from _scalars(kind.base, offset + index * kind.base.itemsize)
    else:
        yield offset, kind.itemsize


LOW_COMMAND = MessageType(
    "rt/lowcmd",
    "LowCmd_",
    _struct(
        *_HEADER,
        ("motor_cmd", _MOTOR_COMMAND, 20),
        ("bms_cmd", _struct(("off", "u1"), ("reserve", "u1", 3))),
        ("wireless_remote", "u1", 40),
        ("led", "u1", 12),
        ("fan", "u1", 2),
        ("gpio", "u1"),
        ("reserve", "<u4"),
        ("crc", "<u4"),
    ),
)
LOW_STATE = MessageType(
    "rt/lowstate",
    "LowState_",
    _struct(
        *_HEADER,
        ("imu_state", _IMU_STATE),
        ("motor_state", _MOTOR_STATE, 20),
        ("bms_state", _BATTERY_STATE),
        ("foot_force", "<i2", 4),
        ("foot_force_est", "<i2", 4),
        ("tick", "<u4"),
        ("wireless_remote", "u1", 40),
        ("bit_flag", "u1"),
        ("adc_reel", "<f4"),
        ("temperature_ntc1", "u1"),
        ("temperature_ntc2", "u1"),
        ("power_v", "<f4"),
        ("power_a", "<f4"),
        ("fan_frequency", "<u2", 4),
        ("reserve", "<u4"),
        ("crc", "<u4"),
    ),
)
