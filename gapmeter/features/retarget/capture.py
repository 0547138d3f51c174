"""An animal's motion capture as named points, from a BVH file or a table of keypoints."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, read_text
from gapmeter.core.spelling import option

MAX_BYTES, MAX_POINTS, MAX_POSITIONS = 100 * MEGABYTE, 1000, 10_000_000
LOWEST_RATE, HIGHEST_RATE = 10, 2000
_CHANNELS = [axis + kind for kind in ("position", "rotation") for axis in "xyz"]
_COLUMN = re.compile(r"(.+?)[._ :/-]([xyz])", re.IGNORECASE)
_HEADER = re.compile(r"[._ :/-]x\b.*[._ :/-]z\b", re.IGNORECASE)
_TIME = ("time", "t", "seconds")


@dataclass(frozen=True, eq=False)
class Capture:
    """`points` is (frames, points, 3), in the file's own unit and axes."""

    path: Path
    rate: float
    names: tuple[str, ...]
    points: Floats


def read_capture(path: Path, rate: float | None) -> Capture:
    """`rate` is for a table with no times."""
    lines = read_text(path, MAX_BYTES).splitlines()
    numbered = [(number, line.strip()) for number, line in enumerate(lines, 1)]
    rows = [(number, line) for number, line in numbered if line.strip(",;") and line[:2] != "# "]
    is_bvh = path.suffix.lower() == ".bvh" or any(own.upper() == "HIERARCHY" for _, own in rows[:1])
    if len(rows) < 3:
        raise InputError(path, "has under three frames", "Give a BVH file or a table of keypoints")
    names, points, own_rate = (_read_bvh if is_bvh else _read_table)(path, rows)
    if own_rate is None and rate is None:
        raise InputError(
            path, "has no column `time`", f"Give its frames a second as {option('rate')}"
        )
    if own_rate is not None and rate is not None and abs(rate / own_rate - 1) > 0.01:
        raise InputError(path, f"states {own_rate:.4g} frames a second", f"Drop {option('rate')}")
    rate = own_rate or rate or 0.0
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        cure = f"Give {LOWEST_RATE} to {HIGHEST_RATE}, with times in seconds"
        raise InputError(path, f"has {rate:.4g} frames a second", cure)
    for name in {name for name in names if names.count(name) > 1}:
        raise InputError(path, f"has two points named {name!r}", "Rename one")
    return Capture(path, rate, tuple(names), points)


_Rows = list[tuple[int, str]]
_Read = tuple[list[str], Floats, float | None]


def _read_bvh(path: Path, rows: _Rows) -> _Read:
    first = next((n for n, (_, line) in enumerate(rows) if line.upper() == "MOTION"), len(rows))
    header = " ".join(line for _, line in rows[first + 1 : first + 3])
    stated = re.fullmatch(r"frames\s*:\s*(\d{1,9}) frame\s+time\s*:\s*(\S+)", header, re.IGNORECASE)
    if stated is None:
        problem = "has no lines MOTION, Frames: and Frame Time:"
        raise InputError(path, problem, "Export it again as BVH")
    names, parents, offsets, channels = _skeleton(path, rows[:first])
    [[seconds]] = _numbers(path, [(rows[first + 2][0], [stated[2]])], 1)
    frames = rows[first + 3 :]
    if len(frames) != int(stated[1]):
        problem = f"states {stated[1]} frames, and has {len(frames)}"
        raise InputError(path, problem, "Copy it again, or correct its line Frames:")
    _check_size(path, len(frames), len(names))
    values = _numbers(path, ((n, line.split()) for n, line in frames), sum(map(len, channels)))
    columns, points = iter(values.T), np.empty((len(frames), len(names), 3))
    turns: list[Rotation] = []
    for place, parent in enumerate(parents):
        shift, turn = np.tile(offsets[place], (len(frames), 1)), Rotation.identity(len(frames))
        for channel, column in zip(channels[place], columns, strict=False):
            if channel.endswith("position"):  # It replaces the offset, and is not added to it.
                shift[:, "xyz".index(channel[0])] = column
            else:
                turn *= Rotation.from_euler(channel[0], column[:, None], degrees=True)
        points[:, place] = shift if parent < 0 else points[:, parent] + turns[parent].apply(shift)
        turns.append(turn if parent < 0 else turns[parent] * turn)
    return names, points, 1 / seconds if seconds else np.inf


