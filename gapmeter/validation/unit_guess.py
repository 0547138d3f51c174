"""Names for the factors by which logs are commonly off."""

import math

DEGREES = 180 / math.pi
_FACTORS = {
    "position": {"deg": (DEGREES, 0.3)},
    "velocity": {"deg/s": (DEGREES, 0.15), "rpm": (60 / math.tau, 0.03)},
}


def named_factor(factor: float, quantity: str) -> str | None:
    """The unit in which a value is that many times its size in SI, or the inverse of that."""
    for unit, (expected, tolerance) in _FACTORS[quantity].items():
        if abs(abs(math.log(abs(factor))) - math.log(expected)) < tolerance:
            return unit
    return None


def position_unit(factor: float, is_slider: bool) -> str | None:
    """The unit in which a position is about that many times its size in SI."""
    units = {"cm": 100, "mm": 1000} if is_slider else {"deg": DEGREES, "mrad": 1000}
    units |= {} if is_slider else {"rev": 1 / math.tau}
    return next((unit for unit, size in units.items() if abs(math.log(factor / size)) < 0.3), None)
