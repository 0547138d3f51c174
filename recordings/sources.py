"""From whatever the user names as a run (a recording, a log, a folder) to Recordings."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import PathLike
from gapmeter.core.names import listing
from gapmeter.recordings import live_log, store
from gapmeter.recordings.duplicates import each_once
from gapmeter.recordings.formats import BY_SUFFIX, is_log_folder, read_tables
from gapmeter.recordings.importing.episodes import by_episode
from gapmeter.recordings.importing.importer import import_tables
from gapmeter.recordings.importing.named_rows import by_joint
from gapmeter.recordings.mapping import DEFAULT_CLOCK, LogMapping, starred_part
from gapmeter.recordings.readers.csv.reader import column_names, has_column
from gapmeter.recordings.readers.csv.rostopic import with_ros_clock
from gapmeter.recordings.readers.table import Request, Table, without_index
from gapmeter.recordings.recording import Recording, as_channel
from gapmeter.recordings.tabular import MAPPED

Runs = PathLike | Recording | Iterable[PathLike | Recording]
OnShare = Callable[[float], None]
# The table that `trials` writes beside its runs.
OUTCOMES = "outcomes.csv"
# These are as often notes as logs, so their header decides.
_TEXT = (".txt", ".dat", ".log")
_ABOUT_THE_FOLDER = re.compile(r"(LICEN[CS]E|COPYING|NOTICE|README)\b")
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


def read_runs(runs: Runs, mapping: LogMapping, progress: OnShare | None = None) -> list[Recording]:
    """The runs in the order given, a folder's in natural order, each once and named apart."""
    recordings = each_once(list(each_run(runs, mapping, progress)))
    names = names_apart([(recording.name, recording.file) for recording in recordings])
    return [replace(run, name=name) for run, name in zip(recordings, names, strict=True)]


def each_run(runs: Runs, mapping: LogMapping, progress: OnShare | None) -> Iterator[Recording]:
    """One log at a time, so that a caller need not hold them all."""
    items = [runs] if isinstance(runs, str | os.PathLike | Recording) else list(runs)
    if not items:
        raise InputError("runs", "none was given", "Name a log, a recording or a folder of them")
    sources, notes = _distinct_sources(items, mapping)
    if not sources:
        problem = f"holds no file named like {' or '.join(mapping.files)}"
        raise InputError(items[0], problem, "Check `file` under [log] in robot.toml")
    report = progress or (lambda _: None)
    for number, source in enumerate(sources):

        def report_share(share: float, before: int = number) -> None:
            report((before + share) / len(sources))

        runs = [source] if isinstance(source, Recording) else _read(source, mapping, report_share)
        for run in runs:
            yield replace(run, notes=(*run.notes, *notes)) if notes else run
            notes = []
            del run
        report_share(1)


def _distinct_sources(
    items: Iterable[PathLike | Recording], mapping: LogMapping
) -> tuple[list[Recording | FileGroup], list[str]]:
    """A file counts once, and so does an episode, also beside its whole data set. With notes."""
    notes: list[str] = []
    sources: dict[object, Recording | FileGroup] = {}
    episodes: dict[Path, dict[str, Recording]] = {}
    for item in items:
        if isinstance(item, Recording):
            sources[len(sources)] = item
            continue
        if is_episode(path := Path(item)):
            if (whole := path.parent.resolve()) not in episodes:
                episodes[whole] = {
                    run.name.rpartition("/")[2]: run for run in each_run(path.parent, mapping, None)
                }
            if path.name not in episodes[whole]:
                cure = suggest(path.name, episodes[whole])
                raise InputError(path, "no such file, folder or episode", cure)
            sources.setdefault(whole / path.name, episodes[whole][path.name])
            continue
        folder = find_logs(Path(item), mapping)
        notes += folder.notes
        for path in folder.logs:
            is_stored = (
                store.is_recording(path) or path.suffix == live_log.SUFFIX or _is_mapped(path)
            )
            group = _group_of(path, () if is_stored else mapping.files, Path(item) != path)
            if group is not None:
                sources.setdefault(group.files[0].resolve(), group)
    twice = {whole / name for whole in episodes.keys() & sources.keys() for name in episodes[whole]}
    return [source for key, source in sources.items() if key not in twice], notes


def is_episode(path: Path) -> bool:
    """`LOG/NAME`, for one run of a file or a data set that holds several."""
    is_in_log = os.path.isfile(path.parent) or is_log_folder(path.parent)  # noqa: PTH113
    return is_in_log and not os.path.lexists(path)


def tables_by_run(tables: list[Table], mapping: LogMapping) -> dict[str, list[Table]]:
    """With joints that rows name in columns of their own, by the name of the episode."""
    clocks = (mapping.time, *(item.clock for item in mapping.channels.values() if item.clock))
    if not any(clock.scale or clock.unit for clock in clocks):
        prefers_header = mapping.clocks == (DEFAULT_CLOCK,)
        tables = [with_ros_clock(table, prefers_header) for table in tables]
    return by_episode([part for table in tables for part in by_joint(table, mapping)], mapping)


def _is_mapped(path: Path) -> bool:
    """Whether it is a CSV that `import` wrote, after a mapping."""
    return path.suffix.lower() == ".csv" and path.is_file() and has_column(path, MAPPED)


def _read(group: FileGroup, mapping: LogMapping, progress: OnShare) -> Iterator[Recording]:
    path = group.files[0]
    if store.is_recording(path):
        yield replace(store.read_recording(path), file=str(path))
        return
    if path.suffix == live_log.SUFFIX:
        yield replace(live_log.read_live_log(path), file=str(path))
        return
    if _is_mapped(path):
        mapping = LogMapping()
    columns = [*mapping.clocks, *(source.column for source in mapping.channels.values())]
    named = {name.casefold() for column in columns for name in (column, without_index(column))}
    has_units = any(source.unit or source.scale for source in mapping.channels.values())
    named |= {mapping.episode.casefold()} - {""}
    request = Request(mapping.clocks, frozenset(named), False, has_units, mapping.episode, progress)
    read = [table for file in group.files for table in read_tables(file, request)]
    for episode, tables in tables_by_run(read, mapping).items():
        is_of_a_file = episode and not tables[0].clock
        name = f"{group.name}/{episode}" if is_of_a_file else episode or group.name
        recording = import_tables(path, name, tables, mapping)
        yield replace(recording, file=f"{path}, {episode}" if episode else str(path))


def find_logs(path: Path, mapping: LogMapping, with_outcomes: bool = False) -> Folder:
    """The path itself if it is one log, or else the logs in it."""
    try:
        if not (path.exists() or is_episode(path)):
            raise InputError(path, "no such file or folder", "Check the path")
        if not path.is_dir() or is_log_folder(path):
            return Folder([path])
        return _list_folder(path, mapping, with_outcomes)
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from None


def names_apart(runs: list[tuple[str, str]]) -> list[str]:
    """For each name and file. A name that several runs have gives way to folder and file."""
    name_counts = Counter(name for name, _ in runs)
    seen: Counter[str] = Counter()
    names = []
    for name, file in runs:
        if name_counts[name] > 1 and file:
            name = f"{Path(file).parent.name}/{Path(file).name}".lstrip("/")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _list_folder(path: Path, mapping: LogMapping, with_outcomes: bool) -> Folder:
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
        if not _ABOUT_THE_FOLDER.match(entry.name)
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


def _group_of(path: Path, patterns: tuple[str, ...], from_folder: bool) -> FileGroup | None:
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
