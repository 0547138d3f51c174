"""The file that grows while a run is recorded, and that reads whole wherever it was cut.

It is one line of JSON, then rows of little-endian doubles: a reading's time and values, and a
command's time and values. A tick with no reading has NaN there. See docs/reference/log-formats.md.
"""

import json
import os
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, check_readable
from gapmeter.core.spelling import command
from gapmeter.recordings.readers.limits import refusing_damage
from gapmeter.recordings.recording import MAX_VALUES, Channel, Condition, Recording

SUFFIX, FORMAT, FORMAT_VERSION = ".live", "gapmeter-live-log", 1
CUT_SHORT = "the recording was cut short, and this is what had been written"
_FLUSH_SECONDS = 0.1
# Fewer rows than this are no run, and would only trip up a command on their folder.
MIN_READINGS = 5
_MAX_WAITING_ROWS = 5000


class LiveLog:
    """`append` never waits for the disk: threads of its own write the rows and make them durable.

    Attributes:
        path: The first of `paths` that was free when rows came, or None until then.
        failure: Why rows can no longer be kept, once that is so.
    """

    def __init__(
        self,
        paths: Iterator[Path],
        measured: Sequence[str],
        commanded: Sequence[str],
        about: Mapping[str, Any],
    ) -> None:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, **about}
        header |= {"measured": list(measured), "commanded": list(commanded)}
        self._paths, self._header = paths, json.dumps(header).encode() + b"\n"
        self._wanted = next(paths)
        self.path: Path | None = None
        self.failure: str | None = None
        self._rows: deque[bytes] = deque()
        self._readings, self._file, self._closing = 0, -1, threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(job,), daemon=True)
            for job in (self._flush, self._sync)
        ]
        for thread in self._threads:
            thread.start()

    def append(self, row: Floats) -> None:
        self._rows.append(row.astype("<f8").tobytes())
        self._readings += bool(row[0] == row[0])
        if len(self._rows) > _MAX_WAITING_ROWS:
            self.failure = self.failure or "the disk cannot keep up"

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()
        if self._file >= 0:
            os.close(self._file)

    def _repeat(self, job: Any) -> None:
        try:
            while not self._closing.wait(_FLUSH_SECONDS):
                job()
            job()
        except OSError as error:
            self.failure = f"{self._wanted} cannot be written ({error.strerror})"

    def _flush(self) -> None:
        if self._readings < MIN_READINGS:
            return
        data = b"".join(self._rows.popleft() for _ in range(len(self._rows)))
        if self._file >= 0:
            _write_all(self._file, data)
            return
        while not self._begin(self._wanted, data):
            self._wanted = next(self._paths)
        self.path = self._wanted

    def _begin(self, path: Path, rows: bytes) -> bool:
        """False if another recorder has that name, for its live log or by now for its recording."""
        # Named only once it has rows, so that a kill cannot leave one that does not read.
        scratch = path.with_name(f".{path.name}")
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        try:
            file = os.open(scratch, flags, 0o666)
        except FileExistsError:
            return False
        try:
            if path.exists() or path.with_suffix(".h5").exists():
                os.close(file)
                return False
            self._file = file
            _write_all(file, self._header + rows)
            scratch.rename(path)
        finally:
            scratch.unlink(missing_ok=True)
        return True

    def _sync(self) -> None:
        if self._file >= 0:
            os.fsync(self._file)


def _write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


def read_live_log(path: Path) -> Recording:
    check_readable(path, max_bytes=8 * MAX_VALUES)
    cure = f"Leave it out; only {command('record')} writes such files"
    with refusing_damage(path, "is damaged, or holds no rows", cure):
        with path.open("rb") as file:
            header = json.loads(file.readline(MEGABYTE))
            if (header["format"], header["format_version"]) != (FORMAT, FORMAT_VERSION):
                problem = f"is not a {FORMAT} of format_version {FORMAT_VERSION}"
                raise InputError(path, problem, "Upgrade gapmeter, or leave the file out")
            numbers = np.fromfile(file, "<f8")
        measured, commanded = (list(map(str, header[key])) for key in ("measured", "commanded"))
        width = 2 + len(measured) + len(commanded)
        rows = numbers[: len(numbers) - len(numbers) % width].reshape(-1, width)
        readings, commands = np.hsplit(rows, [1 + len(measured)])
        conditions = dict(header["conditions"])
        return Recording(
            path.stem,
            _channels(measured, readings) | _as_held(_channels(commanded, commands)),
            {key: value for key, value in conditions.items() if isinstance(value, Condition)},
            simulated=bool(header["simulated"]),
            source=str(header["source"]),
            notes=(CUT_SHORT,),
            aborted=CUT_SHORT,
        )


def _channels(names: list[str], rows: Floats) -> dict[str, Channel]:
    """Without the rows that a loss of power left as zeros."""
    kept = np.flatnonzero(np.isfinite(rows).all(axis=1) & rows.any(axis=1))
    time = rows[kept, 0]
    kept = kept[np.r_[True, time[1:] > np.maximum.accumulate(time)[:-1]][: len(kept)]]
    if len(kept) < 2:
        raise ValueError("under two rows are whole")
    time = rows[kept, 0]
    return {name: Channel(time, rows[kept, place]) for place, name in enumerate(names, 1)}


def _as_held(channels: dict[str, Channel]) -> dict[str, Channel]:
    """A gain that never changes needs one sample."""
    return {
        name: Channel(own.time[:1], own.values[:1])
        if np.ptp(own.values) == 0 and not name.endswith(".target")
        else own
        for name, own in channels.items()
    }
