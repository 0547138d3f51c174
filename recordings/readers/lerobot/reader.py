"""Reads a LeRobot data set (v2.0, v2.1, v3.0): one table for each episode, without its videos."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import count
from gapmeter.recordings.readers.array_catalog import SPARE_VALUES
from gapmeter.recordings.readers.array_files import Flaw, check_size
from gapmeter.recordings.readers.lerobot.layout import (
    DOWNLOAD_AGAIN,
    FEWER_EPISODES,
    INFO,
    MAX_EPISODES,
    MAX_NAMED_ELEMENTS,
    Info,
    check_episode_count,
    data_files,
    find_root,
    read_info,
)
from gapmeter.recordings.readers.parquet import Column, open_parquet
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.recording import Condition

CLOCK, _FRAME, _EPISODE = "timestamp", "frame_index", "episode_index"
_BOOKKEEPING = (_FRAME, _EPISODE, "index", "task_index")
_UNITS_NOTE = (
    "LeRobot states no units, so only robot.toml converts any; its SO-100 and SO-101 arms log "
    "degrees or -100 to 100 of the calibrated range, and their gripper 0 to 100"
)

# An element's suffix says what it holds. Without one, its feature does.
_SUFFIXES = {
    **dict.fromkeys(("pos", "position", "q"), "position"),
    **dict.fromkeys(("vel", "velocity", "dq"), "velocity"),
    **dict.fromkeys(("torque", "effort", "eff", "tau"), "effort"),
}
_FEATURES = {
    "observation.state": "position",
    "observation.velocity": "velocity",
    "observation.effort": "effort",
    "observation.torque": "effort",
    "action": "position",
    "action.velocity": "velocity",
    "action.effort": "effort",
    "action.torque": "effort",
}
_COMMANDS = {"position": "target", "velocity": "target_velocity", "effort": "feedforward"}


def is_lerobot(path: Path) -> bool:
    return find_root(path) is not None


def read_lerobot(path: Path, request: Request) -> list[Table]:
    root = find_root(path)
    if root is None:
        raise InputError(path, f"is no LeRobot data set, as it has no {INFO}", "Name its folder")
    info = read_info(root / INFO)
    files = data_files(root, info) if path.is_dir() else [path]
    features, total = _choose_features(path, files, info, request)
    loaded = 0

    def reserve(values: int) -> None:
        nonlocal total
        total += values
        check_size(path, total, FEWER_EPISODES)

    def advance(values: int) -> None:
        nonlocal loaded
        loaded += values
        request.progress(min(1.0, loaded / max(total, 1)))

    episodes: dict[int, tuple[Path, dict[str, Floats]]] = {}
    for file in files:
        for number, arrays in _episodes(file, _read_file(file, features, reserve, advance), info):
            if number in episodes:
                problem = f"holds episode {number}, as does {episodes[number][0].name}"
                raise InputError(file, problem, "Remove one, or name the files one at a time")
            episodes[number] = file, arrays
        check_episode_count(path, len(episodes))
    if not episodes:
        raise InputError(path, "holds no frames", DOWNLOAD_AGAIN)
    notes = [] if request.has_units else [_UNITS_NOTE]
    if path.is_dir() and info.episode_count not in (None, len(episodes)):
        notes.append(
            f"the data files hold {count(len(episodes), 'episode')}, "
            f"where {INFO.as_posix()} counts {info.episode_count}"
        )
    return [_table(*episodes[number], number, info, request, notes) for number in sorted(episodes)]


def _choose_features(
    path: Path, files: list[Path], info: Info, request: Request
) -> tuple[set[str], int]:
    """The features to load and their number of values, from the files' footers alone."""
    named = {
        name.partition("/")[0] for name in (*request.named, *map(str.casefold, request.clocks))
    }
    sizes: dict[str, int] = {}
    needed = {CLOCK, _FRAME, _EPISODE}
    needed |= {name for name in info.elements if name in _FEATURES or name.casefold() in named}
    too_wide = set()
    for file in files:
        with open_parquet(file) as parquet:
            for column in filter(_is_numeric, parquet.columns()):
                sizes[column.name] = sizes.get(column.name, 0) + math.prod(column.shape)
                if math.prod(column.shape[1:]) > MAX_NAMED_ELEMENTS:
                    too_wide.add(column.name)
        check_size(path, sum(sizes.get(name, 0) for name in needed), FEWER_EPISODES)
    spare = (sizes.keys() & info.elements.keys()) - needed - too_wide - set(_BOOKKEEPING)
    if request.everything or sum(sizes[name] for name in spare) <= SPARE_VALUES:
        needed |= spare
    total = sum(sizes.get(name, 0) for name in needed)
    check_size(path, total, FEWER_EPISODES)
    return needed, total


