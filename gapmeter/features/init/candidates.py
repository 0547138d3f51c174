"""Sorts a log's columns by the quantity and the joint that each seems to hold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.recordings.importing.column_words import (
    Reading,
    name_words,
    names_time,
    read_words,
    spelled_out,
    words_of,
)
from gapmeter.recordings.importing.columns import default_channels
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import JOINT_QUANTITIES, MEASURED, split_channel
from gapmeter.recordings.units import factor_to_si, is_current

_MAX_JOINTS = 120
# Positions follow targets if their squared error is under this share of the targets' variance.
_FOLLOWS = 0.5


@dataclass(eq=False)
class ColumnGroup:
    """Columns named alike, one for each joint. A joint's label is its name or number in the log.

    Attributes:
        is_stated: The plain layout or the format says what these are, so it is no guess.
        array: The one array that holds them all, if there is one.
        places: Where they are in that array, if it holds other things too.
        unknown_words: How many words of their names mean nothing known.
        limb: Those words, where the columns are numbered.
        is_bare: Their names are only the joints'.
    """

    table: Table
    reading: Reading
    columns: dict[str, str]
    unknown_words: int = 0
    is_stated: bool = False
    array: str = ""
    limb: tuple[str, ...] = ()
    is_bare: bool = False
    places: range | None = None

    @property
    def array_part(self) -> str:
        """The array, or its slice as a mapping spells it."""
        if not (own := self.places):
            return self.array
        return f"{self.array}[{own.start}:{own[-1] + 1}{f':{own.step}' * (own.step > 1)}]"

    @property
    def quantity(self) -> str:
        return self.reading.quantity

    @property
    def title(self) -> str:
        names = list(self.columns.values())
        return self.array_part or (names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}")

    @property
    def stated_unit(self) -> str:
        return self.table.unit_of(next(iter(self.columns.values())))

    @property
    def is_current(self) -> bool:
        return is_current(self.stated_unit) or (self.quantity == "current" and not self.stated_unit)

    @property
    def is_readable_effort(self) -> bool:
        """Whether its unit lets it be read as an effort with no `scale`."""
        return self.is_current or factor_to_si("effort", self.stated_unit) is not None

    def values(self, label: str, tables: list[Table]) -> Floats:
        """One joint's, from every table that has them."""
        parts = [np.empty(0)]
        for table in tables if label in self.columns else ():
            column = table.find(self.array or self.columns[label])
            if column and column not in table.faults:
                array = table.read(column)
                place = (self.places or range(len(self.columns)))[list(self.columns).index(label)]
                by_joint = array.T if array.ndim == 2 and len(array) > array.shape[1] else array
                parts.append(by_joint[place : place + 1].ravel() if self.array else array.ravel())
        values = np.concatenate(parts)
        finite: Floats = values[np.isfinite(values)]
        return finite


def find_groups(table: Table, side: str, joints: Sequence[str]) -> list[ColumnGroup]:
    groups: dict[object, ColumnGroup] = {}
    _refuse_unread_names(table, joints)
    stated = set()
    for channel, pick in default_channels(table, LogMapping()):
        label, quantity = split_channel(channel)
        if side == "commanded" and quantity in MEASURED:  # As a JointState that is sent.
            continue
        if quantity in JOINT_QUANTITIES and pick.column not in table.faults:
            group = ColumnGroup(table, Reading(quantity, (), ""), {}, is_stated=True)
            groups.setdefault(quantity, group).columns[label] = pick.column
        stated |= {pick.column, pick.column.rpartition("[")[0]}
    findable = _not_counted_otherwise(table, joints)
    for column, array in table.columns.items():
        if column in stated or names_time(column.rpartition("/")[2]):
            continue
        if not array.size or not np.isfinite(array).any():
            continue
        if guess := _guess(table, column, side, findable, len(joints)):
            group = groups.setdefault(*guess)
            for label, name in guess[1].columns.items():
                group.columns.setdefault(label, name)
    return _with_limbs_joined(list(groups.values()), joints)


def _with_limbs_joined(groups: list[ColumnGroup], joints: Sequence[str]) -> list[ColumnGroup]:
    """FR_0_q and FL_0_q are two joints, not two candidates for one, if the model agrees."""
    alike = defaultdict(list)
    for group in (group for group in groups if group.limb):
        words = words_of(next(iter(group.columns.values())))
        alike[tuple(w for w in words if not w.isdigit() and w not in group.limb)].append(group)
    for limbs in (own for own in alike.values() if len(own) > 1):
        columns = {
            "_".join((*group.limb, number)): column
            for group in limbs
            for number, column in group.columns.items()
        }
        named = {word for joint in joints for word in words_of(joint)}
        is_named = all(named.issuperset(own.limb) for own in limbs)
        # Else only if no other group could be the joints', as beside ee_pos_0 and cube_pos_0.
        is_alone = all(own in limbs for own in groups if own.quantity == limbs[0].quantity)
        if is_named or (is_alone and len(columns) == (len(joints) or len(columns))):
            joined = replace(
                limbs[0], columns=columns, unknown_words=limbs[0].unknown_words - len(limbs[0].limb)
            )
            groups = [*(own for own in groups if own not in limbs), joined]
    return groups


def _not_counted_otherwise(table: Table, joints: Sequence[str]) -> list[str]:
    """Where columns count from 0 and joints from 1, `joint_1_q` is not joint1's."""
    numbers: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for joint in joints:
        *stem, last = name_words(joint) or [""]
        if last.isdecimal():
            numbers[tuple(stem)][int(last)] = joint
    columns = [name_words(column) for column in table.columns]

    def is_logged(*words: str) -> bool:
        return any(own[n : n + len(words)] == words for own in columns for n in range(len(own)))

    shifted = {
        joint
        for stem, own in numbers.items()
        if min(own) == 1 and is_logged(*stem, "0") and not is_logged(*stem, str(max(own)))
        for joint in own.values()
    }
    return [joint for joint in joints if joint not in shifted]


