"""Refuses a log whose unused columns look like channels that it then lacks.

Going on would replay another experiment than the one recorded, such as a free swing.
"""

import difflib
from collections.abc import Collection

import numpy as np

from gapmeter.errors import InputError
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import JOINT_QUANTITIES, split_channel

_ALIKE = 0.8


def refuse_misspellings(
    table: Table, mapping: LogMapping, unused: list[str], channels: Collection[str]
) -> None:
    filled = [c for c in unused if c in table.faults or np.isfinite(table.columns[c]).any()]
    for column in filled:
        _check_plain_name(table, mapping, column, channels)
    by_folded = {column.casefold(): column for column in filled}
    for quantity, source in mapping.columns.items():
        for index, joint in enumerate(mapping.joints):
            wanted = source.column_for(mapping.log_name(index), index)
            if f"{joint}.{quantity}" in channels or table.find(wanted):
                continue
            if close := difflib.get_close_matches(wanted.casefold(), by_folded, 1, _ALIKE):
                raise InputError(
                    table.path,
                    f"has no column {wanted!r} for {joint}.{quantity}, but an unused "
                    f"{by_folded[close[0]]!r}",
                    f"Correct or remove `{quantity}` under [log.columns] in robot.toml",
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
            f"Call it {joint}.effort if it was measured, or {joint}.feedforward if commanded",
        )
    close = difflib.get_close_matches(quantity.lower(), JOINT_QUANTITIES, 1, _ALIKE)
    if owner and close and f"{mapping.model_name(owner)}.{close[0]}" not in channels:
        raise InputError(
            where,
            f"is not a channel, and the log has no {owner}.{close[0]}",
            "Rename it if that is what it holds (a unit goes in brackets), or else remove it",
        )
