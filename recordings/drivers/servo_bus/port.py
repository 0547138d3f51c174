"""The serial port under the servo makers' packet code."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import ModuleType

from gapmeter.recordings.drivers.driver import DriverFault

READ_SLICE = 0.001
WRITE_TIMEOUT = 0.2


class BusPort:
    """Stands in for the `PortHandler` of both SDKs, whence the names of its methods.

    Theirs spins for 34 to 50 ms of the wall clock on a missing reply, never gives up on a line
    that babbles, and stays "in use" after an exception, so that a stop would not be sent.

    Attributes:
        timeout: How many seconds after a packet its replies are waited for.
    """

    def __init__(self, pyserial: ModuleType, name: str, baud: int) -> None:
        self.name, self.timeout = name, 0.0
        self._deadline = 0.0
        self._bytes_in_time: int | None = None
        self._serial = pyserial.Serial(
            name, baud, timeout=READ_SLICE, write_timeout=WRITE_TIMEOUT, exclusive=True
        )
        # An FTDI adapter otherwise keeps each reply for 16 ms. Others have no such mode.
        with suppress(AttributeError, NotImplementedError, OSError, ValueError):
            self._serial.set_low_latency_mode(True)

    def close(self) -> None:
        with suppress(OSError):
            self._serial.close()

    @property
    def is_using(self) -> bool:
        return False

    @is_using.setter
    def is_using(self, _: bool) -> None:
        """One thread makes all the calls, so there is nothing to lock."""

    def clearPort(self) -> None:
        # `reset_input_buffer` would raise an error of termios's own on a port that has gone.
        with self._faults():
            self._serial.read(self._serial.in_waiting)

    def writePort(self, packet: Sequence[int]) -> int:
        with self._faults():
            written = int(self._serial.write(bytes(packet)))
        self._deadline, self._bytes_in_time = time.monotonic() + self.timeout, None
        return written

    def readPort(self, length: int) -> bytes:
        with self._faults():
            if time.monotonic() < self._deadline:
                return bytes(self._serial.read(length))
            # What came while this process was not running still counts, and nothing after it.
            if self._bytes_in_time is None:
                self._bytes_in_time = int(self._serial.in_waiting)
            length = max(0, min(length, self._bytes_in_time))
            self._bytes_in_time -= length
            return bytes(self._serial.read(length))

    def setPacketTimeout(self, _: int) -> None:
        """The wait is `timeout`, whatever the packet's length."""

    def isPacketTimeout(self) -> bool:
        return self._bytes_in_time == 0

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DriverFault(f"the port {self.name} has failed or gone: {error}") from None
