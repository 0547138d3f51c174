"""Keeps the engines' C-level chatter off the terminal, where it would corrupt JSON output."""

import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_muting, _muted_threads, _mute = threading.Lock(), set[int](), ExitStack()


@contextmanager
def mujoco_warnings() -> Iterator[list[str]]:
    """Collect MuJoCo's warnings, which it would print and append to MUJOCO_LOG.TXT."""
    import mujoco

    messages: list[str] = []
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(messages.append)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield messages
            messages.extend(str(item.message).strip() for item in caught)
    finally:
        mujoco.set_mju_user_warning(previous)


@contextmanager
def mujoco_muted() -> Iterator[None]:
    """Drop MuJoCo's warnings. The handler is the process's, so the last thread out restores it."""
    import mujoco

    with _muting:
        if not _muted_threads:
            _mute.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(lambda _: None)
        _muted_threads.add(threading.get_ident())
    try:
        yield
    finally:
        with _muting:
            _muted_threads.discard(threading.get_ident())
            if not _muted_threads:
                _mute.close()


@contextmanager
def silenced() -> Iterator[None]:
    """Send whatever C code writes to standard output and error nowhere."""
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    nowhere = os.open(os.devnull, os.O_WRONLY)
    try:
        for descriptor in saved:
            os.dup2(nowhere, descriptor)
        yield
    finally:
        _flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)
        os.close(nowhere)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)
