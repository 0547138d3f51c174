"""The checkpoint of a fit: every simulated result, kept under a hash of what was asked.

A fit is deterministic, so running it again against its journal skips straight to where it stopped.
"""

import base64
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError

CHECKPOINT_FILE = "checkpoint.jsonl"
_HEADER = {"format": "gapmeter-checkpoint", "format_version": 1}


def digest(*parts: object) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hashed.hexdigest()


def is_checkpoint(path: Path) -> bool:
    header = json.dumps(_HEADER).encode()
    try:
        with path.open("rb") as file:
            return header.startswith(file.read(len(header)))  # A full disk may have cut it.
    except OSError:
        return False


class Checkpoint:
    """With no path it keeps nothing. `recalled` counts the results that it already had."""

    def __init__(self, path: Path | None = None, resume: bool = False) -> None:
        self.path, self.recalled = path, 0
        self._known: dict[str, Floats] = {}
        self._has_begun = resume and path is not None and path.is_file()
        if self._has_begun and path is not None:
            self._load(path)

    def result(self, key: str, compute: Callable[[], Floats]) -> Floats:
        if key in self._known:
            self.recalled += 1
            return self._known[key]
        values = compute()
        if self.path is not None:
            data = base64.b64encode(values.astype("<f8").tobytes()).decode()
            self._append(self.path, {"key": key, "shape": values.shape, "data": data})
        return values

    def _append(self, path: Path, entry: dict[str, object]) -> None:
        try:
            if not self._has_begun:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(_HEADER))
                self._has_begun = True
            with path.open("a") as file:
                file.write("\n" + json.dumps(entry))  # A new line first, in case the last was cut.
        except OSError as error:
            raise InputError(
                path, f"cannot be written ({error.strerror})", "Make room, then use --resume"
            ) from None

    def _load(self, path: Path) -> None:
        with path.open(errors="replace") as file:
            for line in file:
                try:
                    entry = json.loads(line)
                    values = np.frombuffer(base64.b64decode(entry["data"]), "<f8")
                    self._known[entry["key"]] = values.reshape(entry["shape"])
                except (ValueError, KeyError, TypeError, RecursionError):
                    continue  # The header, or a line that a kill cut short.
