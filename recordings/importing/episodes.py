"""Cuts a table that holds several episodes into one for each."""

import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from gapmeter.core.arrays import Ints
from gapmeter.core.errors import InputError
from gapmeter.core.names import count, listing
from gapmeter.recordings.importing.columns import is_ignored
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.limits import MAX_EPISODES
from gapmeter.recordings.readers.table import (
    EPISODE,
    FIRST_ROW,
    LAST_ROW,
    Labels,
    Table,
    of_numbers,
)

_STAMP = re.compile(r"(?:.*[./_ ])?(?:t|time\w*|stamp\w*|secs?|seconds)", re.IGNORECASE)


def by_episode(tables: list[Table], mapping: LogMapping) -> dict[str, list[Table]]:
    """The tables of each run, under its episode's name; that is empty if there is only one."""
    if any(table.clock or table.episode for table in tables):  # Its format says what a run is.
        runs: dict[str, list[Table]] = {}
        for table in tables:
            runs.setdefault(table.episode, []).append(table)
        return runs
    cuts = [_episode_rows(table, mapping) for table in tables]
    names = list(dict.fromkeys(name for cut in cuts for name in cut))
    if len(names) < 2:
        return {"": _check_episode_column(tables, mapping)}
    short = [name for name in names if all(len(cut.get(name, ())) < 2 for cut in cuts)]
    notes = [f"episodes of one row are left out: {listing(short)}"] if short else []
    runs = {name: [] for name in names}
    for name in short:
        del runs[name]
    for table, cut in zip(tables, cuts, strict=True):
        columns = episode_columns(table, mapping)
        if not cut:
            for parts in runs.values():
                parts.append(replace(table, uncut=frozenset(table.columns)))
            continue
        own = [f"each episode is a run, by {listing(columns)}; `ignore` in robot.toml joins them"]
        length = len(table.labels_of(columns[0]).codes)
        if loose := length - sum(map(len, cut.values())):
            own.append(f"in no episode, so left out: {count(loose, 'row')}")
        rest = table.only(table.columns.keys() - set(columns))
        rest = replace(rest, notes=(*table.notes, *own, *notes))
        for name in cut.keys() & runs.keys():
            runs[name].append(replace(rest.take(cut[name], length), episode=name))
    return runs or {"": tables}


def episode_columns(table: Table, mapping: LogMapping) -> list[str]:
    """The one that the mapping names; else those named like a number; else those like a flag."""
    if column := mapping.episode and table.find(mapping.episode):
        return [column]
    usable = [
        name
        for name, values in table.columns.items()
        if name in table.labels
        or (name not in table.faults and 1 < values.size == max(values.shape, default=0))
        if not is_ignored(name, mapping)
    ]
    numbers = [name for name in usable if EPISODE.fullmatch(name) and _counts(table, name)]
    return numbers or [name for name in usable if _pulses(table, name)]


def stamp_columns(table: Table, mapping: LogMapping) -> list[str]:
    """The mapping's clocks, then any other named like one."""
    mapped = (table.find(name) for name in mapping.clocks)
    return list(dict.fromkeys([*filter(None, mapped), *filter(_STAMP.fullmatch, table.columns)]))


def repeats_stamps(table: Table, mapping: LogMapping) -> bool:
    """Whether the rows are of several things at once."""
    for name in stamp_columns(table, mapping)[:1]:
        time = table.columns[name]
        return bool(time.size > 1 and len(np.unique(time)) <= 0.6 * time.size)
    return False


def _counts(table: Table, column: str) -> bool:
    return all(isinstance(v, str) or v % 1 == 0 for v in table.labels_of(column).values)


