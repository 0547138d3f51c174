"""Reads the [log] table of robot.toml. See docs/reference/robot.md."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gapmeter.core.errors import suggest
from gapmeter.core.names import select
from gapmeter.core.settings import Section
from gapmeter.recordings.mapping import FIELD_OR_STAR, Frames, LogMapping, Source
from gapmeter.recordings.recording import (
    ACCELERATION,
    ANGULAR,
    DOWN,
    EULER,
    JOINT_QUANTITIES,
    LINEAR,
    POSITION,
    QUATERNION,
    as_channel,
    split_channel,
)
from gapmeter.recordings.transmissions import Transmission

MAX_FILE_NAME_FIELDS = 8
_FIELDS = ("{joint}", "{index}", "{number}")
_CLOCK_KEYS = ("column", "scale", "offset", "unit")
_SOURCE_KEYS = (*_CLOCK_KEYS, "time", "file")
_SLICE = re.compile(r"(.+)\[(\d{1,4}):(\d{1,4})(?::([1-9]\d{0,3}))?\]")
# Each key of a floating body, with its channels and what it must declare.
_BODY_KEYS: dict[str, tuple[tuple[str, ...], str]] = {
    "position": (POSITION, ""),
    "quaternion": (QUATERNION, "order"),
    "euler": (EULER, ""),
    "gravity": (DOWN, ""),
    "linear_velocity": (LINEAR, "frame"),
    "angular_velocity": (ANGULAR, "frame"),
    "acceleration": (ACCELERATION, ""),
}


def parse_mapping(
    section: Section,
    model_joints: Collection[str] | None = None,
    transmissions: Sequence[Transmission] = (),
) -> LogMapping:
    """Joint names are checked against the model's, if there is a model."""
    section = section.allowing(
        *("time", "rate", "joints", "names", "columns", "channels"),
        *("signs", "offsets", "ignore", "file_name", "skip_rows", "base", "bodies"),
        *("relative_targets", "episode", "powered"),
    )
    joints, names = _joints_and_names(section)
    channels = dict(_by_quantity(section, joints, names))
    for channel, source in _by_channel(section):
        channels[channel] = _in_place_of(channels.get(channel, source), source)
    bodies = section.section("bodies")
    tables = {name: bodies.section(name) for name in bodies.entries}
    frames = {}
    for name, table in (tables | {"base": section.section("base")}).items():
        body_channels, frames[name] = _body(name, table)
        channels |= body_channels
    logged = tuple(item for item in transmissions if item.logs_motors)
    pairs = [pair for item in logged for pair in zip(item.motors, item.joints, strict=True)]
    pairs += zip(names, joints, strict=True)
    mapping = LogMapping(
        time=_source(section, "time", _CLOCK_KEYS) if "time" in section else Source(),
        rate=section.optional_number("rate"),
        channels=channels,
        joints={name.casefold(): joint for name, joint in pairs},
        transmissions=logged,
        signs=_by_glob(section, "signs", model_joints),
        offsets=_by_glob(section, "offsets", model_joints),
        ignore=section.texts("ignore"),
        file_name=section.text("file_name", ""),
        frames=frames,
        skip_rows=max(int(section.number("skip_rows", 0)), 0),
        episode=section.text("episode", ""),
        powered=section.flag("powered", False),
        relative_targets=_relative_targets(section, model_joints),
    )
    _check(section, mapping)
    if model_joints is not None:
        owners = [owner for owner, kind in map(split_channel, channels) if kind in JOINT_QUANTITIES]
        for joint in (*joints, *owners):
            if joint and joint not in model_joints:
                key = "joints" if joint in joints else "channels"
                cure = suggest(joint, model_joints)
                raise section.error(key, f"the model has no joint {joint!r}", cure)
    return mapping


def _check(section: Section, mapping: LogMapping) -> None:
    if mapping.rate is not None and not 1e-3 <= mapping.rate <= 1e7:
        raise section.error("rate", f"{mapping.rate:g} cannot be used", "Give rows a second")
    if len(FIELD_OR_STAR.findall(mapping.file_name)) > MAX_FILE_NAME_FIELDS:
        raise section.error(
            "file_name", f"more than {MAX_FILE_NAME_FIELDS} fields and stars", "Use fewer"
        )
    if any(abs(sign) != 1 for sign in mapping.signs.values()):
        raise section.error("signs", "a sign is 1 or -1", "Give other factors as a `scale`")
    if len({pattern.count("*") for pattern in mapping.files}) > 1 or any(
        pattern.count("*") > 1 or "/" in pattern or "\\" in pattern for pattern in mapping.files
    ):
        raise section.error(
            "",
            f"the files {', '.join(mapping.files)} cannot be paired",
            "Give names without a folder, each with one * for the part that they share, or none",
        )


def _joints_and_names(section: Section) -> tuple[tuple[str, ...], tuple[str, ...]]:
    joints, names = section.texts("joints"), section.texts("names")
    named = [joint for joint in joints if joint]
    if len(set(named)) < len(named):
        raise section.error("joints", "names a joint twice", "List each once, in the log's order")
    if names and (len(names) != len(joints) or len(set(names)) < len(names)):
        raise section.error("names", f"is not {len(joints)} names", "Give one for each of `joints`")
    return joints, names or joints


