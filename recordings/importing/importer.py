"""Applies a mapping to a reader's tables, giving a Recording."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.notes import Note
from gapmeter.core.spelling import command
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.importing.clock import Order, find_clock, order_rows, read_stamps
from gapmeter.recordings.importing.columns import Pick, channel_values, is_ignored, pick_columns
from gapmeter.recordings.importing.misspellings import refuse_misspellings
from gapmeter.recordings.importing.motor_side import to_joint_side
from gapmeter.recordings.mapping import Frames, LogMapping, Source
from gapmeter.recordings.readers.table import Table, is_fact, without_index
from gapmeter.recordings.recording import (
    ANGULAR,
    COMMANDED,
    DRIVING,
    EULER,
    GAINS,
    LINEAR,
    QUATERNION,
    Channel,
    Condition,
    Recording,
    compacted,
    split_channel,
)
from gapmeter.recordings.tabular import Facts, is_one_text


def import_tables(path: Path, name: str, tables: list[Table], mapping: LogMapping) -> Recording:
    picks = pick_columns(tables, mapping)
    reader = _ChannelReader(mapping, tables)
    by_clock: dict[tuple[Table, Source | None], dict[str, Pick]] = defaultdict(dict)
    for channel, pick in picks.items():
        by_clock[pick.table, pick.source.clock][channel] = pick
    for (table, clock), group in by_clock.items():
        reader.add(table, clock, group)
    facts = reader.facts(path)
    unused = {table: reader.unused(table) for table in tables}
    for table in tables:
        refuse_misspellings(table, mapping, unused[table], picks)
    left_out = [*(c for table in tables for c in unused[table]), *reader.skipped()]
    channels = {key: reader.channels[key] for key in picks if key in reader.channels}
    if not channels:
        remarks = "".join(f"; {note}" for table in tables for note in table.notes)
        raise InputError(
            path,
            f"no column holds a known channel (found {listing(left_out, 8) or 'only the time'}"
            f"{remarks})",
            "Call columns <joint>.position and <joint>.target, or map them under [log] in a "
            f"robot.toml; {command('init')} drafts one",
        )
    _clip_to_episode(channels, picks)
    _spread_gains(channels, facts.conditions)
    relative = _make_targets_absolute(channels, picks, mapping, path)
    to_joint_side(channels, mapping, path)
    for body, frames in mapping.frames.items():
        _to_own_frames(channels, body, frames, path)
    notes = [*dict.fromkeys(note for table in tables for note in table.notes), *reader.notes()]
    if relative:
        notes.append(f"the measured position is added to the targets of {listing(relative)}")
    lacking = [item.column for key, item in mapping.channels.items() if key not in picks]
    if any(lacking):
        notes.append(
            f"mapped, but not in this log: {listing(dict.fromkeys(filter(None, lacking)))}"
        )
    if left_out:
        unused_names = listing(dict.fromkeys(left_out), 8)
        notes.append(Note(f"unused columns: {unused_names}", "unused_columns"))
    if "{kp}" in mapping.file_name and not any(key.endswith(".kp") for key in channels):
        notes.append(f"its name does not fit {mapping.file_name!r}, so it gives no gains")
    findings = [replace(item, channels=tuple(on)) for item, on in reader.findings.items()]
    from_format = (finding for table in tables for finding in table.findings)
    findings += filter(None, (_unresolved(finding, picks, mapping) for finding in from_format))
    findings += _undriven(channels) if mapping.powered else ()
    run = Recording(
        name,
        channels,
        source=str(path),
        notes=tuple(notes),
        findings=tuple(findings),
        mapped=mapping.converts,
    )
    return facts.onto(run)


class _ChannelReader:
    """Channels as they are read. Each keeps the stamps at which it has a value."""

    def __init__(self, mapping: LogMapping, tables: list[Table]) -> None:
        self._mapping, self._tables = mapping, tables
        self._used: dict[Path, set[str]] = defaultdict(set)
        self._gaps: list[str] = []
        self._empty: list[str] = []
        self.channels: dict[str, Channel] = {}
        self.findings: dict[Finding, list[str]] = defaultdict(list)

    def add(self, table: Table, clock: Source | None, picks: dict[str, Pick]) -> None:
        stamps = self._stamps(table, clock, picks)
        is_kept = np.arange(len(stamps)) >= self._mapping.skip_rows
        stamped = np.isfinite(stamps) & is_kept
        orders: dict[bytes, Order] = {}
        for name, pick in picks.items():
            self._used[table.path].add(pick.column)
            values, unit = channel_values(name, pick, self._mapping, len(stamps))
            present = np.isfinite(values)
            if len(present) < len(stamps) and present.any():  # One gain for the whole run.
                self.channels[name] = Channel(stamps[stamped][:1], values)
                continue
            present = present & is_kept
            if not (present & stamped).any():
                self._empty.append(name)
                continue
            key = np.packbits(present).tobytes()
            if key not in orders:
                orders[key] = order_rows(stamps, np.flatnonzero(present), table.path, table.place)
            order = orders[key]
            is_whole = len(order.rows) == len(stamps) and not order.findings
            values = values if is_whole else values[order.rows]
            self.channels[name] = Channel(order.time, compacted(values), unit)
            for finding in order.findings:
                self.findings[self._located(finding, table)].append(name)
            if (missing := stamped & ~present).any():
                first = table.place(int(missing.argmax()))
                self._gaps.append(f"{name} ({int(missing.sum())}, from {first})")

    def _stamps(self, table: Table, own: Source | None, picks: dict[str, Pick]) -> Floats:
        mapping = self._mapping
        if mapping.rate and own is None:
            shapes = (table.read(pick.column).shape for pick in picks.values())
            return np.arange(max(max(shape, default=1) for shape in shapes)) / mapping.rate
        clock = find_clock(table, own, mapping)
        self._used[table.path].add(clock.column)
        stamps = read_stamps(clock)
        if np.isfinite(stamps).sum() < (1 if table.clock else 2):
            problem = "needs two or more rows with rising time stamps"
            raise InputError(table.path, problem, "Check the time column")
        return stamps

    def _located(self, finding: Finding, table: Table) -> Finding:
        in_same_file = sum(other.path == table.path for other in self._tables)
        if in_same_file == len(self._tables) and (in_same_file == 1 or not table.clock):
            return finding
        prefix = table.clock if table.clock and in_same_file > 1 else table.path.name
        return replace(finding, message=f"{prefix}: {finding.message}")

    def facts(self, path: Path) -> Facts:
        facts = Facts(dict(self._mapping.numbers_in_name(path)))
        for table in self._tables:
            facts.conditions |= table.conditions
            for column in filter(is_fact, table.columns):
                is_readable = column not in table.faults or is_one_text(table, column)
                if is_readable and not is_ignored(column, self._mapping):
                    facts.read(table, column)
                    self._used[table.path].add(column)
        return facts

    def unused(self, table: Table) -> list[str]:
        used = self._used[table.path] | set(
            map(without_index, self._used[table.path] - table.columns.keys())
        )
        return [
            column
            for column in table.columns
            if column not in used and column != table.clock and "/@" not in column
            if not is_ignored(column, self._mapping)
        ]

    def skipped(self) -> list[str]:
        names = (name for table in self._tables for name in table.skipped)
        return [name for name in names if not is_ignored(name, self._mapping)]

    def notes(self) -> list[str]:
        notes = []
        if self._gaps:
            notes.append(
                f"empty or NaN cells in {listing(self._gaps)}: a missing measurement is neither "
                "scored nor started from, and a missing command holds the one before"
            )
        if self._empty:
            notes.append(f"columns with no values count as absent: {listing(self._empty)}")
        return notes


def _unresolved(finding: Finding, picks: dict[str, Pick], mapping: LogMapping) -> Finding | None:
    """A mapping resolves a finding on the channels that it maps. Any command resolves the rest."""
    parts = list(map(split_channel, picks))
    if not finding.channels:
        is_resolved = any(quantity in COMMANDED for _, quantity in parts)
        return None if is_resolved else replace(finding, channels=tuple(picks))
    names = (
        f"{mapping.model_name(j)}.{quantity}"
        for j, quantity in map(split_channel, finding.channels)
    )
    mapped = {name for name, pick in picks.items() if pick.source.column}
    unresolved = tuple(name for name in names if name not in mapped)
    return replace(finding, channels=unresolved) if unresolved else None


def _undriven(channels: dict[str, Channel]) -> list[Finding]:
    quantities = {split_channel(name)[1] for name, own in channels.items() if own.values.any()}
    if quantities & {"effort", *DRIVING}:
        return []
    return [
        Finding(
            "uncommanded",
            tuple(name for name in channels if name.endswith(".position")),
            "the motors were on, but no torque or command is mapped, or it is zero throughout",
            "Choose the torque column, as `effort` under [log.columns] in robot.toml. If the "
            "motors were off, take `powered` out of [log]",
            stops=True,
        )
    ]


def _clip_to_episode(channels: dict[str, Channel], picks: dict[str, Pick]) -> None:
    """Channels on rows that name no episode keep the time of those that do. In place."""
    uncut = {n for n in channels if without_index(picks[n].column) in picks[n].table.uncut}
    spans = [item.time[[0, -1]] for name, item in channels.items() if name not in uncut]
    for name in uncut if spans and any(pick.table.episode for pick in picks.values()) else ():
        channels[name] = channels[name].between(np.min(spans), np.max(spans))


def _make_targets_absolute(
    channels: dict[str, Channel], picks: dict[str, Pick], mapping: LogMapping, path: Path
) -> list[str]:
    """In place. Returns the joints whose targets were relative."""
    joints = [owner for owner, quantity in map(split_channel, channels) if quantity == "target"]
    joints = list(filter(mapping.is_relative, joints))
    for joint in joints:
        names = f"{joint}.target", f"{joint}.position"
        if names[1] not in channels:
            raise InputError(
                path,
                f"the targets of {joint} are relative, but its position is not logged",
                "Map its position, or list the other joints in `relative_targets` in robot.toml",
            )
        step, position = (channels[name] for name in names)
        if len({(picks[name].table, picks[name].source.clock) for name in names}) == 1:
            origin = position.at(step.time)
        else:  # The controller knew only the last reading.
            origin = position.held(step.time)
        channels[names[0]] = replace(step, values=step.values + origin)
    return joints


def _spread_gains(channels: dict[str, Channel], conditions: dict[str, Condition]) -> None:
    """A gain among the conditions is that of every joint with a target."""
    for gain in GAINS:
        if isinstance(conditions.get(gain), float):
            value = np.array([conditions.pop(gain)])
            for name, channel in list(channels.items()):
                owner, quantity = split_channel(name)
                if quantity == "target":
                    channels.setdefault(f"{owner}.{gain}", Channel(channel.time[:1], value))


def _to_own_frames(channels: dict[str, Channel], body: str, frames: Frames, where: object) -> None:
    """Brings a floating body's channels from the frames that a log declares. In place."""

    def read(group: Sequence[str], time: Floats | None = None) -> tuple[Floats, Floats]:
        parts = [channels[f"{body}.{name}"] for name in group]
        time = parts[0].time if time is None else time
        return time, np.column_stack([np.interp(time, part.time, part.values) for part in parts])

    def write(group: Sequence[str], time: Floats, values: Floats) -> None:
        for name, column in zip(group, values.T, strict=True):
            channels[f"{body}.{name}"] = Channel(time, column)

    def has(group: Sequence[str]) -> bool:
        return all(f"{body}.{name}" in channels for name in group)

    if has(EULER):
        time, angles = read(EULER)
        write(QUATERNION, time, quaternions.from_euler(angles))
    for name in EULER:
        channels.pop(f"{body}.{name}", None)
    for group, is_other in (
        (LINEAR, frames.linear == "body"),
        (ANGULAR, frames.angular == "world"),
    ):
        if not (is_other and has(group)):
            continue
        if not has(QUATERNION):
            problem = f"the frame of {body}'s velocity cannot be changed without its orientation"
            raise InputError(where, problem, "Map its `quaternion` or `euler` too")
        (time, vectors), (stamps, turns) = read(group), read(QUATERNION)
        turns = np.column_stack(
            [np.interp(time, stamps, x) for x in quaternions.continuous(turns).T]
        )
        with np.errstate(invalid="ignore"):
            turns = np.nan_to_num(quaternions.normalised(turns))
        turns = turns if group == LINEAR else quaternions.inverse(turns)
        write(group, time, quaternions.rotate(turns, vectors))
