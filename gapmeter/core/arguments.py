"""Checks on the numbers and options that users pass."""

import math
import numbers

from gapmeter.core.errors import InputError


def check_count(option: str, value: int, fewest: int = 1, most: int | None = None) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if is_whole and value >= fewest and (most is None or value <= most):
        return int(value)
    wanted = f"of {fewest} or more" if most is None else f"from {fewest} to {most}"
    raise InputError(option, f"{value} cannot be used", f"Give a whole number {wanted}")


def check_positive(option: str, value: float | None, or_zero: bool = False) -> None:
    is_number = isinstance(value, numbers.Real) and math.isfinite(value)
    if value is None or (is_number and (value > 0 or (or_zero and value == 0))):
        return
    wanted = "zero or more" if or_zero else "above zero"
    raise InputError(option, f"{value} cannot be used", f"Give a finite number {wanted}")


def check_share(option: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 < value < 1):
        raise InputError(option, f"{value} cannot be used", "Give a share between 0 and 1, as 0.9")


def refuse_without(lacking: str, **keywords: object) -> None:
    """For keywords that mean nothing without `lacking`. None stands for one that was not given."""
    for name in (name for name, value in keywords.items() if value is not None):
        raise InputError(as_flag(name), f"needs {lacking}", f"Add {lacking}, or drop it")


def as_flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"
