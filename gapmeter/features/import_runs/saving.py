"""Saves runs in a folder, as recordings or as plain CSV."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import Output, check_writable
from gapmeter.core.spelling import option
from gapmeter.recordings.duplicates import MeasuredMotion
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import names_apart, read_runs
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


def save_runs(
    recordings: Iterable[Recording], out: Path, to: str, overwrite: bool = False
) -> list[Imported]:
    """All or none, with one in memory at a time. A file is replaced only by the same run."""
    if to not in WRITERS:
        raise InputError(option("to"), f"{to!r} is not known", suggest(to, WRITERS))
    check_writable(out)
    with Output("import", overwrite).folder(out) as folder:
        staged: dict[Imported, str] = {}
        for run in recordings:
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
