"""Recordings on disk: versioned HDF5 that plain h5py reads. See docs/reference/log-formats.md."""

import io
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain, repeat
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import check_readable, replacing
from gapmeter.core.notes import Note, kind_of
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.readers.hdf5 import open_hdf5
from gapmeter.recordings.readers.limits import Budget, refusing_damage
from gapmeter.recordings.recording import (
    MAX_VALUES,
    Channel,
    Condition,
    Recording,
    compacted,
    is_constant,
)

FORMAT = "gapmeter-recording"
FORMAT_VERSION = 1
SUFFIXES = (".h5", ".hdf5")
_CHUNK_VALUES = 2**16
_COPY_AGAIN = "Copy it again, or import it again from the original log"


def write_recording(recording: Recording, path: Path) -> None:
    with replacing(path) as scratch, _new_hdf5(scratch) as file:
        file.attrs["format"] = FORMAT
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["simulated"] = recording.simulated
        file.attrs["source"] = _storable(recording.source)
        file.attrs["aborted"] = _storable(recording.aborted)
        file.attrs["mapped"] = recording.mapped
        if recording.name != path.stem:  # Otherwise the run's name follows its file's.
            file.attrs["name"] = _storable(recording.name)
        if recording.outcome is not None:
            file.attrs["outcome"] = recording.outcome
        notes = [_storable(note) for note in recording.notes]
        file.attrs.create("notes", notes, dtype=h5py.string_dtype())
        file.attrs.create("note_kinds", [*map(kind_of, recording.notes)], dtype=h5py.string_dtype())
        findings = [json.dumps(asdict(finding)) for finding in recording.findings]
        file.attrs.create("findings", findings, dtype=h5py.string_dtype())
        conditions = file.create_group("conditions").attrs
        for name, value in recording.conditions.items():
            if not (name and isinstance(value, Condition | np.number | np.bool)):
                raise InputError(
                    path, f"condition {name!r} cannot be stored", "Use a number, a flag or text"
                )
            conditions[name] = _storable(value) if isinstance(value, str) else value
        _write_channels(file, recording)


def is_recording(path: Path) -> bool:
    """False for other files, also other HDF5. A damaged one counts, so that its error says so."""
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    try:
        with open_hdf5(path) as file:
            return _text(file.attrs.get("format", "")) == FORMAT
    except (OSError, KeyError, ValueError, TypeError, RuntimeError):
        return True


def read_recording(path: Path) -> Recording:
    check_readable(path, max_bytes=16 * MAX_VALUES)
    problem = "the HDF5 file is damaged or cut short"
    with refusing_damage(path, problem, _COPY_AGAIN), open_hdf5(path) as file:
        _check_format(file, path)
        attributes = file.attrs
        conditions = _member(file, "conditions").attrs if "conditions" in file else {}
        texts, kinds = (map(_text, attributes.get(key, ())) for key in ("notes", "note_kinds"))
        notes = tuple(map(Note, texts, chain(kinds, repeat(""))))
        findings = (json.loads(_text(item)) for item in attributes.get("findings", ()))
        return Recording(
            name=_text(attributes.get("name", path.stem)),
            channels=_read_channels(file, path),
            conditions={key: _condition(value) for key, value in conditions.items()},
            outcome=bool(attributes["outcome"]) if "outcome" in attributes else None,
            simulated=bool(attributes.get("simulated", False)),
            source=_text(attributes.get("source", "")),
            notes=notes,
            findings=tuple(map(finding_from_json, findings)),
            aborted=_text(attributes.get("aborted", _migrate_aborted(notes))),
            mapped=bool(attributes.get("mapped", False)),
        )


def _migrate_aborted(notes: tuple[str, ...]) -> str:
    """A migration: files from before the attribute `aborted` have only one of these notes."""
    starts = ("ended in a safe stop", "the simulation diverged", "the recording was cut short")
    return next((note for note in notes if note.startswith(starts)), "")


