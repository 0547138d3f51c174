"""Saves runs in a folder, as recordings or as plain CSV."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

import gapmeter
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import Output, PathLike, check_suffix, check_writable
from gapmeter.core.spelling import option
from gapmeter.recordings import store
from gapmeter.recordings.duplicates import MeasuredMotion
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import OnShare, Runs, each_run, names_apart, read_runs
from gapmeter.recordings.store import write_recording
from gapmeter.recordings.tabular import write_csv

WRITERS = {"h5": write_recording, "csv": write_csv}
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')


@dataclass(frozen=True)
class Imported:
    name: str
    file: Path
    channels: tuple[str, ...]
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]


def save_run(recording: Recording, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a recording as HDF5 (.h5) or as plain CSV (.csv), whole or not at all."""
    file = check_suffix(Path(path), (*store.SUFFIXES, ".csv"))
    with Output("save_run", overwrite).file(file) as scratch:
        WRITERS["csv" if file.suffix.lower() == ".csv" else "h5"](recording, scratch)


def import_runs(
    runs: Runs,
    out: PathLike,
    *,
    robot: PathLike | gapmeter.Robot | None = None,
    to: str = "h5",
    overwrite: bool = False,
) -> list[Path]:
    """Save each run in the folder `out`, as "h5" or "csv", and return the files."""
    return [run.file for run in save_runs(runs, Path(out), robot, to, overwrite)]


def save_runs(
    runs: Runs,
    out: Path,
    robot: PathLike | gapmeter.Robot | None,
    to: str,
    overwrite: bool,
    progress: OnShare | None = None,
) -> list[Imported]:
    """All or none, with one in memory at a time. A file is replaced only by the same run."""
    mapping = LogMapping()
    if robot is not None:  # Only then is it worth the time to import MuJoCo.
        from gapmeter.features.inputs import mapping_of

        mapping = mapping_of(robot)[0]
    if to not in WRITERS:
        raise InputError(option("to"), f"{to!r} is not known", suggest(to, WRITERS))
    check_writable(out)
    with Output("import", overwrite).folder(out) as folder:
        staged: dict[Imported, str] = {}
        for run in each_run(runs, mapping, progress):
            scratch = folder / f".{len(staged)}.{to}"
            try:
                WRITERS[to](replace(run, name=scratch.stem), scratch)
            except InputError as error:  # The scratch file's name would mean nothing.
                raise InputError(f"{out}, {run.name}", error.problem, error.cure) from None
            item = Imported(run.name, scratch, tuple(run.channels), run.notes, run.findings)
            staged[item] = run.file
            del run
        _drop_earlier_imports(staged, out, to)
        names = names_apart([(item.name, file) for item, file in staged.items()])
        paths = [_path(out, name, to) for name in names]
        _check_free(staged, paths, overwrite)
        for item, path in zip(staged, paths, strict=True):
            item.file.rename(folder / path.name)
    return [replace(i, name=n, file=p) for i, n, p in zip(staged, names, paths, strict=True)]


def _path(out: Path, name: str, to: str) -> Path:
    return out / f"{_UNSAFE.sub('_', name)[:200]}.{to}"


def _drop_earlier_imports(staged: dict[Imported, str], out: Path, to: str) -> None:
    """A folder that is imported into itself holds them the next time."""
    by_source = {Path(file).resolve(): item for item, file in staged.items() if file}
    for item in list(staged):
        earlier = by_source.get(_path(out, item.name, to).resolve(), item)
        if earlier is not item and earlier in staged and _is_same(item.file, earlier.file):
            del staged[earlier]
            earlier.file.unlink()


def _check_free(staged: dict[Imported, str], paths: list[Path], overwrite: bool) -> None:
    seen, sources = set(), {Path(file).resolve() for file in staged.values() if file}
    for item, path in zip(staged, paths, strict=True):
        if path in seen:
            raise InputError(path, "two runs would both be saved there", "Rename one")
        seen.add(path)
        if path.resolve() in sources:
            raise InputError(
                path, "is one of the logs being read", f"Choose another {option('out')}"
            )
        # The log of an earlier import may be gone, which makes that file the only copy.
        if path.exists() and not (overwrite or _is_same(item.file, path)):
            cure = (
                f"Choose another {option('out')}, or pass {option('overwrite', True)} to replace it"
            )
            raise InputError(path, "exists and holds another run", cure)


def _is_same(*files: Path) -> bool:
    try:
        first, second = (MeasuredMotion(read_runs(file, LogMapping())[0]) for file in files)
    except InputError:
        return False
    return first.equals(second)