def _skeleton(
    path: Path, rows: _Rows
) -> tuple[list[str], list[int], list[Floats], list[list[str]]]:
    """Each point's name, parent, offset and channels. An End Site of `paw` is `paw_end`."""
    names: list[str] = []
    parents, offsets, opened = [], [], [-1]
    channels: list[list[str]] = []
    for number, line in rows:
        for part in re.findall(r"[{}]|[^{}\s][^{}]*", line):
            word, *rest = part.split()
            word, own = word.upper(), [name.lower() for name in rest[1:]]
            if word in ("ROOT", "JOINT") or (word == "END" and opened[-1] >= 0):
                names.append(f"{names[opened[-1]]}_end" if word == "END" else " ".join(rest))
                parents.append(opened[-1])
                offsets.append(np.zeros(3))
                channels.append([])
            elif word == "{" and len(names) - 1 > opened[-1]:
                opened.append(len(names) - 1)
            elif word == "}" and opened[-1] >= 0:
                opened.pop()
            elif word == "OFFSET" and names:
                offsets[-1] = _numbers(path, [(number, rest)], 3)[0]
            elif word == "CHANNELS" and names and set(own) <= set(_CHANNELS):
                channels[-1] = own
            elif word != "HIERARCHY":
                problem = f"{part[:40]!r} has no place in a BVH skeleton"
                raise InputError(f"{path}, line {number}", problem, "Export it again as BVH")
    if opened != [-1] or not names:
        raise InputError(path, "has a skeleton that is not complete", "Export it again as BVH")
    return names, parents, offsets, channels


def _read_table(path: Path, rows: _Rows) -> _Read:
    """With no header, the columns are the x, y and z of the points 0, 1 and so on."""
    rows = rows[next((n for n, (_, own) in enumerate(rows[:200]) if _HEADER.search(own)), 0) :]
    delimiter = next((sign for sign in ";\t," if sign in rows[0][1]), " ")
    texts = (line.rstrip(delimiter) for _, line in rows)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        cells = list(zip((number for number, _ in rows), reader, strict=True))
    except (csv.Error, ValueError):
        raise InputError(path, "is no table", "Give a BVH file or a table of keypoints") from None
    if delimiter in ";\t":
        cells = [(n, [cell.replace(",", ".") for cell in row]) for n, row in cells]
    if has_header := not re.match(r"[-+.]*\d[-+.,\deE]*([\s;]|$)", rows[0][1]):
        header = [name.strip() for name in cells.pop(0)[1]]
    else:
        header = [f"{place // 3}.{'xyz'[place % 3]}" for place in range(len(cells[0][1]))]
    places: dict[str, list[tuple[str, int]]] = {}
    for place, name in enumerate(header):
        if found := _COLUMN.fullmatch(name):
            places.setdefault(found[1], []).append((found[2].lower(), place))
    is_whole = all(sorted(axis for axis, _ in own) == [*"xyz"] for own in places.values())
    if not (places and is_whole):
        problem = "lacks an x, a y and a z for each point" + " in its header" * has_header
        raise InputError(path, problem, "Start with a line such as time,pelvis.x,pelvis.y,pelvis.z")
    _check_size(path, len(cells), len(places))
    clocks = [place for place, name in enumerate(header) if name.lower() in _TIME][:1]
    used = [place for own in places.values() for _, place in sorted(own)] + clocks
    values = _numbers(path, cells, len(header), used)
    points = values[:, : 3 * len(places)].reshape(len(cells), -1, 3)
    if not clocks:
        return list(places), points, None
    steps = np.diff(values[:, -1])
    if (uneven := np.flatnonzero(~(abs(steps - np.median(steps)) < np.median(steps) / 2))).size:
        where = f"{path}, line {cells[uneven[0] + 1][0]}"
        raise InputError(where, "its time does not rise evenly", "Resample it, or cut it there")
    return list(places), points, float(1 / steps.mean())


def _numbers(
    path: Path,
    rows: Iterable[tuple[int, list[str]]],
    width: int,
    used: list[int] | None = None,
) -> Floats:
    table = []
    for number, cells in rows:
        where = f"{path}, line {number}"
        if len(cells) != width:
            raise InputError(
                where, f"has {len(cells)} values, and not {width}", "Correct that line"
            )
        try:
            table.append(np.array([cells[place] for place in used] if used else cells, float))
            if not (abs(table[-1]) < 1e12).all():
                raise ValueError("a value is missing or huge")
        except ValueError as error:
            raise InputError(where, str(error)[:80], "Give a number in every place") from None
    return np.array(table)


def _check_size(path: Path, frames: int, points: int) -> None:
    if frames < 3:
        raise InputError(path, "has under three frames", "Give a longer capture")
    if points > MAX_POINTS or frames * points > MAX_POSITIONS:
        cure = f"Cut it to {MAX_POINTS:,} points, and {MAX_POSITIONS:,} positions in all"
        raise InputError(path, f"has {frames:,} frames of {points:,} points", cure)
