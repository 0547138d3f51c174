"""From whatever the user names as a run (a recording, a log, a folder) to Recordings."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from gapmeter.errors import InputError
from gapmeter.files import PathLike
from gapmeter.recordings import store
from gapmeter.recordings.importer import import_tables
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.bam_reader import read_bam
from gapmeter.recordings.readers.csv_reader import read_csv
from gapmeter.recordings.readers.sage_reader import is_sage_run, read_sage
from gapmeter.recordings.readers.table import Table
from gapmeter.recordings.readers.torch_reader import read_torch
from gapmeter.recordings.recording import Recording

Runs = PathLike | Recording | Iterable[PathLike | Recording]

READERS: dict[str, Callable[[Path, str], list[Table]]] = {
    ".csv": read_csv,
    ".tsv": read_csv,
    ".txt": read_csv,
    ".json": read_bam,
    ".pt": read_torch,
    ".pth": read_torch,
}
# In a folder, a text file is more often a note than a log.
_FOLDER_SUFFIXES = {*store.SUFFIXES, *READERS} - {".txt"}


def read_runs(runs: Runs, mapping: LogMapping) -> list[Recording]:
    """The runs in the order given, a folder's in natural order, each under a name of its own."""
    items = [runs] if isinstance(runs, str | os.PathLike | Recording) else list(runs)
    if not items:
        raise InputError("runs", "none was given", "Name a log, a recording or a folder of them")
    labelled: list[tuple[Recording, str]] = []
    files_read = set()
    for item in items:
        if isinstance(item, Recording):
            labelled.append((item, item.name))
            continue
        for path in _files(Path(item)):
            if path.resolve() not in files_read:
                files_read.add(path.resolve())
                recording = replace(read_run(path, mapping), file=str(path))
                labelled.append((recording, f"{path.parent.name}/{path.name}"))
    return _named_apart(labelled)


def read_run(path: Path, mapping: LogMapping) -> Recording:
    if is_sage_run(path):
        return import_tables(path, read_sage(path, mapping.time.column), mapping)
    suffix = path.suffix.lower()
    if suffix in store.SUFFIXES:
        return store.read_recording(path)
    if suffix not in READERS:
        raise InputError(
            path,
            "not a format that gapmeter reads",
            f"Use one of {', '.join([*store.SUFFIXES, *READERS])}",
        )
    return import_tables(path, READERS[suffix](path, mapping.time.column), mapping)


def _files(path: Path) -> list[Path]:
    try:
        if not path.exists():
            raise InputError(path, "no such file or folder", "Check the path")
        if not path.is_dir() or is_sage_run(path):
            return [path]
        entries = [entry for entry in path.iterdir() if not entry.name.startswith((".", "~$"))]
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from None
    files = [entry for entry in entries if entry.suffix.lower() in _FOLDER_SUFFIXES]
    files += [entry for entry in entries if entry not in files and is_sage_run(entry)]
    if not files:
        raise InputError(
            path,
            f"holds no runs ({', '.join(sorted(_FOLDER_SUFFIXES))})",
            "Name the folder that the files are in; folders within it are not searched",
        )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))


def _named_apart(labelled: list[tuple[Recording, str]]) -> list[Recording]:
    name_counts = Counter(recording.name for recording, _ in labelled)
    seen: Counter[str] = Counter()
    recordings = []
    for recording, label in labelled:
        name = recording.name if name_counts[recording.name] == 1 else label.lstrip("/")
        seen[name] += 1
        name = name if seen[name] == 1 else f"{name} ({seen[name]})"
        recordings.append(replace(recording, name=name))
    return recordings
