"""Tables whose rows say which joint each value is of, as one table a joint.

A row names one joint, as in `time,joint,position`; or several, in `name0`, `name1` or in a list.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.names import listing
from gapmeter.recordings.importing.episodes import episode_columns, repeats_stamps, stamp_columns
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.ros.defaults import CONTROLLER_FIELDS
from gapmeter.recordings.readers.table import JOINT, Labels, Table, is_fact, without_index
from gapmeter.recordings.recording import JOINT_QUANTITIES, as_channel, split_channel

_MAX_JOINTS = 1000
_NUMBERED = re.compile(r"(.*?)[_./\[]?(\d{1,4})\]?")
_LISTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,\[\]()]+)""")
_QUANTITIES = {"positions": "position", "velocities": "velocity", "efforts": "effort"}


@dataclass(frozen=True, eq=False)
class _Slot:
    """One place in a row: the column with its joint's name, and its columns by field."""

    column: str
    names: Labels
    fields: dict[str, str]


def by_joint(table: Table, mapping: LogMapping) -> list[Table]:
    """With columns `<joint>.<field>`, and a table of all that is no joint's. Or else as it is."""
    if table.clock:
        return [table]
    shared = {*stamp_columns(table, mapping), *episode_columns(table, mapping)}
    slots = _wide_slots(table, shared)
    is_long = not slots
    if not (slots := slots or _long_slots(table, mapping, shared)):
        return [table]
    places: dict[str, list[tuple[_Slot, Ints]]] = defaultdict(list)
    for slot in slots:
        for code, rows in slot.names.rows_by_code().items():
            places[slot.names.name(code)].append((slot, rows))
    taken = {without_index(name) for slot in slots for name in (slot.column, *slot.fields.values())}
    if not is_long and any(map(mapping.names, taken)):
        return [_in_first_order(table, slots, places)]
    rare = [joint for joint, own in places.items() if sum(len(rows) for _, rows in own) < 2]
    clocks = replace(table.only(shared), notes=(), skipped=())
    tables = [_of_joint(table, clocks, j, own) for j, own in places.items() if j not in rare]
    rest = table.only(table.columns.keys() - taken)
    if is_long:  # Every joint's row repeats it.
        rest = rest.take(
            max((own[0][1] for own in places.values()), key=len), len(slots[0].names.codes)
        )
    notes = [f"joints are read by the names in {listing(dict.fromkeys(s.column for s in slots))}"]
    notes += [f"named in one row only, so left out: {listing(rare)}"] if rare else []
    return [*tables, replace(rest, notes=(*rest.notes, *notes))]


def _wide_slots(table: Table, shared: set[str]) -> list[_Slot]:
    named: dict[str, dict[int, tuple[str, Labels]]] = defaultdict(dict)
    for column in table.columns:
        if not (match := JOINT.fullmatch(column)):
            continue
        if match["slot"] and (names := _names(table, column, "name" in column.casefold())):
            named[match["group"]][int(match["slot"].strip("_./[]"))] = column, names
        elif column in table.labels and not match["slot"]:
            for place, names in enumerate(_listed(table.labels[column])):
                named[match["group"]][place] = column, names
    slots = []
    for group, own in named.items():
        length = len(next(iter(own.values()))[1].codes)
        naming = {column for column, _ in own.values()}
        fields: dict[str, dict[int, str]] = defaultdict(dict)
        for column, values in table.columns.items():
            if not column.startswith(group) or column in naming | shared:
                continue
            is_flat = values.shape == (length,) or column in table.faults
            if is_flat and (match := _NUMBERED.fullmatch(column[len(group) :])):
                fields[match[1]][int(match[2])] = column
            elif values.ndim == 2 and len(values) == length:
                fields[column[len(group) :]] = {n: f"{column}[{n}]" for n in range(values.shape[1])}
        whole = {name: each for name, each in fields.items() if each.keys() == own.keys()}
        slots += [
            _Slot(column, names, {field: each[place] for field, each in whole.items()})
            for place, (column, names) in own.items()
            if whole
        ]
    return slots


