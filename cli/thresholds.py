"""Thresholds that make a command a check in a user's own CI. A miss exits with 1."""

import sys
from collections.abc import Iterable
from typing import Annotated

from gapmeter.cli.options import option
from gapmeter.cli.terminal import complain
from gapmeter.core.errors import InputError

PANEL = "As a check"


def _checked_rate(rate: float | None) -> float | None:
    if rate is not None and not 0 <= rate <= 1:
        raise InputError("--min-success", f"{rate} is no rate", "Give 0 to 1, such as 0.9")
    return rate


_HELP = "Exit with 1 if simulated success is below this."
MinSuccess = Annotated[
    float | None, option("--min-success", "RATE", _HELP, PANEL, callback=_checked_rate)
]


def success_misses(rates: Iterable[tuple[str, float]], min_success: float | None) -> list[str]:
    return [
        f"{name}: a success rate of {rate:.4g} is under --min-success {min_success:g}"
        for name, rate in rates
        if min_success is not None and rate < min_success
    ]


def exit_if_missed(misses: list[str]) -> None:
    for miss in misses:
        complain(miss, "missed")
    if misses:
        sys.exit(1)
