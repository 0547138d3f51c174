"""Refuses a log whose unused columns look like channels that it then lacks.

Going on would replay another experiment than the one recorded, such as a free swing.
"""

import difflib
from collections.abc import Collection

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.spelling import command
from gapmeter.recordings.importing.column_words import read_words, spelled_out, words_of
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import DRIVING, JOINT_QUANTITIES, split_channel

_ALIKE = 0.8


def refuse_misspellings(
    table: Table, mapping: LogMapping, unused: list[str], channels: Collection[str]
) -> None:
    if table.clock:  # A program named these columns, by its format's rules.
        return
    filled = [c for c in unused if c in table.faults or np.isfinite(table.columns[c]).any()]
    for column in filled:
        _check_plain_name(table, mapping, column, channels)
    by_folded = {column.casefold(): column for column in filled}
    for channel, source in mapping.channels.items():
        if channel in channels or not source.column:
            continue
        if close := difflib.get_close_matches(source.column.casefold(), by_folded, 1, _ALIKE):
            raise InputError(
                table.path,
                f"has no column {source.column!r} for {channel}, but an unused "
                f"{by_folded[close[0]]!r}",
                "Correct it under [log] in robot.toml, or list the unused one in `ignore` there",
            )


def _check_plain_name(
    table: Table, mapping: LogMapping, column: str, channels: Collection[str]
) -> None:
    owner, quantity = split_channel(column)
    where, joint = f"{table.path}, column {column!r}", owner or "<joint>"
    if quantity.lower() == "torque":
        raise InputError(
            where,
            "a torque could be measured or commanded",
            f"Call it {joint}.effort if it was measured, or {joint}.feedforward if commanded; "
            "or map it, or list it in `ignore`, under [log] in robot.toml",
        )
    close = difflib.get_close_matches(quantity.lower(), JOINT_QUANTITIES, 1, _ALIKE)
    name = mapping.model_name(owner)
    if f"{name}.position" in channels and np.nan_to_num(table.columns.get(column, 1)).any():
        close = close or _as_command(quantity, f"{name}.target" in channels)
    if owner and name and close and f"{name}.{close[0]}" not in channels:
        raise InputError(
            where,
            f"is not a channel, and the log has no {owner}.{close[0]}",
            "Rename it if that is what it holds (a unit goes in brackets), or map it in a "
            f"robot.toml, which {command('init')} drafts; if not, list it in `ignore` there",
        )


def _as_command(quantity: str, has_target: bool) -> list[str]:
    """Beside a target, a commanded torque may be only the servo's own output."""
    reading = read_words(spelled_out(words_of(quantity)))
    if reading is None or reading.rest or (reading.is_plain_torque and has_target):
        return []
    return [reading.quantity] * (reading.quantity in DRIVING)
