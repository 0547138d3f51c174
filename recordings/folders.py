"""Which files of a folder are runs, and which make one run together."""

import re
from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.recordings import live_log
from gapmeter.recordings.formats import BY_SUFFIX, is_log_folder
from gapmeter.recordings.mapping import LogMapping, starred_part
from gapmeter.recordings.readers.csv.reader import column_names
from gapmeter.recordings.recording import as_channel

# The table that `trials` writes beside its runs.
OUTCOMES = "outcomes.csv"
# These are as often notes as logs, so their header decides.
_TEXT = (".txt", ".dat", ".log")
_OTHER_SUFFIXES = re.compile(
    r"\.(toml|urdf|xml|ya?ml|md|html|pdf|png|jpe?g|svg|gif|mp4|stl|obj|py|live)"
)


@dataclass(frozen=True)
class Folder:
    """`notes` name what was passed over, and might be or hold a log."""

    logs: list[Path]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class FileGroup:
    """The files of one run, such as a plan and its measurement."""

    name: str
    files: tuple[Path, ...]


def list_folder(path: Path, mapping: LogMapping, with_outcomes: bool) -> Folder:
    """In natural order. Subfolders are not searched, as one may be a holdout or hold rejects."""
    entries = [entry for entry in path.iterdir() if not entry.name.startswith((".", "~$"))]
    entries.sort(key=lambda entry: re.sub(r"\d+", lambda n: n[0].zfill(20), entry.name))
    logs = [entry for entry in entries if _is_log(entry, mapping)]
    # With no mapping yet, any table of numbers may be meant.
    logs = logs or [e for e in entries if e.suffix.lower() in _TEXT and column_names(e, ())]
    taken = set(logs)
    others = [
        entry.name + "/" * entry.is_dir()
        for entry in entries
        if entry not in taken and not _OTHER_SUFFIXES.fullmatch(entry.suffix.lower())
    ]
    if not logs:
        raise InputError(
            path,
            f"holds no runs ({', '.join(sorted(BY_SUFFIX))})"
            + (f", only {listing(others)}" if others else ""),
            "Name the folder that the files are in; folders within it are not searched",
        )
    if not with_outcomes and any(file.suffix == ".h5" for file in logs):
        logs = [file for file in logs if file.name != OUTCOMES]
    note = f"passed over in {path}, so name any that are runs: {listing(others, 8)}"
    return Folder(logs, (note,) if others else ())


def _is_log(entry: Path, mapping: LogMapping) -> bool:
    suffix = entry.suffix.lower()
    if entry.is_dir():
        return is_log_folder(entry)
    if suffix == live_log.SUFFIX:  # One whose recording is there too was about to be removed.
        return not entry.with_suffix(".h5").exists()
    if suffix in _TEXT:
        names = column_names(entry, mapping.clocks)
        return any(
            as_channel(name) or mapping.names(name) or name in ("position", "field.position0")
            for name in names
        )
    return suffix in BY_SUFFIX and BY_SUFFIX[suffix].is_log(entry)


def group_of(path: Path, patterns: tuple[str, ...], from_folder: bool) -> FileGroup | None:
    """None for a file of a folder that fits no pattern. A star stands for the same text in each."""
    if not patterns:
        return FileGroup(path.resolve().name if path.is_dir() else path.stem, (path,))
    parts = [part for pattern in patterns if (part := starred_part(path.name, pattern)) is not None]
    if not parts:
        if from_folder:
            return None
        problem = f"its name fits none of {', '.join(patterns)}"
        raise InputError(path, problem, "Rename it, or correct `file` under [log] in robot.toml")
    shared = min(parts, key=len)
    files = tuple(_sibling(path, pattern.replace("*", shared)) for pattern in patterns)
    return FileGroup(shared.strip("_-. ") or path.resolve().parent.name, files)


def _sibling(path: Path, name: str) -> Path:
    if (exact := path.with_name(name)).exists():
        return exact
    for entry in path.parent.iterdir():
        if entry.name.lower() == name.lower():
            return entry
    raise InputError(path, f"its partner {name} is missing", "Put both files in one folder")
