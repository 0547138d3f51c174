"""Lists what a file of named arrays holds, then loads the ones worth loading.

A reader describes every array from the file's headers first, so that the limits are checked before
anything is allocated.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.recordings.readers.limits import MAX_DEPTH, MAX_NAME_BYTES, Budget
from gapmeter.recordings.readers.table import Labels, Request, Table, is_fact, of_texts
from gapmeter.recordings.recording import JOINT_QUANTITIES, as_channel
from gapmeter.recordings.units import split_unit

MAX_MEMBERS = 20_000
MAX_JOINT_NAMES = 200
# What no mapping names is loaded within these, so that a misspelled name can be pointed out.
SPARE_VALUES = 10_000_000
MAX_SPARE_WIDTH = 1_000
_JOINT_LIST = re.compile(r"(?:.*[./])?(?:(?:joint|dof|motor)s?[_ ]?)?(?:names?|joints)", re.I)

Shape = tuple[int, ...]
FieldPath = tuple[str, ...]
# Given the fields that are needed, yields an array's elements in their stored order.
Blocks = Callable[[list[str]], Iterable[NDArray[Any]]]


class Flaw(NamedTuple):
    """Why an array cannot be used, and what to do about it."""

    problem: str
    cure: str


TEXT = Flaw("holds text", "Save it as numbers")
COMPLEX = Flaw("holds complex numbers", "Save its real part")
NOT_NUMBERS = Flaw("is not an array of numbers", "Save it as one, with a row for each time stamp")


@dataclass(frozen=True, eq=False)
class _Entry:
    """`load` takes all the chosen entries that share it, such as the fields of one array."""

    name: str
    shape: Shape
    load: Callable[[list["_Entry"]], Sequence[Floats | Flaw]]
    unit: str = ""
    fields: FieldPath = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Catalog:
    """`separator` joins a group's name to its members'.

    `flaws` has the arrays that a mapping might well name, but cannot use. `skipped` names the
    rest of what is not read.
    """

    def __init__(self, path: Path, request: Request, separator: str = ".") -> None:
        self.path = path
        self.budget = Budget(path, request.progress)
        self.request, self.separator = request, separator
        self.notes: list[str] = []
        self._named = request.named | {clock.casefold() for clock in request.clocks}
        self._entries: list[_Entry] = []
        self.flaws: dict[str, Flaw] = {}
        self._labels: dict[str, Labels] = {}
        self._joint_names: set[tuple[str, ...]] = set()
        self._closed_groups: dict[str, Flaw] = {}
        self.skipped: list[str] = []
        self._members = 0

    def count_member(self, depth: int) -> None:
        self._members += 1
        if self._members > MAX_MEMBERS or depth > MAX_DEPTH:
            raise InputError(
                self.path,
                f"is over the limit of {MAX_MEMBERS:,} members or {MAX_DEPTH} levels of nesting",
                "Save the joints' arrays and their clocks in a file of their own",
            )

    def join(self, group: str, member: str) -> str:
        return f"{group}{self.separator}{member}" if group else member

    def is_named(self, name: str) -> bool:
        return name.casefold() in self._named

    def add(self, name: str, shape: Shape, load: Callable[[], Floats | Flaw], unit: str) -> None:
        """An array that the reader loads itself. Its shape may be an estimate."""
        self._add(_Entry(name, shape, lambda _: [load()], unit))

    def add_blocks(
        self,
        name: str,
        dtype: np.dtype[Any],
        shape: Shape,
        blocks: Blocks,
        unit: str = "",
        column_major: bool = False,
    ) -> None:
        """An array of any NumPy type. A structured one gives a column for each field."""

        def load(entries: list[_Entry]) -> list[Floats]:
            needed = dict.fromkeys(entry.fields[0] for entry in entries if entry.fields)
            flat = self._gather(entries, blocks(list(needed)))
            return [
                values.reshape(entry.shape, order="F" if column_major else "C")
                for entry, values in zip(entries, flat, strict=True)
            ]

        self._add_fields(_Entry(name, shape, load, unit), dtype, blocks)

    def add_texts(self, name: str, shape: Shape, load: Callable[[], Iterable[object]]) -> None:
        """Text is read only if it may list the joints, or name each row's episode or joint."""
        if lists_joints(name, shape):
            self.note_joint_names(name, load())
        elif shape:
            self.add_labels(name, shape, load)
        else:
            self.skip(name, TEXT)

    def add_labels(self, name: str, shape: Shape, load: Callable[[], Iterable[object]]) -> None:
        """Text, with an item for each row."""
        self.flaws[name] = TEXT
        if len(shape) == 1 and self.request.is_label(name):
            self.budget.reserve(shape[0])
            self._labels[name] = of_texts(map(as_text, load()))

    def add_closed_group(self, name: str, flaw: Flaw) -> None:
        """What may hold the log's arrays, but cannot be opened."""
        self._closed_groups[name] = flaw
        self.skip(name, flaw)

    def skip(self, name: str, flaw: Flaw) -> None:
        """What is hardly part of the log. The flaw is told only to a mapping that needs it."""
        if self._is_needed(name):
            self.flaws[name] = flaw
        else:
            self.skipped.append(name)

    def note_joint_names(self, name: str, joints: Iterable[object]) -> None:
        words = [as_text(joint)[:80] for joint in joints]
        if len(set(words)) < len(words):  # One for each row.
            self.add_labels(name, (len(words),), lambda: words)
            return
        self._joint_names.add(tuple(words))
        self.notes.append(f"{name!r} lists the names {listing(words, MAX_JOINT_NAMES)}")
        self.skip(name, TEXT)

    def table(self) -> Table:
        self._refuse_if_unreachable()
        wrapper = self._wrapper()
        entries, flaws = self._with_final_names(wrapper)
        by_loader: dict[object, list[_Entry]] = {}
        for entry in self._choose([entry for entry in entries if entry.name not in flaws]):
            by_loader.setdefault(entry.load, []).append(entry)
        columns = {}
        for group in by_loader.values():
            for entry, values in zip(group, group[0].load(group), strict=True):
                if isinstance(values, Flaw):
                    flaws[entry.name] = values
                else:
                    columns[entry.name] = values
        self.request.progress(1.0)
        return Table(
            self.path,
            # A mapping finds a fault through its column.
            columns | {name: np.empty(0) for name in flaws},
            {entry.name: entry.unit for entry in entries if entry.unit and entry.name in columns},
            faults={name: self._error(name, flaw) for name, flaw in flaws.items()},
            notes=tuple(self.notes),
            skipped=tuple(self.skipped),
            joint_names=min(self._joint_names) if len(self._joint_names) == 1 else (),
            labels={name.removeprefix(wrapper): item for name, item in self._labels.items()},
        )

    def _add(self, entry: _Entry) -> None:
        if any(length < 0 for length in entry.shape):
            raise ValueError(f"{entry.name!r} has shape {entry.shape}")
        if len(entry.shape) > 2:
            cure = "Save it as rows × columns, with a row for each time stamp"
            self.skip(entry.name, Flaw(f"has shape {entry.shape}", cure))
        elif entry.size == 0:
            self.skipped.append(entry.name)
        else:
            self._entries.append(entry)

    def _add_fields(self, entry: _Entry, dtype: np.dtype[Any], blocks: Blocks) -> None:
        entry, dtype = replace(entry, shape=entry.shape + dtype.shape), dtype.base
        if dtype.names:
            for field in dtype.names:
                self.count_member(len(entry.fields))
                name, fields = self.join(entry.name, field), (*entry.fields, field)
                self._add_fields(replace(entry, name=name, fields=fields), dtype[field], blocks)
        elif dtype.kind in "fiubmM":
            self._add(replace(entry, unit="s") if dtype.kind in "mM" else entry)
        elif dtype.kind in "SU" and dtype.itemsize <= MAX_NAME_BYTES and len(entry.shape) <= 2:
            parts = (_field(b, entry.fields).flat for b in blocks(list(entry.fields[:1])))
            self.add_texts(entry.name, entry.shape, lambda: chain.from_iterable(parts))
        elif dtype.kind in "cSU" and len(entry.shape) in (1, 2):
            self.flaws[entry.name] = COMPLEX if dtype.kind == "c" else TEXT
        else:
            self.skip(entry.name, NOT_NUMBERS)

    def _gather(self, entries: list[_Entry], blocks: Iterable[NDArray[Any]]) -> list[Floats]:
        arrays = [np.empty(entry.size) for entry in entries]
        filled = [0] * len(entries)
        for block in blocks:
            for number, entry in enumerate(entries):
                values = _field(block, entry.fields)
                start = filled[number]
                filled[number] += values.size
                arrays[number][start : filled[number]] = _as_floats(values).ravel()
                self.budget.advance(values.size)
        if filled != [entry.size for entry in entries]:
            raise ValueError(f"{entries[0].name!r} ends early")
        return arrays

    def _is_needed(self, name: str) -> bool:
        bare = split_unit(name)[0]
        return is_fact(bare) or bool(as_channel(bare)) or self.is_named(name) or self.is_named(bare)

    def _goes_by_rows(self, entry: _Entry) -> bool:
        """Whether it may say whose each row is, or hold the values of a row's joint."""
        is_label = self.request.is_label(entry.name) and entry.size == max(entry.shape, default=0)
        return is_label or (bool(self._labels) and entry.name.casefold() in JOINT_QUANTITIES)

    def _refuse_if_unreachable(self) -> None:
        """A mapping takes a missing column for absent, which would hide the real reason."""
        has_series = any(entry.size > 1 for entry in self._entries)
        for name, flaw in self._closed_groups.items():
            prefix = self.join(name, "").casefold()
            if not has_series or any(column.startswith(prefix) for column in self._named):
                raise self._error(name, flaw)
        if not self._entries and not self.flaws:
            raise InputError(
                self.path,
                f"holds no array of numbers with one or two dimensions "
                f"(found {listing(self.skipped, 8) or 'nothing'})",
                "Save each quantity with a row for each time stamp",
            )

    def _with_final_names(self, wrapper: str) -> tuple[list[_Entry], dict[str, Flaw]]:
        stored = [entry.name for entry in self._entries] + list(self.flaws)
        inner = {name: name.removeprefix(wrapper) for name in stored}
        bare_counts = Counter(split_unit(name)[0] for name in inner.values())
        final = {}
        for name, inner_name in inner.items():
            bare = split_unit(inner_name)[0]
            keeps_unit = self.is_named(inner_name) or bare_counts[bare] > 1
            final[name] = inner_name if keeps_unit else bare
        flaws = {final[name]: flaw for name, flaw in self.flaws.items()}
        for name, times in Counter(final[name] for name in stored).items():
            if times > 1:
                flaws[name] = Flaw(f"is the name of {times} arrays", "Rename or remove one")
        entries = [
            replace(entry, name=final[entry.name], unit=entry.unit or split_unit(entry.name)[1])
            for entry in self._entries
        ]
        return entries, flaws

    def _wrapper(self) -> str:
        """`log.` if the whole log is in the struct `log`, and its clock is asked for as `time`."""
        series = [entry.name for entry in self._entries if entry.size > 1]
        prefix = self.join(series[0].partition(self.separator)[0], "") if series else ""
        if not all(name.startswith(prefix) for name in series):
            return ""
        if any(column.startswith(prefix.casefold()) for column in self._named):
            return ""
        inner = {split_unit(name.removeprefix(prefix))[0].casefold() for name in series}
        return prefix if any(clock.casefold() in inner for clock in self.request.clocks) else ""

    def _choose(self, entries: list[_Entry]) -> list[_Entry]:
        chosen = {
            entry for entry in entries if self._is_needed(entry.name) or self._goes_by_rows(entry)
        }
        self.budget.reserve(sum(entry.size for entry in chosen))
        room = self.budget.room if self.request.everything else min(self.budget.room, SPARE_VALUES)
        left_out = []
        for entry in sorted(entries, key=lambda entry: entry.size):
            if entry in chosen:
                continue
            if entry.size <= room and math.prod(entry.shape[1:]) <= MAX_SPARE_WIDTH:
                chosen.add(entry)
                room -= entry.size
                self.budget.reserve(entry.size)
            else:
                self.skipped.append(entry.name)
                left_out.append(f"{entry.name} {entry.shape}")
        if left_out and self.request.everything:
            self.notes.append(f"too large or wide to read unless mapped: {listing(left_out)}")
        return [entry for entry in entries if entry in chosen]

    def _error(self, name: str, flaw: Flaw) -> InputError:
        return InputError(f"{self.path}, {name!r}", *flaw)


def lists_joints(name: str, shape: Shape) -> bool:
    """Whether a text array's name and shape suggest the joints' names."""
    return bool(_JOINT_LIST.fullmatch(name)) and 0 < math.prod(shape) <= MAX_JOINT_NAMES


def as_text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def _as_floats(array: NDArray[Any]) -> Floats:
    """Dates and durations become seconds."""
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "s")
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    with np.errstate(invalid="ignore", over="ignore"):
        return array.astype(np.float64, copy=False)


def _field(block: NDArray[Any], fields: FieldPath) -> NDArray[Any]:
    for field in fields:
        block = block[field]
    return block
