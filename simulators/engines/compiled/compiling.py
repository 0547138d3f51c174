"""Compiles the kernel for a motor model, through numba's cache on disk where that is safe."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from gapmeter.simulators.actuators.motors import MOTORS
from gapmeter.simulators.engines.compiled.functions import inlined
from gapmeter.simulators.engines.compiled.kernel import make_step_kernel
from gapmeter.simulators.engines.compiled.sampling import make_error_kernel

_BUILT_IN = [motor.torque for motor in MOTORS.values()]


def _compiled(function: Callable[..., Any], cached: bool) -> Callable[..., Any]:
    """The function compiles at its first call, and releases the GIL while it runs."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=cached, **options)  # type: ignore[no-any-return]
    except RuntimeError:  # No folder can be written to.
        return numba.njit(function, **options)  # type: ignore[no-any-return]


@cache
def kernel_for(motor_torque: Callable[..., Any]) -> Callable[..., None]:
    """A user's function is never cached, as an edit to it could go unseen."""
    inlined(motor_torque)
    return _compiled(make_step_kernel(motor_torque, _sources()), motor_torque in _BUILT_IN)


@cache
def error_kernel() -> Callable[..., None]:
    return _compiled(make_error_kernel(_sources()), cached=True)


def _sources() -> str:
    """A hash of the sources. numba's cache checks only the kernel's file, and not the law's."""
    here = Path(__file__).parent
    simulators = here.parents[1]
    files = [*here.glob("*.py"), *simulators.glob("actuators/*.py"), simulators / "engine.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
