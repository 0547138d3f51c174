"""Breaks into a driver's call that never returns, as the guard runs only between calls."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOOK_SECONDS = 0.1


@contextmanager
def hang_watch(deadline: Callable[[], float], break_in: Callable[[], None]) -> Iterator[None]:
    """Past `deadline()` on the monotonic clock, `break_in` runs inside the blocked call.

    That takes a signal, so nothing is watched on Windows or off the main thread.
    """
    main = threading.get_ident()
    if not (hasattr(signal, "SIGURG") and main == threading.main_thread().ident):
        yield
        return
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_LOOK_SECONDS):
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
