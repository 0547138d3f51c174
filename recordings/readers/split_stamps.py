"""Joins stamps that were exported as two columns, as ROS keeps them: seconds and nanoseconds."""

import re
from dataclasses import replace

import numpy as np

from gapmeter.recordings.readers.table import Table

_NANOSECONDS = re.compile(r"(.*?)n(?:ano)?(secs?)", re.IGNORECASE)


def with_joined_stamps(table: Table) -> Table:
    """The column of seconds then holds the whole stamp."""
    columns, notes = dict(table.columns), list(table.notes)
    for name, nanoseconds in table.columns.items():
        match = _NANOSECONDS.fullmatch(name)
        whole = table.find(match[1] + match[2]) if match else None
        if whole not in columns or whole is None or {name, whole} & table.faults.keys():
            continue
        seconds = columns[whole]
        is_split = not (np.any(seconds % 1 > 0) or np.any(nanoseconds >= 1e9))
        if is_split and seconds.shape == nanoseconds.shape:
            columns[whole] = seconds + columns.pop(name) / 1e9
            notes.append(f"{name} is added to {whole}, as the two halves of one stamp")
    return replace(table, columns=columns, notes=tuple(notes))
