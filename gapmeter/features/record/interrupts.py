"""Turns a signal that would kill or freeze the recorder, or a hung driver, into a safe stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gapmeter.recordings.drivers.driver import DriverFault

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP")
SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_POLL_SECONDS = 0.1


class Interrupts:
    """A second signal breaks into a driver that hangs, but never into the safe stop."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self.may_break_in = False

    def check(self) -> None:
        if self.received is not None:
            raise DriverFault(f"interrupted by {self.received.name}")

    def break_in(self, reason: str) -> None:
        """Raise from a signal handler, at most once and only while the robot is driven."""
        if self.may_break_in:
            self.may_break_in = False
            raise DriverFault(reason)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Defer signals during the block, and then raise them again for the earlier handler."""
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


@contextmanager
def hang_watch(deadline: Callable[[], float], break_in: Callable[[], None]) -> Iterator[None]:
    """Past `deadline()` on the monotonic clock, `break_in` runs inside the blocked call.

    The guard runs only between a driver's calls, so it cannot see one that never returns. Breaking
    in takes a signal, so nothing is watched on Windows or off the main thread.
    """
    main = threading.get_ident()
    if not (hasattr(signal, "SIGURG") and main == threading.main_thread().ident):
        yield
        return
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            if time.monotonic() > deadline():
                signal.pthread_kill(main, signal.SIGURG)

    def on_signal(*_: object) -> None:
        if time.monotonic() > deadline():
            break_in()

    # SIGURG is ignored by default, so one that comes late does no harm.
    earlier = signal.signal(signal.SIGURG, on_signal)
    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        signal.signal(signal.SIGURG, earlier or signal.SIG_DFL)
