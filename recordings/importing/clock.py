"""Finds a column's time stamps, puts its rows in their order, and says what was odd."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.names import count, listing
from gapmeter.core.spelling import command
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.importing.columns import Pick, to_si
from gapmeter.recordings.mapping import DEFAULT_CLOCK, LogMapping, Source
from gapmeter.recordings.readers.table import Table

# In usual steps between rows. Further back than this is a jump, not rows out of order.
MAX_BACKWARD_STEPS = 10
# With this share of rows lost to repeats, the stamps are too coarse to replay on.
_COARSE_SHARE = 0.3
_CHECK_LOGGER = "Stamp each row once, from one monotonic clock"
TRUE_RATE = "put the true rows a second under [log] in robot.toml, as `rate = ...`"


@dataclass(frozen=True, eq=False)
class Order:
    """The rows to keep, and their rising stamps. The findings name no channels yet."""

    rows: Ints
    time: Floats
    findings: list[Finding]


def find_clock(table: Table, own: Source | None, mapping: LogMapping) -> Pick:
    source = own or mapping.time
    name = source.column or mapping.time.column
    column = table.find(name or table.clock or DEFAULT_CLOCK)
    if column is None and table.clock:  # A bag's clocks are named after their topics.
        within = [item for item in table.columns if item.endswith(f"/{name}")]
        column = within[0] if within else None if own else table.clock
    if column is None:
        raise InputError(
            table.path,
            f"has no column {name or DEFAULT_CLOCK!r} (found {listing(table.columns, 8)})",
            f"Give `time` or `rate` under [log] in robot.toml; {command('init')} drafts one",
        )
    return Pick(table, column, source)


def read_stamps(clock: Pick) -> Floats:
    time = clock.table.read(clock.column)
    if time.size != max(time.shape, default=0):
        problem = f"{clock.column!r} has shape {time.shape}"
        raise InputError(clock.table.path, problem, "Give one stamp a row")
    return to_si(clock, time.ravel(), "time")[0]


def order_rows(stamps: Floats, rows: Ints, where: object, place: Callable[[int], str]) -> Order:
    """`rows` are those that hold a value."""
    findings = []

    def report(odd: Ints, problem: str, treatment: str, cure: str, stops: bool = False) -> None:
        if len(odd):
            places = ", ".join(map(place, odd[:3])) + (", ..." if len(odd) > 3 else "")
            message = f"{problem} in {count(len(odd), 'row')} ({places}): {treatment}"
            findings.append(Finding("clock", (), message, cure, stops))

    stamped = np.isfinite(stamps[rows])
    report(rows[~stamped], "no time stamp", "left out", _CHECK_LOGGER)
    rows = rows[stamped]
    time = stamps[rows]
    steps = np.diff(time)
    if (steps > 0).all():
        return Order(rows, time, findings)
    if not (steps > 0).any():
        raise InputError(
            where, "needs two or more rows with rising time stamps", "Check the time column"
        )
    period = float(np.median(steps[steps > 0]))

    stray = _outliers(time, MAX_BACKWARD_STEPS * period)
    report(rows[stray], "a stray time stamp", "left out", _CHECK_LOGGER)
    rows, time = rows[~stray], time[~stray]

    steps = np.diff(time)
    jumps = steps < -MAX_BACKWARD_STEPS * period
    report(
        rows[1:][jumps],
        f"time jumps back by up to {-steps.min():.3g} s",
        "the rows that follow are joined on",
        "Correct the stamps, or split the log there if it holds several runs",
        stops=True,
    )
    time[1:] += np.cumsum(np.where(jumps, period - steps, 0))
    backwards = rows[1:][(steps < 0) & ~jumps]
    report(backwards, "time runs backwards", "rows are sorted by time", _CHECK_LOGGER)
    order = np.argsort(time, kind="stable")
    rows, time = rows[order], time[order]

    repeated = np.diff(time) == 0
    is_coarse = bool(repeated.mean() > _COARSE_SHARE)
    cure = f"Log the stamps with more digits, or {TRUE_RATE}" if is_coarse else _CHECK_LOGGER
    treatment = "the last row of each stamp is kept"
    report(rows[1:][repeated], "the time stamp repeats", treatment, cure, is_coarse)
    last = np.append(~repeated, True)
    return Order(rows[last], time[last], findings)


def _outliers(time: Floats, reach: float) -> Flags:
    """Single stamps far from two neighbours that agree with each other."""
    before, middle, after = time[:-2], time[1:-1], time[2:]
    agree = (before <= after) & (after - before <= reach)
    return np.concatenate([[False], agree & (np.abs(middle - before) > 2 * reach), [False]])
