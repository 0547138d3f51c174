"""A recording as one table in the plain layout, which reads back as the same run."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.files import replacing
from gapmeter.recordings.importing.facts import as_columns, as_text
from gapmeter.recordings.recording import Channel, Recording

if TYPE_CHECKING:
    import pandas

_CELLS_AT_ONCE = 1_000_000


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
