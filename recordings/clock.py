"""Puts a log's rows in time order, and says what was odd about its stamps."""

from collections.abc import Callable

import numpy as np

from gapmeter.arrays import Floats, Ints
from gapmeter.errors import InputError
from gapmeter.names import count, listing

# In units of the usual step between rows.
HOLE_STEPS = 5
MAX_BACKWARD_STEPS = 10
JITTER_STEPS = 0.1


def order_rows(time: Floats, where: str, place: Callable[[int], str]) -> tuple[Ints, list[str]]:
    """The rows to keep, in rising time, and notes on those that were moved or dropped."""
    notes = []

    def note(rows: Ints, problem: str, treatment: str) -> None:
        if len(rows):
            places = ", ".join(map(place, rows[:3])) + (", ..." if len(rows) > 3 else "")
            notes.append(f"{problem} in {count(len(rows), 'row')} ({places}): {treatment}")

    rows = np.flatnonzero(np.isfinite(time))
    note(np.flatnonzero(~np.isfinite(time)), "no time stamp", "left out")
    steps = np.diff(time[rows])
    if not (steps > 0).any():
        raise InputError(
            where, "needs two or more rows with rising time stamps", "Check the time column"
        )
    period = float(np.median(steps[steps > 0]))

    setback = np.maximum.accumulate(time[rows]) - time[rows]
    jumps = np.flatnonzero(setback > MAX_BACKWARD_STEPS * period)
    if len(jumps):
        raise InputError(
            f"{where}, {place(rows[jumps[0]])}",
            f"time jumps back by {setback[jumps[0]]:.3g} s",
            "Correct the stamp, or split the log there if it holds two runs",
        )
    note(rows[1:][steps < 0], "time runs backwards", "rows are sorted by time")
    rows = rows[np.argsort(time[rows], kind="stable")]

    repeated = np.diff(time[rows]) == 0
    note(rows[1:][repeated], "the time stamp repeats", "the last row of each stamp is kept")
    rows = rows[np.append(~repeated, True)]
    return rows, notes + _spacing_notes(time, rows, period, place)


def _spacing_notes(
    time: Floats, rows: Ints, period: float, place: Callable[[int], str]
) -> list[str]:
    notes = []
    steps = np.diff(time[rows])
    is_hole = steps > HOLE_STEPS * period
    if is_hole.any():
        holes = (f"{steps[i]:.3g} s before {place(rows[i + 1])}" for i in np.flatnonzero(is_hole))
        notes.append(
            f"{count(int(is_hole.sum()), 'hole')} in time ({listing(holes, 3)}): "
            "the last command is held through, and nothing is scored inside"
        )
    jitter = np.where(is_hole, 0, np.abs(steps - period))
    if np.quantile(jitter, 0.75) > JITTER_STEPS * period:
        notes.append(
            f"the step of {1e3 * period:.3g} ms jitters by up to {1e3 * jitter.max():.2g} ms "
            f"({place(rows[jitter.argmax() + 1])}): the real stamps are used"
        )
    return notes
