"""Applies a mapping to a reader's table, giving a Recording."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gapmeter.arrays import Floats, Ints
from gapmeter.errors import InputError
from gapmeter.names import count, listing
from gapmeter.recordings.clock import order_rows
from gapmeter.recordings.mapping import LogMapping, Source
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import (
    BASE_QUANTITIES,
    JOINT_QUANTITIES,
    Channel,
    Recording,
    split_channel,
)
from gapmeter.recordings.units import factor_to_si

_GAINS = ("kp", "kd")


class _Series(NamedTuple):
    """A channel's values in SI: one a row, or one for the whole run."""

    channel: str
    column: str
    values: Floats


def import_table(table: Table, mapping: LogMapping) -> Recording:
    time_column, time = _read_time(table, mapping.time)
    rows, clock_notes = order_rows(time, str(table.path), table.place)
    series = list(_mapped_series(table, mapping, len(time)))
    series += _plain_series(table, len(time), taken=series)
    used = {time_column, *(item.column for item in series)}
    unused = [name for name in table.columns if name not in used]
    _refuse_bare_torque(table, unused)

    channels, gap_notes = _channels(table, series, time, rows)
    if not channels:
        raise InputError(
            table.path,
            f"no column holds a known channel (found {listing(unused, 8) or 'only the time'})",
            "Call columns <joint>.position and <joint>.target, or map them under [log] in a "
            "robot.toml and pass that as the robot",
        )
    conditions = mapping.numbers_in_name(table.path)
    for gain in _GAINS:
        if gain in conditions:
            constant = Channel(time[rows[:1]], np.array([conditions.pop(gain)]))
            for owner, quantity in map(split_channel, list(channels)):
                if quantity == "target":
                    channels.setdefault(f"{owner}.{gain}", constant)
    unused_notes = [f"unused columns: {listing(unused, 8)}"] if unused else []
    return Recording(
        table.path.stem,
        channels,
        conditions,
        source=str(table.path),
        notes=(*table.notes, *clock_notes, *gap_notes, *unused_notes),
    )


def _read_time(table: Table, source: Source) -> tuple[str, Floats]:
    column = table.find(source.column)
    if column is None:
        raise InputError(
            table.path,
            f"has no column {source.column!r} (found {listing(table.columns, 8)})",
            "Name the time column under [log] in robot.toml",
        )
    time = table.read(column)
    if time.size != max(time.shape, default=0):
        raise InputError(table.path, f"{column!r} has shape {time.shape}", "Give one stamp a row")
    return column, _to_si(table, column, time.ravel(), "time", source, 0)


def _to_si(
    table: Table, column: str, values: Floats, quantity: str, source: Source, index: int
) -> Floats:
    if source.scale is None:
        unit = source.unit or table.units.get(column, "")
        scale = factor_to_si(quantity, unit, f"{table.path}, column {column!r}")
    else:
        scale = source.scale[index % len(source.scale)]
    offset = source.offset[index % len(source.offset)]
    return values if (scale, offset) == (1, 0) else values * scale + offset


def _mapped_series(table: Table, mapping: LogMapping, row_count: int) -> Iterator[_Series]:
    """A mapped column that a log lacks is absent, since logs of one robot differ."""
    for quantity, source in mapping.columns.items():
        for index, joint in enumerate(mapping.joints):
            column = table.find(source.column_for(joint, index))
            if column is None:
                continue
            joint_count = 1 if source.is_template else len(mapping.joints)
            values = _joint_values(table, column, quantity, index, joint_count, row_count)
            in_si = _to_si(table, column, values, quantity, source, index)
            yield _Series(f"{joint}.{quantity}", column, in_si)


def _joint_values(
    table: Table, column: str, quantity: str, index: int, joint_count: int, row_count: int
) -> Floats:
    array = table.read(column)
    is_gain = quantity in _GAINS
    if array.shape == (row_count, joint_count):
        return array[:, index % joint_count]
    if is_gain and array.size == 1:
        return array.reshape(1)
    if is_gain and array.shape == (joint_count,):
        return array[index : index + 1]
    if array.shape == (row_count,) and (joint_count == 1 or is_gain or quantity == "enabled"):
        return array
    raise InputError(
        f"{table.path}, column {column!r}",
        f"has shape {array.shape}, where {row_count} rows of {count(joint_count, 'joint')} "
        "are expected",
        "Check `joints` and [log.columns] in robot.toml",
    )


def _plain_series(table: Table, row_count: int, taken: list[_Series]) -> list[_Series]:
    mapped_columns = {item.column for item in taken}
    found = {item.channel: item for item in taken}
    for column in table.columns:
        owner, written = split_channel(column)
        owner, quantity = owner.strip(), written.strip().lower().replace(" ", "_")
        if owner.lower() == "base" and quantity in BASE_QUANTITIES:
            owner = "base"
        elif not owner or quantity not in JOINT_QUANTITIES:
            continue
        channel = f"{owner}.{quantity}"
        if column in mapped_columns:
            continue
        if channel in found:
            raise InputError(
                table.path,
                f"{found[channel].column!r} and {column!r} both give {channel}",
                "Rename or remove one",
            )
        values = _joint_values(table, column, quantity, 0, 1, row_count)
        in_si = _to_si(table, column, values, quantity, Source(column), 0)
        found[channel] = _Series(channel, column, in_si)
    return list(found.values())[len(taken) :]


def _refuse_bare_torque(table: Table, unused: list[str]) -> None:
    for column in unused:
        owner, quantity = split_channel(column)
        has_values = column in table.faults or np.isfinite(table.columns[column]).any()
        if quantity.lower() == "torque" and has_values:
            joint = owner or "<joint>"
            raise InputError(
                f"{table.path}, column {column!r}",
                "a torque could be measured or commanded",
                f"Call it {joint}.effort if it was measured, or {joint}.feedforward if it was "
                "commanded",
            )


def _channels(
    table: Table, series: list[_Series], time: Floats, rows: Ints
) -> tuple[dict[str, Channel], list[str]]:
    """Each channel keeps the stamps at which it has a value."""
    all_rows = len(rows) == len(time) and bool((rows[1:] > rows[:-1]).all())
    kept = slice(None) if all_rows else rows  # A slice spares a copy of every column.
    clock = time[kept]
    channels, gaps, empty = {}, [], []
    for name, _, all_values in series:
        values = all_values[kept] if len(all_values) > 1 else all_values
        present = np.isfinite(values)
        if not present.any():
            empty.append(name)
        elif present.all():
            channels[name] = Channel(clock if len(values) > 1 else clock[:1], values)
        else:
            channels[name] = Channel(clock[present], values[present])
            first = table.place(rows[present.argmin()])
            gaps.append(f"{name} ({int((~present).sum())}, from {first})")
    notes = []
    if gaps:
        notes.append(
            f"empty or NaN cells in {listing(gaps)}: a missing measurement is not scored, "
            "and a missing command holds the one before"
        )
    if empty:
        notes.append(f"columns with no values count as absent: {listing(empty)}")
    return channels, notes