def _refuse_unread_names(table: Table, joints: Sequence[str]) -> None:
    """Columns of the usual names have been read by now."""
    for column, text in table.texts.items():
        if column in table.columns and text in joints and _repeats_rows(table):
            raise InputError(
                f"{table.path}, column {column!r}",
                "names a joint, so the log seems to have a row for each joint",
                "Call that column `joint`",
            )


def _repeats_rows(table: Table) -> bool:
    clocks = (array for name, array in table.columns.items() if names_time(name))
    return any(
        2 * len(np.unique(time[np.isfinite(time)])) <= np.isfinite(time).sum() > 0
        for time in clocks
    )


def best_groups(groups: list[ColumnGroup]) -> tuple[dict[str, ColumnGroup], list[ColumnGroup]]:
    """The likeliest for each quantity, and those that lost."""
    by_quantity: dict[str, list[ColumnGroup]] = defaultdict(list)
    for group in groups:
        stated = [other for other in by_quantity[group.quantity] if other.is_stated]
        if group.is_stated and stated:  # As a bag spreads its joints over topics.
            stated[0].columns |= group.columns
        else:
            by_quantity[group.quantity].append(group)
    best = {
        quantity: min(candidates, key=lambda f: (not f.is_stated, -len(f.columns), f.unknown_words))
        for quantity, candidates in by_quantity.items()
    }
    lead = best.get("position") or best.get("target")
    best = {q: f for q, f in best.items() if f.is_stated or not lead or shares_joints(f, lead)}
    return best, [
        group for own in by_quantity.values() for group in own if group not in best.values()
    ]


def narrowed_to_targets(
    state: ColumnGroup, target: ColumnGroup, tables: list[Table]
) -> ColumnGroup:
    """Of an array that holds more, the evenly spaced part that follows the targets."""
    width, joints = len(state.columns), len(target.columns)
    if not state.array or width <= joints:
        return state
    held, wanted = ([own.values(x, tables) for x in own.columns] for own in (state, target))
    if len({len(own) for own in (*held, *wanted)}) > 1 or not len(held[0]):
        return state
    errors = np.array([[np.mean((own - goal) ** 2) for own in held] for goal in wanted])
    parts = (
        range(start, start + step * joints, step)
        for step in range(1, width // joints + 1)
        for start in range(width - step * (joints - 1))
    )
    places = min(parts, key=lambda part: errors[range(joints), part].sum())
    if not errors[range(joints), places].sum() < _FOLLOWS * np.var(wanted, axis=1).sum():
        return state
    columns = {
        label: f"{state.array}[{n}]" for label, n in zip(target.columns, places, strict=True)
    }
    return replace(state, columns=columns, places=places)


def shares_joints(group: ColumnGroup, lead: ColumnGroup) -> bool:
    """Labels of another sort, in the same number, are taken to be in the same order."""
    is_apart = not group.columns.keys() & lead.columns.keys()
    is_unnamed = all(label.isdigit() or not label for label in group.columns)
    if is_apart and is_unnamed and len(group.columns) == len(lead.columns):
        group.columns = dict(zip(lead.columns, group.columns.values(), strict=True))
    return bool(group.columns.keys() & lead.columns.keys())


def _guess(
    table: Table, column: str, side: str, joints: Sequence[str], joint_count: int
) -> tuple[object, ColumnGroup] | None:
    """The column as a group of its own, and a key that the others of that group share."""
    joint, words = _without_joint(column, joints)
    is_bare = bool(joint) and not words  # A joint's name alone is likeliest its position.
    words = ["angle"] if is_bare else spelled_out(words)
    reading = read_words(words, side)
    if reading is None:
        return None
    # A policy's action is often a target before its scale and offset.
    unknown_words = int(is_bare or bool({"action", "actions"}.intersection(words)))
    array = table.columns[column]
    is_gain_list = (
        reading.quantity in ("kp", "kd") and array.ndim == 1 and len(array) == joint_count
    )
    if (array.ndim == 2 and 1 < min(array.shape) <= _MAX_JOINTS) or is_gain_list:
        group = ColumnGroup(table, reading, {}, unknown_words + len(reading.rest), array=column)
        names, size = table.joint_names, min(array.shape)
        for index, label in enumerate(names if len(names) == size else map(str, range(size))):
            group.columns.setdefault(label, f"{column}[{index}]")
        return column, group
    numbers = [word for word in reading.rest if word.isdigit()]
    others = tuple(word for word in reading.rest if not word.isdigit())
    # Beside a joint's name or number other words are noise; without either they are its name.
    is_named = bool(joint) or len(numbers) == 1
    label = joint or (numbers[0] if is_named else "_".join(reading.rest))
    pattern = tuple(word for word in words if word not in (numbers if is_named else reading.rest))
    limb = others if label.isdigit() else ()
    unknown_words += len(others) * is_named
    group = ColumnGroup(table, reading, {label: column}, unknown_words, limb=limb, is_bare=is_bare)
    return (is_bare, pattern), group


def _without_joint(column: str, joints: Sequence[str]) -> tuple[str, list[str]]:
    """The longest of the model's joint names within a column's, and the words around it."""
    words = words_of(column)
    for joint in sorted(joints, key=len, reverse=True):
        for own in (words_of(joint), list(name_words(joint))):
            places = range(len(words) - len(own) + 1) if not "".join(own).isdigit() else ()
            for start in places if own else ():
                if words[start : start + len(own)] == own:
                    return joint, words[:start] + words[start + len(own) :]
    return "", words
