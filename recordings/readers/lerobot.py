"""Reads a LeRobot data set (v2.0, v2.1, v3.0): one table for each episode, without its videos."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, read_text
from gapmeter.core.names import count
from gapmeter.recordings.readers.array_catalog import SPARE_VALUES, Flaw
from gapmeter.recordings.readers.limits import MAX_EPISODES, Budget, refusing_damage
from gapmeter.recordings.readers.parquet import open_parquet
from gapmeter.recordings.readers.table import Request, Table, of_numbers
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
INFO = Path("meta", "info.json")
VERSIONS = ("v2.0", "v2.1", "v3.0")
# The values of `storage_format` for LeRobot's own layout.
_IN_PARQUET = (None, "", "lerobot", "parquet")
MAX_INFO_BYTES = 16 * MEGABYTE
MAX_NAMED_ELEMENTS = 1_000
FEWER_EPISODES = "Name single files in its data folder"
DOWNLOAD_AGAIN = "Copy or download the data set again"


@dataclass(frozen=True)
class Info:
    """What meta/info.json says. `elements` is empty for a feature that does not name each one."""

    version: str
    fps: float
    robot_type: str
    data_pattern: str
    episode_count: int | None
    elements: dict[str, tuple[str, ...]]


def is_lerobot(path: Path) -> bool:
    return _find_root(path) is not None


def read_lerobot(path: Path, request: Request) -> list[Table]:
    root = _find_root(path) or path
    info = _read_info(root / INFO)
    files = _data_files(root, info) if path.is_dir() else [path]
    budget = Budget(path, request.progress, FEWER_EPISODES)
    features = _choose_features(files, info, request, budget)
    episodes: dict[int, tuple[Path, Mapping[str, Floats]]] = {}
    for file in files:
        for number, arrays in _episodes(file, _read_file(file, features, budget), info):
            if number in episodes:
                problem = f"holds episode {number}, as does {episodes[number][0].name}"
                raise InputError(file, problem, "Remove one, or name the files one at a time")
            episodes[number] = file, arrays
        _check_episode_count(path, len(episodes))
    if not episodes:
        raise InputError(path, "holds no frames", DOWNLOAD_AGAIN)
    notes = [] if request.has_units else [_UNITS_NOTE]
    if path.is_dir() and info.episode_count not in (None, len(episodes)):
        notes.append(
            f"the data files hold {count(len(episodes), 'episode')}, "
            f"where {INFO.as_posix()} counts {info.episode_count}"
        )
    return [_table(*episodes[number], number, info, request, notes) for number in sorted(episodes)]


def _choose_features(files: list[Path], info: Info, request: Request, budget: Budget) -> set[str]:
    """The features to load. Their room is reserved from the files' footers alone."""
    named = {name.casefold().partition("/")[0] for name in (*request.named, *request.clocks)}
    needed = {CLOCK, _FRAME, _EPISODE}
    needed |= {name for name in info.elements if name in _FEATURES or name.casefold() in named}
    spare = info.elements.keys() - needed - set(_BOOKKEEPING)
    sizes = Counter[str]()
    for file in files:
        with open_parquet(file) as parquet:
            for column in (column for column in parquet.columns() if column.is_numeric):
                sizes[column.name] += math.prod(column.shape)
                if column.name in needed:
                    budget.reserve(math.prod(column.shape))
                elif math.prod(column.shape[1:]) > MAX_NAMED_ELEMENTS:
                    spare.discard(column.name)
    spare_values = sum(sizes[name] for name in spare)
    if spare_values > SPARE_VALUES and not request.everything:
        return needed
    budget.reserve(spare_values)
    return needed | spare


