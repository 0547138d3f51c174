"""From whatever the user names as a run (a recording, a log, a folder) to Recordings."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import PathLike
from gapmeter.recordings import live_log, store
from gapmeter.recordings.duplicates import each_once
from gapmeter.recordings.folders import FileGroup, Folder, group_of, list_folder
from gapmeter.recordings.formats import is_log_folder, read_tables
from gapmeter.recordings.importing.episodes import by_episode
from gapmeter.recordings.importing.facts import MAPPED
from gapmeter.recordings.importing.importer import import_tables
from gapmeter.recordings.importing.named_rows import by_joint
from gapmeter.recordings.mapping import DEFAULT_CLOCK, LogMapping
from gapmeter.recordings.readers.csv.reader import has_column
from gapmeter.recordings.readers.csv.rostopic import with_ros_clock
from gapmeter.recordings.readers.table import Request, Table, without_index
from gapmeter.recordings.recording import Recording

Runs = PathLike | Recording | Iterable[PathLike | Recording]
OnShare = Callable[[float], None]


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
            group = group_of(path, () if is_stored else mapping.files, Path(item) != path)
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
        if is_episode(path):
            return Folder([path])
        if not path.exists():
            raise InputError(path, "no such file or folder", "Check the path")
        if not path.is_dir() or is_log_folder(path):
            return Folder([path])
        return list_folder(path, mapping, with_outcomes)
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