def _pulses(table: Table, column: str) -> bool:
    """A flag that stays on is a state, not the edge of an episode."""
    if not (FIRST_ROW.fullmatch(column) or LAST_ROW.fullmatch(column)) or column in table.faults:
        return False
    flags = np.nan_to_num(table.read(column).ravel())
    is_on = flags == 1
    is_held = 2 * np.count_nonzero(is_on[1:] & is_on[:-1]) >= np.count_nonzero(is_on)
    return bool((is_on | (flags == 0)).all() and not is_held)


def _episode_rows(table: Table, mapping: LogMapping) -> dict[str, Ints]:
    columns = episode_columns(table, mapping)
    if not columns:
        return {}
    if all(_pulses(table, name) for name in columns):
        labels = [_between_pulses(table, columns)]
    else:
        labels = [_filled(table.labels_of(name)) for name in columns]
        labels = [own for own in labels if own.codes.shape == labels[0].codes.shape]
        labels = [own for own in labels if len(own.values) > 1] or labels[:1]
    codes = np.array([own.codes for own in labels])
    firsts = np.append(0, 1 + np.flatnonzero(np.diff(codes).any(axis=0)))
    if 2 * len(firsts) <= codes.shape[1]:
        _check_count(table, columns, len(firsts))
        parts = np.split(np.arange(codes.shape[1]), firsts[1:])
    elif mapping.episode or repeats_stamps(table, mapping):  # Robots side by side, row by row.
        joined = of_numbers(np.unique(codes, axis=1, return_inverse=True)[1].astype(float))
        _check_count(table, columns, len(joined.values))
        parts = list(joined.rows_by_code().values())
    else:  # It counts rows.
        return {}
    episodes, seen = {}, Counter[str]()
    for rows in (rows for rows in parts if codes[:, rows[0]].min() >= 0):
        name = "_".join(own.name(own.codes[rows[0]]) for own in labels).replace("/", "_")
        name = name if name.casefold().startswith("ep") else f"episode_{name}"
        seen[name] += 1
        episodes[name if seen[name] == 1 else f"{name} ({seen[name]})"] = rows
    return episodes


def _between_pulses(table: Table, columns: list[str]) -> Labels:
    starts = np.zeros(table.read(columns[0]).size, bool)
    for name in (name for name in columns if table.read(name).size == len(starts)):
        starts |= np.roll(table.read(name).ravel() == 1, bool(LAST_ROW.fullmatch(name)))
    starts[0] = False
    return of_numbers(np.cumsum(starts, dtype=float))


def _filled(labels: Labels) -> Labels:
    """A label holds over empty cells up to its own next row; or, if each is written once, on."""
    rows = np.flatnonzero(labels.codes >= 0)
    if len(rows) in (0, len(labels.codes)):
        return labels
    codes = np.append(labels.codes[rows], -1)
    before = np.searchsorted(rows, np.arange(len(labels.codes)), side="right") - 1
    holds = (labels.codes >= 0) | (codes[before] == codes[before + 1]) | np.diff(codes).all()
    return Labels(np.where(holds, codes[before], -1), labels.values)


def _check_count(table: Table, columns: list[str], episodes: int) -> None:
    if episodes > MAX_EPISODES:
        raise InputError(
            f"{table.path}, column {columns[0]!r}",
            f"gives over {MAX_EPISODES:,} episodes",
            "Split the file, or list that column in `ignore` under [log] in robot.toml",
        )


def _check_episode_column(tables: list[Table], mapping: LogMapping) -> list[Table]:
    """If it names a column of episodes that the log lacks."""
    if not (mapping.episode and tables) or any(table.find(mapping.episode) for table in tables):
        return tables
    first = tables[0]
    for close in get_close_matches(mapping.episode, [n for t in tables for n in t.columns], 1, 0.8):
        problem = f"has no column {mapping.episode!r} for the episode, but one called {close!r}"
        raise InputError(first.path, problem, "Correct `episode` under [log] in robot.toml")
    note = f"it has no column {mapping.episode!r}, so it is one episode"
    return [replace(first, notes=(*first.notes, note)), *tables[1:]]