def _by_quantity(
    section: Section, joints: tuple[str, ...], names: tuple[str, ...]
) -> Iterator[tuple[str, Source]]:
    columns = section.section("columns").allowing(*JOINT_QUANTITIES)
    if columns.entries and not joints:
        raise section.error("", "'joints' is missing", "List the joints in the log's order")
    for quantity in columns.entries:
        entry = _entry(columns, quantity, _SOURCE_KEYS)
        is_listed = isinstance(entry.entries.get("column"), list)
        for index, joint in enumerate(joints):
            source = _parsed(_for_joint(entry, index, len(joints)))
            column = source.column
            for field, value in zip(_FIELDS[::-1], (index + 1, index, names[index]), strict=True):
                column = column.replace(field, str(value))
            is_shared = column and column == source.column and not is_listed
            place = (index, len(joints)) if is_shared else (0, 1)
            if joint:
                yield f"{joint}.{quantity}", replace(source, column=column, place=place)


def _for_joint(entry: Section, index: int, joint_count: int) -> Section:
    """Any value may be a list with one item a joint."""
    own = dict(entry.entries)
    for key, value in entry.entries.items():
        if isinstance(value, list):
            if len(value) != joint_count:
                cure = f"Give one value, or {joint_count}"
                raise entry.error(key, f"{value!r} is not a list of {joint_count}", cure)
            own[key] = value[index]
    return replace(entry, entries=own)


def _by_channel(section: Section) -> Iterator[tuple[str, Source]]:
    table = section.section("channels")
    entries: dict[str, object] = {}
    for key, value in table.entries.items():  # TOML nests `knee.position` unless it is quoted.
        is_nested = as_channel(key) is None and isinstance(value, dict)
        entries |= {f"{key}.{q}": item for q, item in value.items()} if is_nested else {key: value}
    table = replace(table, entries=entries)
    for key in entries:
        channel = as_channel(key)
        if channel is None:
            cure = f"Write <joint>.<quantity>. {suggest(split_channel(key)[1], JOINT_QUANTITIES)}"
            raise table.error(key, "is not a channel", cure)
        yield channel, _source(table, key, _SOURCE_KEYS)


def _in_place_of(earlier: Source, source: Source) -> Source:
    """An entry that names no column only converts the one that the channel has."""
    if source.column:
        return source
    file, clock = source.file or earlier.file, source.clock or earlier.clock
    return replace(source, column=earlier.column, place=earlier.place, file=file, clock=clock)


def _entry(parent: Section, key: str, keys: tuple[str, ...]) -> Section:
    """A bare name stands for a table with only a column."""
    value = parent.entries[key]
    table = value if isinstance(value, dict) else {"column": value}
    entry = replace(parent, entries={key: table}).section(key).allowing(*keys)
    if match := _SLICE.fullmatch(str(entry.entries.get("column"))):
        places = range(int(match[2]), int(match[3]), int(match[4] or 1))
        columns = [f"{match[1]}[{place}]" for place in places]
        return replace(entry, entries={**entry.entries, "column": columns})
    return entry


def _body(name: str, table: Section) -> tuple[dict[str, Source], Frames]:
    """Nothing is assumed of a quaternion's order or a velocity's frame: logs differ in both."""
    table = table.allowing(*_BODY_KEYS)
    channels, stated = {}, {}
    for key in table.entries:
        quantities, extra = _BODY_KEYS[key]
        entry = _entry(table, key, (*_SOURCE_KEYS, *filter(None, [extra])))
        if extra == "frame":
            stated[key.removesuffix("_velocity")] = entry.choice("frame", ("world", "body"))
        elif extra == "order":
            quantities = tuple(f"q{axis}" for axis in entry.choice("order", ("wxyz", "xyzw")))
        for index, quantity in enumerate(quantities):
            source = _parsed(_for_joint(entry, index, len(quantities)))
            is_array = not isinstance(entry.entries.get("column"), list)
            place = (index, len(quantities)) if is_array else (0, 1)
            channels[f"{name}.{quantity}"] = replace(source, place=place)
    return channels, Frames(**stated)


def _source(parent: Section, key: str, keys: tuple[str, ...]) -> Source:
    return _parsed(_entry(parent, key, keys))


def _parsed(entry: Section) -> Source:
    if entry.optional_number("scale") == 0:
        raise entry.error("scale", "0 would erase the column", "Give another factor")
    return Source(
        column=entry.text("column", ""),
        scale=entry.optional_number("scale"),
        offset=entry.number("offset", 0.0),
        unit=entry.text("unit", ""),
        clock=_source(entry, "time", _CLOCK_KEYS) if "time" in entry else None,
        file=entry.text("file", ""),
    )


def _relative_targets(section: Section, joints: Collection[str] | None) -> tuple[str, ...]:
    key = "relative_targets"
    if not isinstance(section.entries.get(key), list | str):
        return ("*",) if section.flag(key, False) else ()
    for pattern in section.texts(key):
        if joints is not None and not select(pattern, joints):
            cure = f"Write true without quotes, or list joints. {suggest(pattern, joints)}"
            raise section.error(key, f"{pattern!r} matches no joint", cure)
    return section.texts(key)


def _by_glob(section: Section, key: str, joints: Collection[str] | None) -> dict[str, float]:
    table = section.section(key).flattened()
    for pattern in table.entries:
        if joints is not None and not select(pattern, joints):
            raise table.error(pattern, "matches no joint", suggest(pattern, joints))
    return {pattern: table.number(pattern) for pattern in table.entries}
