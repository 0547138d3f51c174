"""Turns the signals that would kill or freeze the recorder into a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gapmeter.recordings.drivers.driver import DriverFault

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP")
SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class Interrupts:
    """A second signal breaks into a driver that hangs, but never into the safe stop."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self.may_break_in = False

    def check(self) -> None:
        if self.received is not None:
            raise DriverFault(f"interrupted by {self.received.name}")

    def break_in(self, reason: str) -> None:
        """For a signal's handler. It raises once at most, and only while the robot is driven."""
        if self.may_break_in:
            self.may_break_in = False
            raise DriverFault(reason)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """On leaving, the signal is raised again, for whoever would have had it."""
        is_main = threading.current_thread() is threading.main_thread()
        earlier = {number: signal.signal(number, self._note) for number in SIGNALS * is_main}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler or signal.SIG_DFL)
        if self.received is not None:
            signal.raise_signal(self.received)

    def _note(self, number: int, _: object) -> None:
        is_again, self.received = self.received is not None, self.received or signal.Signals(number)
        if is_again:
            self.break_in(f"interrupted by {self.received.name}")
