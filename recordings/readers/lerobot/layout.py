"""Finds a LeRobot data set's folder and data files, and reads what meta/info.json says."""

import json
import os
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, read_text

INFO = Path("meta", "info.json")
VERSIONS = ("v2.0", "v2.1", "v3.0")
# The values of `storage_format` for LeRobot's own layout.
_IN_PARQUET = (None, "", "lerobot", "parquet")
MAX_INFO_BYTES = 16 * MEGABYTE
MAX_EPISODES = 100_000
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


def find_root(path: Path) -> Path | None:
    # Links are not resolved: in Hugging Face's cache, every file is a link to a blob elsewhere.
    candidates = [path]
    if path.suffix.lower() == ".parquet" and not os.path.isdir(path):  # noqa: PTH112
        parents = Path(os.path.normpath(path.absolute())).parents
        candidates = [folder.parent for folder in parents[:3] if folder.name == "data"]
    # Unlike Path.is_file, this does not raise where a folder is closed to the user.
    return next((root for root in candidates if os.path.isfile(root / INFO)), None)  # noqa: PTH113


def read_info(path: Path) -> Info:
    try:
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
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            path, f"describes no LeRobot data set ({reason})", DOWNLOAD_AGAIN
        ) from None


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


def data_files(root: Path, info: Info) -> list[Path]:
    try:
        found = (file for file in root.glob(info.data_pattern) if not file.name.startswith("."))
        files = sorted(islice(found, MAX_EPISODES + 1))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(root, f"cannot be searched ({error})", "Check the folder") from None
    if not files:
        raise InputError(root, f"has no data files ({info.data_pattern})", DOWNLOAD_AGAIN)
    check_episode_count(root, len(files))
    return files


def check_episode_count(path: Path, episodes: int) -> None:
    if episodes > MAX_EPISODES:
        raise InputError(path, f"is over the limit of {MAX_EPISODES:,} episodes", FEWER_EPISODES)