def _long_slots(table: Table, mapping: LogMapping, shared: set[str]) -> list[_Slot]:
    """A column of names in a table with columns for each joint only tells which one was moved."""
    if any((as_channel(column) or "").endswith(".position") for column in table.columns):
        return []
    of_bodies = {
        without_index(source.column).casefold()
        for name, source in mapping.channels.items()
        if split_channel(name)[1] not in JOINT_QUANTITIES
    }
    for column, match in _joint_name_columns(table):
        is_repeated = repeats_stamps(table, mapping)
        is_numbered = bool(re.search("(?i)(id|idx|index|num|number|name)$", column))
        if not (names := _names(table, column, is_repeated or is_numbered)):
            continue
        fields = {
            name.removeprefix(match["group"]): name
            for name, values in table.columns.items()
            if name != column and name not in shared and name.casefold() not in of_bodies
            if values.shape[:1] == names.codes.shape or name in table.faults
            if not (is_fact(name) or as_channel(name))
        }
        takes_turns = np.count_nonzero(np.diff(names.codes)) > len(names.codes) / 2
        is_several = len(names.values) > 1 and (takes_turns or is_repeated)
        is_plain = "position" in map(str.casefold, fields) and not mapping.names("position")
        if is_several or (is_plain and column.casefold() != "name"):
            return [_Slot(column, names, fields)]
    return []


def _joint_name_columns(table: Table) -> Iterator[tuple[str, re.Match[str]]]:
    for column in sorted(table.columns, key=lambda name: name not in table.labels):
        if (match := JOINT.fullmatch(column)) and not match["slot"]:
            yield column, match


def _names(table: Table, column: str, may_be_numbers: bool) -> Labels | None:
    """None if the column holds something else, such as a joint's angle."""
    if column not in table.labels and (column in table.faults or table.columns[column].ndim != 1):
        return None
    labels = table.labels_of(column)
    numbers = [value for value in labels.values if not isinstance(value, str)]
    if numbers and not (may_be_numbers and all(value % 1 == 0 for value in numbers)):
        return None
    return labels if 0 < len(labels.values) <= _MAX_JOINTS else None


def _listed(labels: Labels) -> list[Labels]:
    """For each place in cells such as `['hip', 'knee']`."""
    texts = [str(value) for value in labels.values]
    if not all(text.startswith(("[", "(")) for text in texts) or len(texts) > _MAX_JOINTS:
        return []
    lists = [["".join(parts) for parts in _LISTED.findall(text)] for text in texts]
    slots = []
    for place in range(min(max(map(len, lists), default=0), _MAX_JOINTS)):
        known: dict[str | float, int] = {}
        codes = [known.setdefault(own[place], len(known)) if own[place:] else -1 for own in lists]
        slots.append(Labels(np.array([*codes, -1])[labels.codes], list(known)))
    return slots


def _of_joint(table: Table, clocks: Table, joint: str, places: list[tuple[_Slot, Ints]]) -> Table:
    rows = np.concatenate([own for _, own in places])
    order = np.argsort(rows, kind="stable")
    part = clocks.take(rows[order], len(places[0][0].names.codes))
    columns, units, faults = dict(part.columns), dict(part.units), dict(part.faults)
    for field, column in places[0][0].fields.items():
        quantity = CONTROLLER_FIELDS.get(field) or _QUANTITIES.get(field, field)
        name = f"{joint}.{quantity.replace('.', '_')}"
        sources = [slot.fields.get(field, "") for slot, _ in places]
        if not all(sources):
            continue
        if faulty := [own for own in map(without_index, sources) if own in table.faults]:
            columns[name], faults[name] = np.empty(0), table.faults[faulty[0]]
            continue
        parts = [table.read(own)[at] for own, (_, at) in zip(sources, places, strict=True)]
        columns[name], units[name] = np.concatenate(parts)[order], table.unit_of(column)
    return replace(part, columns=columns, units=units, faults=faults)


def _in_first_order(
    table: Table, slots: list[_Slot], places: dict[str, list[tuple[_Slot, Ints]]]
) -> Table:
    """For a mapping that goes by place: each column keeps to the joint that it holds first."""
    if all(len(slot.names.values) == 1 for slot in slots):
        return table
    columns: dict[str, Floats] = {name: values.copy() for name, values in table.columns.items()}
    moved = replace(table, columns=columns)
    firsts = [slot.names.name(slot.names.codes[(slot.names.codes >= 0).argmax()]) for slot in slots]
    for slot, joint in zip(slots, firsts, strict=True):
        for field, column in slot.fields.items():
            (values := moved.read(column))[:] = np.nan
            for other, rows in places[joint]:
                values[rows] = table.read(other.fields.get(field, column))[rows]
    note = f"the mapped columns are sorted by name in every row, as {listing(firsts, 8)}"
    return replace(moved, notes=(*table.notes, note))