def _read_file(file: Path, features: set[str], budget: Budget) -> dict[str, Floats]:
    arrays = {}
    with open_parquet(file) as parquet:
        for column in parquet.columns():
            if column.is_numeric and column.name in features:
                values = parquet.read(column, budget)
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
) -> Iterator[tuple[int, Mapping[str, Floats]]]:
    numbers = arrays[_EPISODE]
    if not len(numbers):
        return
    # Before v3 the file's name decides; tools that merge data sets leave the column as it was.
    if info.version != "v3.0" and (match := re.fullmatch(r"episode_(\d{1,9})", file.stem)):
        yield int(match[1]), arrays
        return
    if not np.isfinite(numbers).all():
        raise InputError(file, f"a row has no {_EPISODE}", DOWNLOAD_AGAIN)
    labels = of_numbers(numbers)
    _check_episode_count(file, len(labels.values))
    for rows in labels.rows_by_code().values():
        yield int(numbers[rows[0]]), Table(file, arrays).take(rows, len(numbers)).columns


def _table(
    file: Path,
    arrays: Mapping[str, Floats],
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


def _find_root(path: Path) -> Path | None:
    # Links are not resolved: in Hugging Face's cache, every file is a link to a blob elsewhere.
    candidates = [path]
    if path.suffix.lower() == ".parquet" and not os.path.isdir(path):  # noqa: PTH112
        parents = Path(os.path.normpath(path.absolute())).parents
        candidates = [folder.parent for folder in parents[:3] if folder.name == "data"]
    # Unlike Path.is_file, this does not raise where a folder is closed to the user.
    return next((root for root in candidates if os.path.isfile(root / INFO)), None)  # noqa: PTH113


def _read_info(path: Path) -> Info:
    with refusing_damage(path, "describes no LeRobot data set", DOWNLOAD_AGAIN):
        info = json.loads(read_text(path, MAX_INFO_BYTES))
        version = str(info["codebase_version"])
        if version not in VERSIONS or info.get("storage_format") not in _IN_PARQUET:
            raise InputError(
                path,
                f"describes a {version} data set in {info.get('storage_format') or 'Parquet'}",
                f"Convert it with LeRobot to one of {', '.join(VERSIONS)} in Parquet",
            )
        fps, total = float(info["fps"]), info.get("total_episodes")
        if not 1e-6 < fps < 1e9:
            raise ValueError(f"fps is {fps}")
        return Info(
            version,
            fps,
            str(info.get("robot_type") or ""),
            _data_pattern(path, info["data_path"]),
            total if isinstance(total, int) else None,
            {name: _element_names(feature) for name, feature in info["features"].items()},
        )


def _data_pattern(info_path: Path, template: str) -> str:
    """The template of the data files' paths as a glob."""
    pattern = re.sub(r"(\{[^{}]*\}|\*)+", "*", template)
    either_system = PureWindowsPath(pattern)
    if either_system.anchor or ".." in either_system.parts or not pattern.endswith(".parquet"):
        raise InputError(
            info_path,
            f"data_path {template[:200]!r} names no Parquet files within the data set's folder",
            "Correct it",
        )
    return pattern


def _element_names(feature: dict[str, Any]) -> tuple[str, ...]:
    names = feature.get("names") or []
    if isinstance(names, dict):
        by_place = all(isinstance(place, int) for place in names.values())
        names = sorted(names, key=names.__getitem__) if by_place else list(names.values())
    if not isinstance(names, list):
        return ()
    flat = [name for item in names for name in (item if isinstance(item, list) else [item])]
    if not all(isinstance(name, str) for name in flat) or len(flat) > MAX_NAMED_ELEMENTS:
        return ()
    # Images, and some converted data sets, name their axes instead.
    names_each = list(feature.get("shape") or ()) == [len(flat)] == [len(set(flat))]
    return tuple(flat) if names_each else ()


def _data_files(root: Path, info: Info) -> list[Path]:
    with refusing_damage(root, "cannot be searched", "Check the folder"):
        found = (file for file in root.glob(info.data_pattern) if not file.name.startswith("."))
        files = sorted(islice(found, MAX_EPISODES + 1))
    if not files:
        raise InputError(root, f"has no data files ({info.data_pattern})", DOWNLOAD_AGAIN)
    _check_episode_count(root, len(files))
    return files


def _check_episode_count(path: Path, episodes: int) -> None:
    if episodes > MAX_EPISODES:
        raise InputError(path, f"is over the limit of {MAX_EPISODES:,} episodes", FEWER_EPISODES)
