"""Reads every column of a few runs, before there is a mapping to say which matter."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.recordings import store
from gapmeter.recordings.formats import read_tables
from gapmeter.recordings.importing.column_words import (
    COMMANDED,
    MEASURED,
    read_words,
    spelled_out,
    words_of,
)
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.sources import find_logs, is_episode, tables_by_run

_MAX_FILES = 5


@dataclass(frozen=True)
class Sample:
    """A few logs, read whole.

    Attributes:
        paths: The logs that were read.
        first: The tables of the first run, and `tables` those of all.
        sides: For a pair of files, whether each is "commanded" or "measured", and its pattern.
        is_partial: Whether some of the logs were not read.
    """

    paths: list[Path]
    first: list[Table]
    tables: list[Table]
    sides: dict[Path, tuple[str, str]]
    is_partial: bool

    def side(self, table: Table) -> str:
        return self.sides.get(table.path, ("", ""))[0]


def read_sample(runs: list[Path]) -> Sample:
    wholes = (run.parent if is_episode(run) else run for run in runs)
    files = [file for whole in wholes for file in find_logs(whole, LogMapping()).logs]
    sides = _pair(files)
    paths = list(sides) or files[:_MAX_FILES]
    by_path = [_arranged(_read(path)) for path in paths]
    tables = [table for part in by_path for table in part]
    if not by_path[0]:
        raise InputError(paths[0], "holds no numbers", "Check that it is the right file")
    first = tables if sides else [t for t in by_path[0] if t.episode == by_path[0][0].episode]
    return Sample(paths, first, tables, sides, len(paths) < len(files))


def refuse_split_quantities(sample: Sample) -> None:
    """Where the columns name only joints, files such as pos.csv and torque.csv are one run."""
    readings = {path: read_words(spelled_out(words_of(path.stem))) for path in sample.paths}
    names = {own.quantity: path.name for path, own in readings.items() if own}
    if "position" in names and len(names) > 1:
        position = names.pop("position")
        other, name = next(iter(names.items()))
        raise InputError(
            sample.paths[0].parent,
            f"{position} and {name} seem to be parts of one run, and only their names say what "
            "they hold, so no mapping is drafted",
            "Write [log] in robot.toml yourself: `joints` in the columns' order, a `rate` if no "
            f'column is the time, and under [log.columns] `position = {{ column = "{{joint}}", '
            f'file = "{position}" }}` and the like for '
            f"`{'effort' if other in ('torque', 'current') else other}`. If they are the motors' "
            'values and not the joints\', add a [[transmission]] with `ratios` and `log = "motor"`',
        )


def _arranged(tables: list[Table]) -> list[Table]:
    """As they will be read. Joints that rows name are put side by side, to be seen together."""
    if any(table.clock for table in tables):
        return tables
    runs = tables_by_run(tables, LogMapping()).values()
    return [_side_by_side(parts) for parts in runs if parts]


def _side_by_side(parts: list[Table]) -> Table:
    if len(parts) == 1:
        return parts[0]
    rows = max(len(values) for values in parts[0].columns.values())
    columns = dict[str, Floats]()
    for name, values in (item for part in parts for item in part.columns.items()):
        if name not in columns:
            columns[name] = np.resize(values, (rows, *values.shape[1:])) if values.ndim else values
    units = {name: unit for part in parts for name, unit in part.units.items()}
    faults = {name: fault for part in parts for name, fault in part.faults.items()}
    return replace(parts[0], columns=columns, units=units, faults=faults)


def _read(path: Path) -> list[Table]:
    if not store.is_recording(path):
        return read_tables(path, Request(clocks=(), everything=True))
    raise InputError(
        path,
        "is already a recording, to which no mapping applies",
        "Use it with the model file as it is, or name the log that it came from",
    )


def _pair(files: list[Path]) -> dict[Path, tuple[str, str]]:
    """Two files whose names differ only in saying commanded and measured."""
    commanded = [file for file in files if COMMANDED.intersection(words_of(file.stem))]
    measured = [file for file in files if MEASURED.intersection(words_of(file.stem))]
    for plan in commanded[:1]:
        for log in measured:
            rests = (set(words_of(file.name)) - COMMANDED - MEASURED for file in (plan, log))
            if plan != log and plan.parent == log.parent and next(rests) == next(rests):
                patterns = _patterns(log.name, plan.name)
                return {log: ("measured", patterns[0]), plan: ("commanded", patterns[1])}
    return {}


def _common_start(first: str, second: str) -> str:
    differences = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return first[: next(differences, min(len(first), len(second)))]


def _patterns(first: str, second: str) -> tuple[str, str]:
    """With a star for the run's name, which comes before or after the part that differs."""
    head = _common_start(first, second)
    head = head[: max(head.rfind(mark) for mark in "_- .") + 1]
    if head:
        return f"*{first[len(head) - 1 :]}", f"*{second[len(head) - 1 :]}"
    tail = _common_start(first[::-1], second[::-1])[::-1]
    tail = tail[min((tail.find(mark) for mark in "_- ." if mark in tail), default=0) :]
    suffix = Path(first).suffix
    return f"{first.removesuffix(tail)}*{suffix}", f"{second.removesuffix(tail)}*{suffix}"
