"""Recognises the same data under another name, in another format or with fewer digits."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.recordings.recording import (
    COMMANDED,
    DOWN,
    POSITION,
    QUATERNION,
    Channel,
    Recording,
    split_channel,
)

_STATE = ("position", *POSITION, *QUATERNION, *DOWN)
# The most that saving can have rounded a state: to six digits, or to a tenth of a degree.
_RELATIVE_ROUNDING, _MAX_ROUNDING = 1e-5, 1e-3
_STAMP_ROUNDING = 1e-5
_PROBES, _SAMPLE, _MIN_VALUES, _END_ROWS = 32, 4096, 10, 100
Item = TypeVar("Item")


class MeasuredMotion:
    """A run's measured state, whatever its channels are called."""

    def __init__(self, run: Recording) -> None:
        names = [name for name in run.channels if split_channel(name)[1] in _STATE]
        self.channels = [run.channels[n] for n in sorted(names or run.channels, key=str.casefold)]
        self.rows = tuple(len(channel.values) for channel in self.channels)
        self.rounding = np.array([_rounding(channel.values) for channel in self.channels])
        probes = [channel.values[_probe_rows(len(channel.values))] for channel in self.channels]
        self.probes = np.reshape(probes, (-1, _PROBES))
        self.low = np.array([channel.values.min() for channel in self.channels])
        self.high = np.array([channel.values.max() for channel in self.channels])

    def equals(self, other: "MeasuredMotion") -> bool:
        if self.rows != other.rows:
            return False
        tolerance = self._tolerance(other)
        triples = zip(self.channels, other.channels, tolerance, strict=False)
        return bool((tolerance >= np.abs(self.probes - other.probes).T).all()) and all(
            np.abs(own.values - theirs.values).max() <= margin for own, theirs, margin in triples
        )

    def span_in(self, other: "MeasuredMotion") -> tuple[float, float] | None:
        """From when to when `other` holds all of this motion, if it does and something moves."""
        if len(self.rows) != len(other.rows) or not self.rows:
            return None
        tolerance = self._tolerance(other)
        if ((self.low < other.low - tolerance) | (self.high > other.high + tolerance)).any():
            return None
        lead = int((self.high - self.low).argmax())
        places = _matching_starts(
            self.channels[lead].values, other.channels[lead].values, tolerance[lead]
        )
        for first in places if self.moves else ():
            span = other.channels[lead].time[[first, first + self.rows[lead] - 1]]
            triples = zip(self.channels, other.channels, tolerance, strict=True)
            shift = span[0] - self.channels[lead].time[0]
            if all(_is_within(own, whole, shift, margin) for own, whole, margin in triples):
                return float(span[0]), float(span[1])
        return None

    def overlap_with(self, other: "MeasuredMotion") -> tuple[float, float] | None:
        """From when to when `other` holds all of this motion, or one end of it up to its own."""
        if (span := self.span_in(other)) or min(self.rows, default=0) < 2 * _END_ROWS:
            return span
        (start, end), (head, tail) = self._times, self._ends
        if span := head.span_in(other):
            return self._between(start, start + other._times[1] - span[0]).span_in(other)
        if span := tail.span_in(other):
            return self._between(end - span[1] + other._times[0], end).span_in(other)
        return None

    @property
    def _times(self) -> tuple[float, float]:
        return float(self.channels[0].time[0]), float(self.channels[0].time[-1])

    @cached_property
    def _ends(self) -> tuple["MeasuredMotion", "MeasuredMotion"]:
        time = self.channels[0].time
        return self._between(time[0], time[_END_ROWS]), self._between(time[-_END_ROWS], time[-1])

    def _between(self, start: float, end: float) -> "MeasuredMotion":
        parts = (
            own.between(start + _STAMP_ROUNDING, end + _STAMP_ROUNDING) for own in self.channels
        )
        return MeasuredMotion(
            Recording("", {f"{place:04}": part for place, part in enumerate(parts)})
        )

    @cached_property
    def moves(self) -> bool:
        """A few steps of an encoder could occur in any run."""
        return any(len(np.unique(probes)) >= _MIN_VALUES for probes in self.probes)

    def _tolerance(self, other: "MeasuredMotion") -> Floats:
        tolerance: Floats = np.maximum(self.rounding, other.rounding)
        return tolerance


