"""Decides which column of which table gives each channel, and converts its numbers to SI."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import count
from gapmeter.recordings.mapping import LogMapping, Source, starred_part
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import (
    ANGLES,
    FOOT_QUANTITIES,
    GAINS,
    SIGNED,
    as_channel,
    is_stop_value,
    split_channel,
)
from gapmeter.recordings.units import factor_to_si, is_current, si_unit


@dataclass(frozen=True, eq=False)
class Pick:
    table: Table
    column: str
    source: Source


def pick_columns(tables: list[Table], mapping: LogMapping) -> dict[str, Pick]:
    """The mapping's channels, then the default ones. One that a log lacks is absent."""
    picks = {}
    defaults = [pair for table in tables for pair in default_channels(table, mapping)]
    for channel, source in mapping.channels.items():
        found = _named(tables, defaults, source) if source.column else []
        if not source.column:
            found = [p for name, p in defaults if _same(_renamed(name, mapping), channel)]
        found = [pick for pick in found if _in_file(pick.table, source.file)]
        if len(found) > 1:
            raise _twice(channel, *found[:2])
        if found:
            picks[channel] = replace(found[0], source=source)
        elif source.column and (pick := _in_joints_rows(tables, channel, source, mapping)):
            picks[channel] = pick
    mapped = {name.casefold() for name in picks}
    taken = {(id(pick.table), pick.column) for pick in picks.values()}
    for name, pick in defaults:
        channel = _renamed(name, mapping)
        is_free = (id(pick.table), pick.column) not in taken and channel.casefold() not in mapped
        if is_free and split_channel(channel)[0] and picks.setdefault(channel, pick) is not pick:
            raise _twice(channel, picks[channel], pick)
    return picks


def default_channels(table: Table, mapping: LogMapping) -> Iterator[tuple[str, Pick]]:
    """Under the log's own joint names: the format's defaults, or else the plain layout."""
    bodies = [owner for owner, last in map(split_channel, table.columns) if last.lower() == "qw"]
    named = table.channels if table.clock else {c: as_channel(c, bodies) for c in table.columns}
    known = set(named.values())
    for column, channel in named.items():
        owner, quantity = split_channel(channel or "")
        if quantity in FOOT_QUANTITIES:  # A joint's force, a vector or a word is something else.
            is_number = column not in table.faults and table.columns[column].ndim == 1
            if f"{owner}.position" in known or not is_number:
                continue
        if channel and not is_ignored(column, mapping):
            yield channel, Pick(table, column, Source())


def is_ignored(column: str, mapping: LogMapping) -> bool:
    name = column.casefold()
    return any(
        name == glob or fnmatchcase(name, glob) for glob in map(str.casefold, mapping.ignore)
    )


def _in_file(table: Table, pattern: str) -> bool:
    return not pattern or starred_part(table.path.name, pattern) is not None


def _named(tables: list[Table], defaults: list[tuple[str, Pick]], source: Source) -> list[Pick]:
    """A column goes by its own name, or by the channel that its format takes it for."""
    found = [Pick(table, name, source) for table in tables if (name := table.find(source.column))]
    return found or [pick for name, pick in defaults if _same(name, source.column)]


def _in_joints_rows(
    tables: list[Table], channel: str, source: Source, mapping: LogMapping
) -> Pick | None:
    """Where rows name their joint, the column `q` has become `<joint>.q` for each."""
    wanted = f"{split_channel(channel)[0]}.{source.column}"
    for table in tables:
        for column in table.columns if table.rows is not None else ():
            if _in_file(table, source.file) and _same(_renamed(column, mapping), wanted):
                return Pick(table, column, replace(source, place=(0, 1)))
    return None


def _renamed(channel: str, mapping: LogMapping) -> str:
    owner, quantity = split_channel(channel)
    return f"{mapping.model_name(owner)}.{quantity}"


def _same(first: str, second: str) -> bool:
    return first.casefold() == second.casefold()


def _twice(channel: str, first: Pick, second: Pick) -> InputError:
    if first.table.path == second.table.path:
        problem = f"{first.column!r} and {second.column!r} both give {channel}"
        return InputError(first.table.path, problem, "Rename or remove one")
    return InputError(
        first.table.path,
        f"its column {first.column!r} gives {channel}, and so does {second.table.path.name}",
        "Say which with `file` under [log] in robot.toml",
    )


def channel_values(
    channel: str, pick: Pick, mapping: LogMapping, row_count: int
) -> tuple[Floats, str]:
    """In the model's terms: one value a row, or one for the whole run. With a Channel's unit."""
    joint, quantity = split_channel(channel)
    logged = _joint_values(pick, quantity, row_count)
    values, unit = to_si(pick, logged, quantity)
    if quantity == "target" and values is not logged:  # A stop value is no angle in any unit.
        values = np.where(is_stop_value(logged, quantity), logged, values)
    sign = mapping.sign(joint) if quantity in SIGNED else 1.0
    has_zero = quantity in ANGLES and not (quantity == "target" and mapping.is_relative(joint))
    offset = mapping.offset(joint) if has_zero and not mapping.is_motor(joint) else 0.0
    return values if (sign, offset) == (1, 0) else sign * values + offset, unit


def to_si(pick: Pick, values: Floats, quantity: str) -> tuple[Floats, str]:
    table, source = pick.table, pick.source
    where, in_file = f"{table.path}, column {pick.column!r}", table.unit_of(pick.column)
    unit = source.unit or in_file
    factor, file_factor = factor_to_si(quantity, unit), factor_to_si(quantity, in_file)
    # A current stays as it is logged. A `scale` other than a sign is its torque constant.
    is_a_current = quantity == "effort" and is_current(unit)
    if factor is None and not is_a_current and (source.scale is None or source.unit):
        raise InputError(
            where,
            f"{unit!r} is not a known unit for {quantity}",
            "Convert the column to SI, or give it a `scale` under [log] in robot.toml",
        )
    if in_file and file_factor not in (None, factor):
        raise InputError(
            where, f"is in {in_file}, but robot.toml says {unit}", "Correct one of them"
        )
    own = source.scale or 1.0
    scale = own * (factor or 1)
    with np.errstate(over="ignore"):  # An infinite value counts as missing.
        in_si = values if (scale, source.offset) == (1, 0) else values * scale + source.offset
    if is_a_current and source.scale in (None, -1):
        return in_si, unit
    return in_si, si_unit(unit) if abs(own) == 1 else ""


def _joint_values(pick: Pick, quantity: str, row_count: int) -> Floats:
    array, (index, joint_count) = pick.table.read(pick.column), pick.source.place
    is_gain = quantity in GAINS
    if array.shape == (row_count, joint_count):
        return array[:, index]
    if array.shape == (joint_count, row_count):
        along_rows: Floats = array[index]
        return along_rows
    if is_gain and array.size == 1:
        return array.reshape(1)
    if is_gain and array.shape == (joint_count,):
        return array[index : index + 1]
    if array.shape == (row_count,) and (joint_count == 1 or is_gain or quantity == "enabled"):
        return array
    raise InputError(
        f"{pick.table.path}, column {pick.column!r}",
        f"has shape {array.shape}, where {row_count} rows of {count(joint_count, 'joint')} "
        "are expected",
        "Check `joints` under [log] in robot.toml, or give the column its own `time`",
    )
