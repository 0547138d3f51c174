"""Saves runs as recordings in a folder."""

import re
from pathlib import Path

from gapmeter.errors import InputError
from gapmeter.recordings.recording import Recording, fingerprint
from gapmeter.recordings.store import read_recording, write_recording

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')


def save_recordings(recordings: list[Recording], out: Path) -> list[Path]:
    """A file is replaced only by the same run, so that no other is lost."""
    paths = [out / f"{_UNSAFE.sub('_', recording.name)[:200]}.h5" for recording in recordings]
    for number, (recording, path) in enumerate(zip(recordings, paths, strict=True)):
        if path in paths[:number]:
            raise InputError(path, "two runs would both be saved there", "Rename one")
        if path.exists() and not _holds(path, recording):
            raise InputError(
                path, "exists and holds another run", "Remove it, or choose another --out"
            )
    for recording, path in zip(recordings, paths, strict=True):
        write_recording(recording, path)
    return paths


def _holds(path: Path, recording: Recording) -> bool:
    try:
        return fingerprint(read_recording(path)) == fingerprint(recording)
    except InputError:
        return False
