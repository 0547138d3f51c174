"""The checkpoint of a fit: every simulated result, stored under a hash of what was asked.

A fit is deterministic, so running it again with its checkpoint skips straight to where it stopped.
"""

import base64
import hashlib
import json
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option

CHECKPOINT_FILE = "checkpoint.jsonl"
_HEADER = json.dumps({"format": "gapmeter-checkpoint", "format_version": 1})


def digest(*parts: object) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hashed.hexdigest()


def is_checkpoint(path: Path) -> bool:
    header = _HEADER.encode()
    try:
        with path.open("rb") as file:
            return header.startswith(file.read(len(header)))  # A full disk may have cut it.
    except OSError:
        return False


class Checkpoint:
    """`hits` counts the results that were loaded in place of being simulated.

    `baseline_error`, that of a replay of the start, is part of every key. It shows a change in any
    code that the replay runs.
    """

    def __init__(self, path: Path, resume: bool, baseline_error: float | None) -> None:
        self.hits = 0
        self._path, self._baseline_error = path, baseline_error
        self._has_begun = resume and path.is_file()
        self._stored = _read(path) if self._has_begun else {}

    def key(self, *parts: object) -> str:
        return digest(self._baseline_error, *parts)

    def load(self, key: str) -> Floats | None:
        self.hits += key in self._stored
        return self._stored.get(key)

    def save(self, key: str, values: Floats) -> None:
        data = base64.b64encode(values.astype("<f8").tobytes()).decode()
        entry = json.dumps({"key": key, "shape": values.shape, "data": data})
        try:
            if not self._has_begun:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_text(_HEADER)
                self._has_begun = True
            with self._path.open("a") as file:
                file.write("\n" + entry)  # A new line first, in case the last was cut.
        except OSError as error:
            cure = f"Make room, then use {option('resume', True)}"
            raise InputError(self._path, f"cannot be written ({error.strerror})", cure) from None


def _read(path: Path) -> dict[str, Floats]:
    stored = {}
    with path.open(errors="replace") as file:
        for line in file:
            try:
                entry = json.loads(line)
                values = np.frombuffer(base64.b64decode(entry["data"]), "<f8")
                stored[entry["key"]] = values.reshape(entry["shape"])
            except (ValueError, KeyError, TypeError, RecursionError):
                continue  # The header, or a line that a kill cut short.
    return stored
