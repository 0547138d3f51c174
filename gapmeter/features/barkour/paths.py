"""Reads the base's path from a plain table, a log or a recording."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.core.names import count, listing
from gapmeter.core.spelling import option
from gapmeter.recordings.importing.clock import order_rows
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.csv.layout import NoHeaderError
from gapmeter.recordings.readers.csv.reader import SUFFIXES, read_csv
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.recording import SIMULATED_COLUMN, Recording
from gapmeter.recordings.sources import read_runs
from gapmeter.recordings.steps import usual_step
from gapmeter.recordings.units import factor_to_si, si_unit
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.barkour import ON_TABLE, STAY_SECONDS, BarkourScore, BasePath
from gapmeter.tasks.barkour_contact import TOUCHED, base_path
from gapmeter.tasks.barkour_course import START, START_TABLE

_HEADER = "Give it a header with the columns time, x and y, and optionally touched"
_MAX_VALUE, _FEW_ROWS = 1e30, 20


def read_path(run: PathLike | Recording, mapping: LogMapping, robot: Robot | None) -> BasePath:
    """With a robot, a log goes through its mapping, and its shapes can show a touched board."""
    table = None
    if not isinstance(run, Recording) and Path(run).suffix.lower() in SUFFIXES:
        is_mapped = mapping != LogMapping()
        table = None if is_mapped else _read_table(Path(run))
        if table and (robot is None or table.find("base.x") is None):
            return _from_table(table)
    recordings = read_runs(run, mapping)
    if len(recordings) > 1:
        raise InputError(run, f"holds {len(recordings)} runs", "Score one at a time")
    path = _from_recording(recordings[0], robot)
    stated = _touched(table) if table else None
    return path if stated is None else replace(path, touched=stated)


def check_frame(result: BarkourScore) -> None:
    """A path in other units or axes would get a low score that means nothing."""
    path, (start_x, start_y) = result.path, START_TABLE.centre
    x, y, where = path.x, path.y, f"run {path.name}"
    is_off_table = max(abs(x[0] - start_x), abs(y[0] - start_y)) >= ON_TABLE
    if is_off_table and not result.obstacles[START].done:
        raise InputError(
            where,
            f"the path starts at ({x[0]:.3g}, {y[0]:.3g}), off the start table, and never passes "
            "its gate, so it is not in the course's frame or not in metres",
            f"Put that table around ({start_x:g}, {start_y:g}), with x from 0 to 5 m and y from 0 "
            "to -5 m, or state the unit in the header, as in `x [mm]`",
        )
    if len(x) > _FEW_ROWS and (period := usual_step(path.time)) >= STAY_SECONDS:
        problem = f"its rows are {period:.4g} apart, so its time is not in seconds"
        raise InputError(where, problem, "State the unit in the header, as in `time [ms]`")


def _read_table(file: Path) -> Table:
    try:
        return read_csv(file, Request(everything=True))[0]
    except NoHeaderError as error:
        raise InputError(error.where, error.problem, _HEADER) from None


def _from_table(table: Table) -> BasePath:
    time, x, y = (_column(table, name) for name in ("time", "x", "y"))
    has_place, notes = np.isfinite(x) & np.isfinite(y), list(table.notes)
    is_whole = has_place & np.isfinite(time)
    rows = np.flatnonzero(is_whole)
    if not len(rows):
        raise InputError(table.path, "no row has a time, an x and a y", "Fill in those columns")
    if len(rows) < len(time):
        lacking, first = count(len(time) - len(rows), "row"), table.place(int(is_whole.argmin()))
        notes.append(f"left out for lack of a time, an x or a y: {lacking}, from {first}")
    stamps = time[rows]
    if (np.diff(stamps) < 0).any():
        order = order_rows(time, rows, table.path, table.place)
        for finding in (finding for finding in order.findings if finding.stops):
            raise InputError(table.path, finding.message, finding.cure)
        rows, stamps = order.rows, order.time
        notes += [finding.message for finding in order.findings]
    touched = _touched(table)
    alike = [name for name in table.columns if "touch" in name.casefold()]
    if alike and table.find(TOUCHED) is None:
        notes.append(f"only a column called `touched` is read, not {listing(alike)}")
    marker = table.find(SIMULATED_COLUMN)
    simulated = marker is not None and bool(np.nan_to_num(table.read(marker)).any())
    return BasePath(table.path.stem, stamps, x[rows], y[rows], touched, None, simulated, (*notes,))


def _column(table: Table, quantity: str) -> Floats:
    name = table.find(quantity) or table.find(f"base.{quantity}")
    if name is None:
        problem = f"has no single column {quantity!r} (found {listing(table.columns, 8)})"
        raise InputError(table.path, problem, _HEADER)
    where, values, unit = f"{table.path}, column {name!r}", table.read(name), table.unit_of(name)
    factor = factor_to_si(quantity, unit)
    if factor is None or si_unit(unit) == "rad":
        cure = "Use s, ms, us or ns" if quantity == "time" else "Use m, cm or mm"
        raise InputError(where, f"the unit {unit!r} is not known", cure)
    if values.ndim != 1:
        raise InputError(where, "holds lists", "Give one number a row")
    for row in np.flatnonzero(abs(values) > _MAX_VALUE)[:1].tolist():
        problem = f"{values[row]:g} in {table.place(row)} is no measurement"
        raise InputError(where, problem, "Empty the cell, or remove the row")
    return values * factor


def _touched(table: Table) -> bool | None:
    name, cure = table.find(TOUCHED), "Write 0 or 1, or true or false"
    if name is None:
        return None
    if name in table.texts:
        raise InputError(table.faults[name].where, "is not 0 or 1", cure)
    flags = table.read(name).reshape(len(table.read(name)), -1).max(axis=1)
    for row in np.flatnonzero(~np.isin(flags, (0, 1)) & ~np.isnan(flags))[:1].tolist():
        where = f"{table.path}, {table.place(row)}, column {name!r}"
        raise InputError(where, f"{flags[row]:g} is not 0 or 1", cure)
    # One cell speaks for the run. Several speak for their rows, and an empty one may hide a touch.
    is_told = np.count_nonzero(flags == 0) in (1, len(flags))
    return True if (flags == 1).any() else False if is_told else None


def _from_recording(run: Recording, robot: Robot | None) -> BasePath:
    channels, where = run.channels, run.file or f"run {run.name}"
    for name in (name for name in ("base.x", "base.y") if name not in channels):
        cure = f"Record the base's position, or map it under [log.base] in {option('robot')}"
        raise InputError(where, f"has no channel {name}", cure)
    for finding in (finding for finding in run.findings if finding.stops):
        raise InputError(where, finding.message, finding.cure)
    path = base_path(run.name, robot.with_base("free").mechanism if robot else None, channels)
    notes = tuple(finding.message for finding in run.findings)
    return replace(path, simulated=run.simulated, notes=notes)