@contextmanager
def _new_hdf5(path: Path) -> Iterator[h5py.File]:
    """Raises the system's own OSError if the disk fills, once the library has closed the file."""
    with _QuietFile(path, "w+") as target:
        try:
            # Each chunk is written once, so a cache would only copy it.
            with h5py.File(target, "w", track_order=True, rdcc_nbytes=0) as file:
                yield file
        finally:
            if target.failure:
                raise target.failure


class _QuietFile(io.FileIO):
    """Keeps a failure from HDF5, which then prints a traceback for each array and cannot close."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = whole = memoryview(data).cast("B")
        with self._keeping_failure():
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        with self._keeping_failure():
            return super().truncate(size)
        return 0

    @contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error


def _write_channels(file: h5py.File, recording: Recording) -> None:
    clock_group = file.create_group("clocks")
    channel_group = file.create_group("channels", track_order=True)
    clocks: list[Floats] = []
    for name, channel in recording.channels.items():
        time = channel.time
        shared = (n for n, own in enumerate(clocks) if own is time or np.array_equal(own, time))
        number = next(shared, len(clocks))
        if number == len(clocks):
            clocks.append(time)
            _write_array(clock_group, str(number), time)
        dataset = _write_array(channel_group, quote(name, safe=" "), channel.values)
        dataset.attrs["clock"] = str(number)
        if channel.unit:
            dataset.attrs["unit"] = channel.unit


def _write_array(group: h5py.Group, name: str, values: Floats) -> h5py.Dataset:
    if is_constant(values):
        # A compacted constant is only a fill value. `track_order` gives its header a checksum.
        return group.create_dataset(name, values.shape, "f8", fillvalue=values[0], track_order=True)
    chunk = math.ceil(len(values) / math.ceil(len(values) / _CHUNK_VALUES))
    return group.create_dataset(name, data=values, chunks=(chunk,), fletcher32=True)


def _check_format(file: h5py.File, path: Path) -> None:
    if _text(file.attrs.get("format", "")) != FORMAT:
        raise InputError(path, "an HDF5 file, but not a gapmeter recording", "Import it first")
    version = file.attrs["format_version"]
    if version != FORMAT_VERSION:
        problem = f"format_version is {version}, and this gapmeter reads {FORMAT_VERSION}"
        raise InputError(path, problem, "Upgrade gapmeter")


def _read_channels(file: h5py.File, path: Path) -> dict[str, Channel]:
    clock_sets = _datasets(_member(file, "clocks"))
    channel_sets = _datasets(_member(file, "channels"))
    Budget(path).reserve(sum(own.size for own in (*clock_sets.values(), *channel_sets.values())))
    clocks = {name: np.asarray(dataset, np.float64) for name, dataset in clock_sets.items()}
    channels = {}
    for key, dataset in channel_sets.items():
        clock, unit = (_text(dataset.attrs.get(name, "")) for name in ("clock", "unit"))
        try:
            channels[unquote(key)] = Channel(clocks[clock], compacted(np.asarray(dataset)), unit)
        except InputError as error:
            raise InputError(f"{path}, {unquote(key)}", error.problem, error.cure) from None
    return channels


def _member(group: h5py.Group, name: str) -> Any:
    """A group's own member. Links are not followed: they could open any other file."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name!r} is missing or is a link")
    return group[name]


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    datasets = {name: _member(group, name) for name in group}
    for name, dataset in datasets.items():
        if dataset.external or dataset.is_virtual or dataset.dtype.kind not in "fiub":
            raise ValueError(f"{name!r} is not a plain array of numbers")
    return datasets


def _storable(text: str) -> str:
    """File names that are not UTF-8 hold surrogates, which HDF5 refuses."""
    return text.encode(errors="replace").decode().replace("\0", "?")


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def finding_from_json(fields: dict[str, Any]) -> Finding:
    kind, message, cure = (str(fields[key]) for key in ("kind", "message", "cure"))
    return Finding(kind, tuple(map(str, fields["channels"])), message, cure, bool(fields["stops"]))


def _condition(value: Any) -> Condition:
    return _text(value) if isinstance(value, str | bytes) else value.item()
