"""Checks on the numbers that users pass.

`name` is the Python keyword, which a message spells as its caller would, or else a place in words.
"""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option


def check_count(name: str, value: int, low: int = 1, high: int | None = None) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if is_whole and value >= low and (high is None or value <= high):
        return int(value)
    wanted = f"of {low} or more" if high is None else f"from {low} to {high}"
    raise bad_value(name, value, f"Give a whole number {wanted}")


def check_positive(name: str, value: float | None, or_zero: bool = False) -> None:
    is_number = isinstance(value, numbers.Real) and math.isfinite(value)
    if not (value is None or (is_number and (value > 0 or (or_zero and value == 0)))):
        wanted = "zero or more" if or_zero else "above zero"
        raise bad_value(name, value, f"Give a finite number {wanted}")


def check_share(name: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 < value < 1):
        raise bad_value(name, value, "Give a share between 0 and 1, as 0.9")


def finite_numbers(name: str, given: ArrayLike) -> Floats:
    try:
        array = np.asarray(given, float)
    except (TypeError, ValueError):
        array = np.array(math.nan)
    if not np.isfinite(array).all():
        raise InputError(name, "are not all finite numbers", "Leave out or replace those that fail")
    return array


def bad_value(name: str, value: object, cure: str) -> InputError:
    return InputError(
        option(name) if name.isidentifier() else name, f"{value} cannot be used", cure
    )


def refuse_without(lacking: str, **keywords: object) -> None:
    """Refuse any of `keywords` that is given, as each needs the missing option `lacking`."""
    for name in (name for name, value in keywords.items() if value is not None):
        raise InputError(option(name), f"needs {lacking}", f"Add {lacking}, or drop it")
