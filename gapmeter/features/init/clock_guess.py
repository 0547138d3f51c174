"""Finds the column of stamps that goes with a column of values, and its unit."""

from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.recordings.importing.column_words import names_time, words_of
from gapmeter.recordings.readers.table import Table, without_index
from gapmeter.recordings.units import is_time_unit

# Each unit, up to the largest step between rows that it makes plausible, and its Unix time's size.
_UNITS = (("s", 0.9, 1e9), ("ms", 200, 1e12), ("us", 2e5, 1e15), ("ns", np.inf, 1e18))


@dataclass(frozen=True)
class ClockGuess:
    """`unit` is empty if it is seconds or the file states it."""

    column: str
    unit: str
    why: str


def guess_clock(table: Table, column: str) -> ClockGuess | None:
    """Of the clocks stamped wherever the column has a value, the nearest on its left."""
    names = list(table.columns)
    array = column if column in table.columns else without_index(column)
    values = table.read(array)
    rows = max(values.shape, default=0)
    present = np.isfinite(values) if values.ndim == 1 else np.ones(rows, bool)
    clocks = [name for name in names if _could_stamp(table, name, rows, present)]
    named = [name for name in clocks if names_time(name)]
    unnamed = [name for name in clocks if name == names[0] != array and _is_fractional(table, name)]
    if not (named or unnamed):
        for name in filter(names_time, table.faults):
            raise table.faults[name]
        return None

    def distance(name: str) -> tuple[int, bool, int]:
        spare = int(np.isfinite(table.read(name)).sum() - present.sum())
        return (
            spare,
            name.casefold() != "time",
            (names.index(array) - names.index(name)) % len(names),
        )

    chosen = min(named or unnamed, key=distance)
    unit, why = _unit(table, chosen)
    if not named:
        why = f"the first column rises, so it is taken as the time{', ' + why if why else ''}"
    return ClockGuess(chosen, unit, why)


def _could_stamp(table: Table, name: str, rows: int, present: Flags) -> bool:
    if name in table.faults or table.columns[name].size != rows or rows < 2:
        return False
    time = table.columns[name].ravel()[present]
    time = time[np.isfinite(time)]
    steps = np.diff(time)
    is_stamped = len(time) > max(0.9 * present.sum(), 1)
    return bool(is_stamped and (steps >= 0).mean() > 0.9 and (steps > 0).any())


def _is_fractional(table: Table, name: str) -> bool:
    """An index column also rises, by ones."""
    return bool(np.nanmedian(np.diff(table.read(name).ravel())) != 1)


def _unit(table: Table, name: str) -> tuple[str, str]:
    if table.unit_of(name):
        return "", ""
    if unit := next(filter(is_time_unit, words_of(name)), None):
        return ("" if unit in ("s", "sec", "seconds") else unit), f"in {unit}, as its name says"
    time = table.read(name).ravel()
    time = time[np.isfinite(time)]
    steps = np.diff(time)
    step = float(np.median(steps[steps > 0]))
    as_date = [unit for unit, _, size in _UNITS if 1 < time[0] / size < 4]
    unit = as_date[0] if as_date else next(unit for unit, most, _ in _UNITS if step < most)
    if unit == "s":
        return "", "" if name.casefold() == "time" else f"in seconds, as its step is {step:.3g}"
    return unit, f"in {unit}, as its step is {step:.4g}"
