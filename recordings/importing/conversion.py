"""A picked column's numbers, in SI and in the model's own directions."""

from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import count
from gapmeter.recordings.importing.columns import Pick
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.recording import ANGLES, GAINS, SIGNED, is_stop_value, split_channel
from gapmeter.recordings.units import factor_to_si, si_unit


@dataclass(frozen=True, eq=False)
class Series:
    """One value a row, or one for the whole run. `unit` is as for a Channel."""

    values: Floats
    unit: str


def channel_series(channel: str, pick: Pick, mapping: LogMapping, row_count: int) -> Series:
    joint, quantity = split_channel(channel)
    logged = _joint_values(pick, quantity, row_count)
    series = to_si(pick, logged, quantity)
    if quantity == "target" and series.values is not logged:  # It is no angle in any unit.
        is_off = is_stop_value(logged, quantity)
        series = Series(np.where(is_off, logged, series.values), series.unit)
    sign = mapping.sign(joint) if quantity in SIGNED else 1.0
    has_zero = quantity in ANGLES and not (quantity == "target" and mapping.is_relative(joint))
    offset = mapping.offset(joint) if has_zero else 0.0
    if (sign, offset) == (1, 0):
        return series
    return Series(sign * series.values + offset, series.unit)


def to_si(pick: Pick, values: Floats, quantity: str) -> Series:
    table, source = pick.table, pick.source
    where, in_file = f"{table.path}, column {pick.column!r}", table.unit_of(pick.column)
    unit = source.unit or in_file
    factor, file_factor = factor_to_si(quantity, unit), factor_to_si(quantity, in_file)
    if factor is None and (source.scale is None or source.unit):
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
    return Series(in_si, si_unit(unit) if abs(own) == 1 else "")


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