class DuplicateIndex(Generic[Item]):
    """Remembers an item for each distinct run and, of its data, only the measured state."""

    def __init__(self) -> None:
        self._by_shape: dict[object, list[tuple[float, _Fingerprint, Item]]] = defaultdict(list)

    def setdefault(self, run: Recording, item: Item, is_trial: bool) -> Item:
        """The item of an earlier copy of the run, or else the one given.

        A simulator moves alike in trials that are alike, so those differ by their names too.
        """
        fingerprint = _Fingerprint(run)
        motion = fingerprint.motion
        name = run.name if run.simulated and is_trial else ""
        if name:  # They may be very many, and their names and probes tell enough.
            motion.channels = []
        known = self._by_shape[motion.rows, name]
        with np.errstate(all="ignore"):
            centre = float(np.nan_to_num(motion.probes.sum() / max(motion.probes.size, 1)))
        margin = 2 * motion.rounding.max(initial=_MAX_ROUNDING)
        first = bisect_left(known, centre - margin, key=lambda entry: entry[0])
        last = bisect_right(known, centre + margin, key=lambda entry: entry[0])
        for _, other, earlier in known[first:last]:
            if fingerprint.equals(other):
                return earlier
        insort(known, (centre, fingerprint, item), key=lambda entry: entry[0])
        return item


def each_once(runs: list[Recording]) -> list[Recording]:
    """Of copies, the one with the most channels stays, with all that the others say of the run."""
    if len(runs) < 2:
        return runs
    seen = DuplicateIndex[int]()
    copies = defaultdict(list)
    for index, run in enumerate(runs):
        copies[seen.setdefault(run, index, run.outcome is not None)].append(run)
    return list(map(_merged, copies.values()))


def _merged(copies: list[Recording]) -> Recording:
    if len(copies) == 1:
        return copies[0]
    kept = max(copies, key=lambda run: len(run.channels))
    outcomes = [run.outcome for run in copies if run.outcome is not None]
    others = ", ".join(run.file or run.name for run in copies[:4] if run is not kept) or kept.name
    return replace(
        kept,
        conditions={key: value for run in copies for key, value in run.conditions.items()},
        outcome=all(outcomes) if outcomes else None,
        simulated=any(run.simulated for run in copies),
        notes=(*kept.notes, f"counted once, though the same data is also in {others}"),
        findings=kept.findings or next((run.findings for run in copies if run.findings), ()),
        aborted=next((run.aborted for run in copies if run.aborted), ""),
    )


class _Fingerprint:
    """The same motion under other commands or conditions is another experiment."""

    def __init__(self, run: Recording) -> None:
        self.motion = MeasuredMotion(run)
        self._facts: dict[object, object] = {}
        self._facts.update(run.conditions.items())
        for name, channel in run.channels.items():
            if split_channel(name)[1] in COMMANDED:
                for summary in (np.min, np.max):
                    self._facts[name.casefold(), summary] = float(summary(channel.values))

    def equals(self, other: "_Fingerprint") -> bool:
        shared = self._facts.keys() & other._facts.keys()
        return (
            self.motion.equals(other.motion)
            and self._has_same_stamps(other)
            and all(
                _agree(self._facts[key], other._facts[key], isinstance(key, tuple))
                for key in shared
            )
        )

    def _has_same_stamps(self, other: "_Fingerprint") -> bool:
        """Two trials of a robot that stands still may differ in their stamps alone."""
        pairs = zip(self.motion.channels[:1], other.motion.channels, strict=False)
        return self.motion.moves or all(
            np.ptp(own.time - theirs.time) <= _STAMP_ROUNDING for own, theirs in pairs
        )


def _agree(one: object, other: object, is_rounded: bool) -> bool:
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(
            one, other, rel_tol=_RELATIVE_ROUNDING, abs_tol=_MAX_ROUNDING * is_rounded
        )
    return one == other or isinstance(one, str) != isinstance(other, str)


def _rounding(values: Floats) -> float:
    """Half the least step between two values: another run on the same encoder differs by more."""
    distinct = np.unique(values[:: len(values) // _SAMPLE + 1])
    half_step = 0.501 * np.diff(distinct).min(initial=np.inf)
    return float(
        min(half_step, _MAX_ROUNDING) + _RELATIVE_ROUNDING * np.abs(distinct[[0, -1]]).max()
    )


def _probe_rows(rows: int) -> Ints:
    return np.arange(_PROBES) * rows // _PROBES


def _matching_starts(part: Floats, whole: Floats, tolerance: float) -> list[int]:
    """The rows of `whole` from which it agrees with `part` at a few probes."""
    places = np.arange(len(whole) - len(part) + 1)
    for row in (part.argmax(), part.argmin(), *_probe_rows(len(part))):
        places = places[np.abs(whole[places + row] - part[row]) <= tolerance]
        if not len(places):
            break
    return [int(place) for place in places[:_PROBES]]


def _is_within(part: Channel, whole: Channel, shift: float, tolerance: float) -> bool:
    first = int(np.abs(whole.time - (part.time[0] + shift)).argmin())
    values = whole.values[first : first + len(part.values)]
    return len(values) == len(part.values) and bool(np.abs(values - part.values).max() <= tolerance)
