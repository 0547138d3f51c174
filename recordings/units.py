"""Units that a log may state, and their factors to SI."""

import math
import re

_NAME_WITH_UNIT = re.compile(r"(.+?)[(\[]([^\d(\[].{0,15})[)\]]")
_DEGREE = math.pi / 180
_TIME = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
_TIME |= {"msec": 1e-3, "usec": 1e-6, "nsec": 1e-9}
_POSITION = {
    **dict.fromkeys(("rad", "radians", "m"), 1),
    **dict.fromkeys(("deg", "degrees", "°"), _DEGREE),
    "mm": 1e-3,
    "cm": 1e-2,
    "mrad": 1e-3,
    "rev": math.tau,
}
_VELOCITY = {f"{unit}/s": factor for unit, factor in _POSITION.items()} | {"rpm": math.tau / 60}
_ACCELERATION = {"m/s2": 1, "m/s^2": 1, "m/s²": 1, "m/s/s": 1, "g": 9.80665}
_EFFORT = {"nm": 1, "n": 1, "mnm": 1e-3, "nmm": 1e-3}
_CURRENT = {"a", "amp", "amps", "ampere", "amperes", "ma"}
_FACTORS: dict[str, dict[str, float] | dict[str, int]] = {
    "time": _TIME,
    "position": _POSITION,
    "target": _POSITION,
    "velocity": _VELOCITY,
    "target_velocity": _VELOCITY,
    "effort": _EFFORT,
    "feedforward": _EFFORT,
    "kp": {"nm/rad": 1, "n/m": 1},
    "kd": {"nms/rad": 1, "nm/rad/s": 1, "ns/m": 1},
    **dict.fromkeys(("x", "y", "z", "roll", "pitch", "yaw"), _POSITION),
    **dict.fromkeys(("vx", "vy", "vz", "wx", "wy", "wz"), _VELOCITY),
    **dict.fromkeys(("ax", "ay", "az"), _ACCELERATION),
    "force": {"n": 1, "count": 1, "counts": 1},
}


def split_unit(name: str) -> tuple[str, str]:
    """`time [ms]` or `time (ms)` as `time` and `ms`. The unit is empty if there is none."""
    name = name.strip()
    match = _NAME_WITH_UNIT.fullmatch(name)
    return (match[1].strip(), match[2]) if match else (name, "")


def is_time_unit(unit: str) -> bool:
    return _normal(unit) in _TIME


def is_current(unit: str) -> bool:
    return _normal(unit) in _CURRENT


def factor_to_si(quantity: str, unit: str) -> float | None:
    """What to multiply by; None for an unknown unit. No unit means SI."""
    normal = _normal(unit)
    return 1.0 if normal in ("", "1", "bool") else _FACTORS.get(quantity, {}).get(normal)


def si_unit(unit: str) -> str:
    """Whether a position's or velocity's unit is an angle or a length; empty for any other."""
    normal = _normal(unit)
    if normal not in _POSITION and normal not in _VELOCITY:
        return ""
    base = "m" if normal.removesuffix("/s") in ("m", "mm", "cm") else "rad"
    return f"{base}/s" if normal in _VELOCITY else base


def _normal(unit: str) -> str:
    return re.sub(r"[\s*·.()\[\]-]", "", unit.casefold())
