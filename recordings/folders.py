"""Which files of a folder are runs."""

import re
from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.recordings import live_log
from gapmeter.recordings.formats import BY_SUFFIX, is_log_folder
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.csv.reader import column_names
from gapmeter.recordings.recording import as_channel

# The table that `trials` writes beside its runs.
OUTCOMES = "outcomes.csv"
# These are as often notes as logs, so their header decides.
_TEXT = (".txt", ".dat", ".log")
_NEVER_LOGS = re.compile(
    r"\.(toml|urdf|xml|ya?ml|md|html|pdf|png|jpe?g|svg|gif|mp4|stl|obj|py|live)"
)


@dataclass(frozen=True)
class Folder:
    """`notes` name what was passed over, and might be or hold a log."""

    logs: list[Path]
    notes: tuple[str, ...] = ()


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
        if entry not in taken and not _NEVER_LOGS.fullmatch(entry.suffix.lower())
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
