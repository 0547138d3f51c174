"""Decides which column of which table gives each channel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from gapmeter.core.errors import InputError
from gapmeter.recordings.mapping import LogMapping, Source, starred_part
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.recording import as_channel, split_channel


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
    for column, channel in named.items():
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
