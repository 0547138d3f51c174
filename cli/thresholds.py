"""Thresholds that make a command a check in a user's own CI. A miss exits with 1."""

import math
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from gapmeter.cli import terminal
from gapmeter.cli.options import option
from gapmeter.core.errors import InputError, suggest

if TYPE_CHECKING:
    from gapmeter.metrics.results import Gap

_PANEL = "As a check"
_EACH = "on any part, each in its own unit. With PART=, on that part instead. Repeatable."
MaxDelta = Annotated[
    list[str] | None,
    option("--max-delta", "[PART=]Δ", f"Exit with 1 if Δ(T) is above this {_EACH}", _PANEL),
]
MaxRmse = Annotated[
    list[str] | None,
    option("--max-rmse", "[PART=]RMSE", f"Exit with 1 if the RMSE is above this {_EACH}", _PANEL),
]
MinSuccess = Annotated[
    float | None,
    option("--min-success", "RATE", "Exit with 1 if simulated success is below this.", _PANEL),
]


def check_min_success(min_success: float | None) -> None:
    if min_success is not None and not 0 <= min_success <= 1:
        raise InputError("--min-success", f"{min_success} is no rate", "Give 0 to 1, such as 0.9")


class Ceiling:
    """The most that one figure may be, by part. The empty name stands for all the other parts."""

    def __init__(self, figure: str, given: list[str] | None) -> None:
        self._figure, self._flag = figure, f"--max-{figure}"
        self._most: dict[str, float] = {}
        for text in given or ():
            part, _, value = text.rpartition("=")
            try:
                most = float(value)
            except ValueError:
                most = math.nan
            if not 0 <= most < math.inf:
                cure = "Give zero or more, such as 0.05 or base.position=0.2"
                raise InputError(self._flag, f"{text} cannot be used", cure)
            self._most[part.strip()] = most

    def misses(self, gap: "Gap") -> list[str]:
        from gapmeter.features.gap.report import part_name

        parts, title = gap.all_parts, {"delta": "Δ", "rmse": "the RMSE"}[self._figure]
        for name in self._most:
            if name and name not in parts:
                raise InputError(self._flag, f"no part {name!r} was scored", suggest(name, parts))
        if self._most and gap.diverged_at is not None:
            return [f"the replay diverged, which is over {self._flag}"]
        return [
            f"{title}{f' of {part_name(name)}' * bool(gap.parts)} is {found:.4g} {part.unit}, "
            f"over {self._flag} {most:g}"
            for name, part in parts.items()
            if (found := getattr(part, self._figure) or 0.0)
            > (most := self._most.get(name, self._most.get("", math.inf)))
        ]


def success_misses(rates: Iterable[tuple[str, float]], least: float | None) -> list[str]:
    return [
        f"{name}: a success rate of {rate:.4g} is under --min-success {least:g}"
        for name, rate in rates
        if least is not None and rate < least
    ]


def exit_if_missed(misses: list[str]) -> None:
    for miss in misses:
        terminal.complain(miss, "missed")
    if misses:
        sys.exit(1)