def _is_numeric(column: Column) -> bool:
    return column.content in ("numbers", "seconds")


def _read_file(
    file: Path, features: set[str], reserve: Callable[[int], None], advance: Callable[[int], None]
) -> dict[str, Floats]:
    arrays = {}
    with open_parquet(file) as parquet:
        for column in filter(_is_numeric, parquet.columns()):
            if column.name in features:
                values = parquet.read(column, reserve, advance)
                if not isinstance(values, Flaw):
                    arrays[column.name] = values
                elif column.name in _FEATURES:
                    raise InputError(f"{file}, {column.name!r}", *values)
    for name in (CLOCK, _FRAME, _EPISODE):
        if name not in arrays or arrays[name].size != len(arrays[name]):
            raise InputError(file, f"has no column {name!r} of one number a row", DOWNLOAD_AGAIN)
        arrays[name] = arrays[name].ravel()
    return arrays


def _episodes(
    file: Path, arrays: dict[str, Floats], info: Info
) -> Iterator[tuple[int, dict[str, Floats]]]:
    numbers = arrays[_EPISODE]
    if not len(numbers):
        return
    # Before v3 the file's name decides; tools that merge data sets leave the column as it was.
    if info.version != "v3.0" and (match := re.fullmatch(r"episode_(\d{1,9})", file.stem)):
        yield int(match[1]), arrays
        return
    if not np.isfinite(numbers).all():
        raise InputError(file, f"a row has no {_EPISODE}", DOWNLOAD_AGAIN)
    if (numbers[1:] < numbers[:-1]).any():
        order = np.argsort(numbers, kind="stable")
        arrays, numbers = {name: values[order] for name, values in arrays.items()}, numbers[order]
    starts = [0, *np.flatnonzero(numbers[1:] != numbers[:-1])[:MAX_EPISODES] + 1]
    check_episode_count(file, len(starts))
    for start, end in zip(starts, [*starts[1:], len(numbers)], strict=True):
        yield int(numbers[start]), {name: values[start:end] for name, values in arrays.items()}


def _table(
    file: Path,
    arrays: dict[str, Floats],
    number: int,
    info: Info,
    request: Request,
    notes: list[str],
) -> Table:
    columns = {CLOCK: _stamps(arrays[CLOCK], arrays[_FRAME], info.fps)}
    channels: dict[str, str] = {}
    for feature, values in arrays.items():
        names = info.elements.get(feature, ()) if feature not in (CLOCK, *_BOOKKEEPING) else ()
        is_implicit = bool(names) or feature in _BOOKKEEPING
        if not is_implicit or feature.casefold() in request.named or feature in request.clocks:
            columns.setdefault(feature, values)
        table = values.reshape(len(values), -1)
        if names and len(names) != table.shape[1]:
            problem = f"has {table.shape[1]} values a row, where {INFO} names {len(names)}"
            raise InputError(f"{file}, {feature!r}", problem, f"Correct the names in {INFO}")
        for place, name in enumerate(names):
            columns[f"{feature}/{name}"] = table[:, place]
            channel = _default_channel(feature, name)
            if channel and channel not in channels.values():
                channels[f"{feature}/{name}"] = channel
    conditions: dict[str, Condition] = {"fps": info.fps}
    if info.robot_type:
        conditions["robot_type"] = info.robot_type
    return Table(
        file,
        columns,
        notes=tuple(notes),
        conditions=conditions,
        clock=CLOCK,
        channels=channels,
        skipped=tuple(name for name in info.elements if name not in (*arrays, *_BOOKKEEPING)),
        episode=f"episode_{number:06d}",
    )


def _stamps(stamps: Floats, frames: Floats, fps: float) -> Floats:
    """LeRobot stores frame / fps as float32, whose rounding would pass for jitter."""
    exact = frames / fps
    is_rounded = np.allclose(stamps, exact, rtol=2 * float(np.finfo(np.float32).eps), atol=0)
    return exact if is_rounded else stamps


def _default_channel(feature: str, element: str) -> str | None:
    joint, dot, suffix = element.rpartition(".")
    quantity = _SUFFIXES.get(suffix.lower()) if dot else _FEATURES.get(feature)
    if feature not in _FEATURES or quantity is None:
        return None
    if _FEATURES[feature] != "position":  # Its elements may repeat the names of the state's.
        quantity = _FEATURES[feature]
    is_command = feature.startswith("action")
    return f"{joint or element}.{_COMMANDS[quantity] if is_command else quantity}"
