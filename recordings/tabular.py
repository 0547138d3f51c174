"""A recording as one table in the plain layout, which reads back as the same run.

Columns of facts, beside the channels, keep all that its numbers no longer show.
"""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import replacing
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.readers.limits import refusing_damage
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import (
    CONDITION_PREFIX,
    SIMULATED_COLUMN,
    Channel,
    Condition,
    Recording,
)
from gapmeter.recordings.store import finding_from_json

if TYPE_CHECKING:
    import pandas

_CELLS_AT_ONCE = 1_000_000
OUTCOME, ABORTED = "run.outcome", "run.aborted"
MAPPED, DETAILS = "run.mapped", "run.details"
_NOT_MAPPED_AGAIN = (
    f"its column {MAPPED} says that it is in the model's terms, so no mapping applies"
)
_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def to_pandas(recording: Recording) -> pandas.DataFrame:
    import pandas

    time = _all_stamps(recording)
    columns = {name: _on(channel, time) for name, channel in recording.channels.items()}
    frame = pandas.DataFrame(columns, index=pandas.Index(time, name="time"))
    frame.attrs = {
        "name": recording.name,
        "conditions": dict(recording.conditions),
        "simulated": recording.simulated,
        "outcome": recording.outcome,
        "aborted": recording.aborted,
        "findings": list(map(str, recording.findings)),
    }
    return frame


def write_csv(recording: Recording, path: Path) -> None:
    first, others = as_columns(recording)
    tails = chain([first.values()], repeat(others.values()))
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, ("time", *recording.channels, *first)))
        for block in _blocks(recording):
            cells = block.astype(object)
            cells[np.isnan(block)] = None
            writer.writerows([*row, *next(tails)] for row in cells.tolist())


def _blocks(recording: Recording) -> Iterator[Floats]:
    time, channels = _all_stamps(recording), recording.channels.values()
    size = _CELLS_AT_ONCE // (1 + len(channels)) + 1
    for start in range(0, len(time), size):
        part = time[start : start + size]
        yield np.column_stack([part, *(_on(channel, part) for channel in channels)])


def _all_stamps(recording: Recording) -> Floats:
    clocks = {id(channel.time): channel.time for channel in recording.channels.values()}
    return np.unique(np.concatenate([np.empty(0), *clocks.values()]))


def _on(channel: Channel, time: Floats) -> Floats:
    """NaN where the channel has no sample. Nothing is interpolated."""
    if len(channel.time) == 1:
        return np.full(len(time), channel.values[0])
    rows = np.minimum(np.searchsorted(channel.time, time), len(channel.time) - 1)
    return np.where(channel.time[rows] == time, channel.values[rows], np.nan)


@dataclass
class Facts:
    """As in a Recording. `units` are by channel."""

    conditions: dict[str, Condition] = field(default_factory=dict)
    simulated: bool = False
    outcome: bool | None = None
    aborted: str = ""
    mapped: bool = False
    findings: tuple[Finding, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)

    def read(self, table: Table, column: str) -> None:
        name = column.casefold()
        if name == DETAILS:
            self._read_details(table, column)
        elif (value := _constant(table, column)) is None:
            return
        elif name.startswith(CONDITION_PREFIX):
            self.conditions[column[len(CONDITION_PREFIX) :]] = value
        elif name == ABORTED:
            self.aborted = value if isinstance(value, str) else "aborted" * bool(value)
        else:
            table.read(column)  # Refuses text.
            flag = {SIMULATED_COLUMN: "simulated", OUTCOME: "outcome", MAPPED: "mapped"}[name]
            setattr(self, flag, bool(value))

    def onto(self, run: Recording) -> Recording:
        channels = {
            name: replace(channel, unit=self.units[name])
            if name in self.units and not channel.unit and not run.mapped
            else channel
            for name, channel in run.channels.items()
        }
        return replace(
            run,
            channels=channels,
            conditions=self.conditions,
            simulated=self.simulated,
            outcome=self.outcome,
            aborted=self.aborted,
            notes=(*run.notes, *[_NOT_MAPPED_AGAIN] * self.mapped),
            mapped=self.mapped or run.mapped,
            findings=(*self.findings, *run.findings),
        )

    def _read_details(self, table: Table, column: str) -> None:
        values = table.labels_of(column).values
        if set(values) <= {0}:
            return
        where = f"{table.path}, column {column!r}"
        cure = "Import the original log again, or correct its faults and remove this column"
        with refusing_damage(where, "is not as gapmeter wrote it", cure):
            details = json.loads(str(values[-1]))
            self.findings = tuple(map(finding_from_json, details["findings"]))
            self.units = {str(name): str(unit) for name, unit in details["units"].items()}


def is_one_text(table: Table, column: str) -> bool:
    """Text that changes from row to row is a remark, and no condition of the run."""
    if column not in table.labels:
        return False
    codes = table.labels[column].codes
    return (
        not column.casefold().startswith(CONDITION_PREFIX) or len(np.unique(codes[codes >= 0])) < 2
    )


def as_columns(run: Recording) -> tuple[dict[str, object], dict[str, object]]:
    """The cells of the first row, and those of every other. Only what applies has a column."""
    cells = {f"{CONDITION_PREFIX}{key}": value for key, value in run.conditions.items()}
    cells |= {SIMULATED_COLUMN: True} if run.simulated else {}
    cells |= {} if run.outcome is None else {OUTCOME: int(run.outcome)}
    cells |= {ABORTED: run.aborted} if run.aborted else {}
    cells |= {MAPPED: 1} if run.mapped else {}
    every: dict[str, object] = {
        name: as_text(" ".join(value.split())) if isinstance(value, str) else value
        for name, value in cells.items()
    }
    units = {name: channel.unit for name, channel in run.channels.items() if channel.unit}
    if not (units or run.findings):
        return every, every
    details = {"findings": list(map(asdict, run.findings)), "units": units}
    # The count shows that there were findings, should the first row be cut off.
    return every | {DETAILS: json.dumps(details)}, every | {DETAILS: len(run.findings)}


def as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(_FORMULA_MARKS) else text


def _constant(table: Table, column: str) -> Condition | None:
    """None if the column is empty."""
    labels = table.labels_of(column)
    distinct = [labels.values[code] for code in np.unique(labels.codes) if code >= 0]
    if column.casefold() == SIMULATED_COLUMN and not any(isinstance(v, str) for v in distinct):
        return any(distinct)
    if len(distinct) > 1:
        raise InputError(
            f"{table.path}, column {column!r}",
            f"holds {len(distinct)} values, where a run has one",
            "Split the run where it changes, or rename the column",
        )
    if not distinct:
        return None
    value = distinct[0]
    is_escaped = isinstance(value, str) and value == as_text(value[1:])
    return value[1:] if isinstance(value, str) and is_escaped else value
