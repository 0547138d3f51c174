"""Saves runs in a folder, as recordings or as plain CSV."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gapmeter.errors import InputError, suggest
from gapmeter.files import Output, check_writable
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.recording import Recording, fingerprint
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
        raise InputError("--to", f"{to!r} is not known", suggest(to, WRITERS))
    check_writable(out)
    with Output("import", overwrite).folder(out) as folder:
        staged, origins, prints = list[Imported](), [], []
        for run in recordings:
            scratch = folder / f".{len(staged)}.{to}"
            try:
                WRITERS[to](replace(run, name=scratch.stem), scratch)
            except InputError as error:  # The scratch file's name would mean nothing.
                raise InputError(f"{out}, {run.name}", error.problem, error.cure) from None
            staged.append(Imported(run.name, scratch, tuple(run.channels), run.notes, run.findings))
            origins.append((run.name, run.file))
            prints.append(fingerprint(run))
            del run
        names = names_apart(origins)
        paths = [out / f"{_UNSAFE.sub('_', name)[:200]}.{to}" for name in names]
        _check_free(paths, prints, {Path(file).resolve() for _, file in origins if file}, overwrite)
        for item, path in zip(staged, paths, strict=True):
            item.file.rename(folder / path.name)
    return [replace(i, name=n, file=p) for i, n, p in zip(staged, names, paths, strict=True)]


def _check_free(paths: list[Path], prints: list[str], sources: set[Path], overwrite: bool) -> None:
    seen = set()
    for path, expected in zip(paths, prints, strict=True):
        if path in seen:
            raise InputError(path, "two runs would both be saved there", "Rename one")
        seen.add(path)
        if path.resolve() in sources:
            raise InputError(path, "is one of the logs being read", "Choose another --out")
        if path.exists() and not (overwrite or _holds(path, expected)):
            cure = "Choose another --out, or pass --overwrite to replace it"
            raise InputError(path, "exists and holds another run", cure)


def _holds(path: Path, expected: str) -> bool:
    """The log of an earlier import may be gone, which makes that file the only copy."""
    try:
        return fingerprint(read_runs(path, LogMapping())[0]) == expected
    except InputError:
        return False
