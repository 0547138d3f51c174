"""Applies a mapping to a reader's table, giving a Recording."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gapmeter.arrays import Floats, Ints
from gapmeter.errors import InputError
from gapmeter.names import count, listing
from gapmeter.recordings.clock import order_rows
from gapmeter.recordings.mapping import LogMapping, Source
from gapmeter.recordings.misspellings import refuse_misspellings
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import (
    BASE_QUANTITIES,
    JOINT_QUANTITIES,
    Channel,
    Condition,
    Recording,
    split_channel,
)
from gapmeter.recordings.units import factor_to_si, si_unit

_GAINS = ("kp", "kd")


class _Series(NamedTuple):
    """A channel's values in SI: one a row, or one for the whole run."""

    channel: str
    column: str
    values: Floats
    unit: str


def import_tables(path: Path, tables: list[Table], mapping: LogMapping) -> Recording:
    channels: dict[str, Channel] = {}
    conditions: dict[str, Condition] = dict(mapping.numbers_in_name(path))
    notes = []
    for table in tables:
        table_channels, table_notes = _import_table(table, mapping)
        channels |= table_channels
        conditions |= table.conditions
        notes += [f"{table.path.name}: {note}" if len(tables) > 1 else note for note in table_notes]
    for gain in _GAINS:
        if isinstance(conditions.get(gain), float):
            value = np.array([conditions.pop(gain)])
            for name, channel in list(channels.items()):
                owner, quantity = split_channel(name)
                if quantity == "target":
                    channels.setdefault(f"{owner}.{gain}", Channel(channel.time[:1], value))
    if "{kp}" in mapping.file_name and not any(name.endswith(".kp") for name in channels):
        notes.append(f"its name does not fit {mapping.file_name!r}, so it gives no gains")
    name = path.resolve().name if path.is_dir() else path.stem
    return Recording(name, channels, conditions, source=str(path), notes=tuple(notes))


def _import_table(table: Table, mapping: LogMapping) -> tuple[dict[str, Channel], list[str]]:
    time_column, time = _read_time(table, mapping.time)
    rows, clock_notes = order_rows(time, str(table.path), table.place)
    series = list(_mapped_series(table, mapping, len(time)))
    series += _plain_series(table, mapping, len(time), taken=series)
    used = {time_column, *(item.column for item in series)}
    unused = [name for name in table.columns if name not in used]
    refuse_misspellings(table, mapping, unused, {item.channel for item in series})

    channels, gap_notes = _channels(table, series, time, rows)
    if not channels:
        raise InputError(
            table.path,
            f"no column holds a known channel (found {listing(unused, 8) or 'only the time'})",
            "Call columns <joint>.position and <joint>.target, or map them under [log] in a "
            "robot.toml and pass that as the robot",
        )
    unused_notes = [f"unused columns: {listing(unused, 8)}"] if unused else []
    return channels, [*table.notes, *clock_notes, *gap_notes, *unused_notes]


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
    return column, _to_si(table, column, time.ravel(), "time", source, 0)[0]


def _to_si(
    table: Table, column: str, values: Floats, quantity: str, source: Source, index: int
) -> tuple[Floats, str]:
    """The values in SI, and their unit if it is sure to be an angle's or a length's."""
    where, in_file = f"{table.path}, column {column!r}", table.units.get(column, "")
    unit = source.unit or in_file
    factor, file_factor = factor_to_si(quantity, unit), factor_to_si(quantity, in_file)
    if factor is None and (source.scale is None or source.unit):
        raise InputError(
            where,
            f"{unit!r} is not a known unit for {quantity}",
            "Convert the column to SI, or give it a `scale` under [log.columns] in robot.toml",
        )
    if in_file and file_factor not in (None, factor):
        raise InputError(
            where, f"is in {in_file}, but robot.toml says {unit}", "Correct one of them"
        )
    own = source.scale[index % len(source.scale)] if source.scale else 1.0
    scale, offset = own * (factor or 1), source.offset[index % len(source.offset)]
    in_si = values if (scale, offset) == (1, 0) else values * scale + offset
    return in_si, si_unit(unit) if abs(own) == 1 else ""


def _mapped_series(table: Table, mapping: LogMapping, row_count: int) -> Iterator[_Series]:
    """A mapped column that a log lacks is absent, since logs of one robot differ."""
    for quantity, source in mapping.columns.items():
        for index, joint in enumerate(mapping.joints):
            column = table.find(source.column_for(mapping.log_name(index), index))
            if column is None:
                continue
            joint_count = 1 if source.is_template else len(mapping.joints)
            values = _joint_values(table, column, quantity, index, joint_count, row_count)
            in_si = _to_si(table, column, values, quantity, source, index)
            yield _Series(f"{joint}.{quantity}", column, *in_si)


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


def _plain_series(
    table: Table, mapping: LogMapping, row_count: int, taken: list[_Series]
) -> list[_Series]:
    mapped_columns = {item.column for item in taken}
    found = {item.channel: item for item in taken}
    for column in table.columns:
        owner, written = split_channel(column)
        owner, quantity = owner.strip(), written.strip().lower().replace(" ", "_")
        if owner.lower() == "base" and quantity in BASE_QUANTITIES:
            owner = "base"
        elif not owner or quantity not in JOINT_QUANTITIES:
            continue
        channel = f"{mapping.model_name(owner)}.{quantity}"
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
        found[channel] = _Series(channel, column, *in_si)
    return list(found.values())[len(taken) :]


def _channels(
    table: Table, series: list[_Series], time: Floats, rows: Ints
) -> tuple[dict[str, Channel], list[str]]:
    """Each channel keeps the stamps at which it has a value."""
    all_rows = len(rows) == len(time) and bool((rows[1:] > rows[:-1]).all())
    kept = slice(None) if all_rows else rows  # A slice spares a copy of every column.
    clock = time[kept]
    channels, gaps, empty = {}, [], []
    for name, _, all_values, unit in series:
        values = all_values[kept] if len(all_values) > 1 else all_values
        present = np.isfinite(values)
        if not present.any():
            empty.append(name)
        elif present.all():
            channels[name] = Channel(clock if len(values) > 1 else clock[:1], values, unit)
        else:
            channels[name] = Channel(clock[present], values[present], unit)
            first = table.place(rows[present.argmin()])
            gaps.append(f"{name} ({int((~present).sum())}, from {first})")
    notes = []
    if gaps:
        notes.append(
            f"empty or NaN cells in {listing(gaps)}: a missing measurement is neither scored "
            "nor started from, and a missing command holds the one before"
        )
    if empty:
        notes.append(f"columns with no values count as absent: {listing(empty)}")
    return channels, notes
