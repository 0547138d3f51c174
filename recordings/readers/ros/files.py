"""Finds the files of a bag, and streams each according to its first bytes."""

import tempfile
from pathlib import Path, PureWindowsPath

from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.core.files import MEGABYTE, check_readable, read_text
from gapmeter.recordings.readers.limits import MAX_FILE_BYTES, Progress, refusing_damage
from gapmeter.recordings.readers.ros import bag1, mcap, sqlite
from gapmeter.recordings.readers.ros.storage import MAX_RECORD_BYTES, ZSTD_MAGIC, Subscribe, zstd

METADATA = "metadata.yaml"
METADATA_KEY = "rosbag2_bagfile_information"
MAX_METADATA_BYTES = 4 * MEGABYTE
MAX_COMPRESSION_RATIO = 200
_REPAIR = (
    "Copy it again, or repair it with `rosbag reindex`, `mcap recover` or sqlite3's `.recover`"
)


def stream_bag(path: Path, subscribe: Subscribe, progress: Progress) -> None:
    files = _listed_files(path) if path.is_dir() else [path]
    for file in files:
        check_readable(file, MAX_FILE_BYTES)
    sizes = [file.stat().st_size for file in files]
    before = 0
    for file, size in zip(files, sizes, strict=True):
        with refusing_damage(file, "is damaged or cut off", _REPAIR):
            part = _part(progress, before / sum(sizes), size / sum(sizes))
            _stream_file(file, file, subscribe, part)
        before += size


def _part(progress: Progress, start: float, length: float) -> Progress:
    return lambda share: progress(min(start + share * length, 1.0))


def _listed_files(folder: Path) -> list[Path]:
    metadata = folder / METADATA
    text = read_text(metadata, MAX_METADATA_BYTES)
    yaml = require("ruamel.yaml", "ros", folder)
    cure = "Run `ros2 bag reindex` on the folder, or name the .db3 or .mcap file in it"
    with refusing_damage(metadata, "is damaged", cure):
        listed = yaml.YAML(typ="safe").load(text)[METADATA_KEY]["relative_file_paths"]
        if not listed:
            raise ValueError("it lists no files")
        # Early versions put the folder's name first. No path may lead out of the folder.
        return list(dict.fromkeys(folder / PureWindowsPath(name).name for name in listed))


def _stream_file(path: Path, stored: Path, subscribe: Subscribe, progress: Progress) -> None:
    """`stored` is `path`, or its unpacked copy."""
    with stored.open("rb") as file:
        head = file.read(16)
        if head.startswith(bag1.MAGIC):
            bag1.stream_bag1(path, file, subscribe, progress)
        elif head.startswith(mcap.MAGIC):
            mcap.stream_mcap(path, file, subscribe, progress)
        elif head.startswith(sqlite.MAGIC):
            sqlite.stream_sqlite(stored, subscribe, progress)
        elif head.startswith(ZSTD_MAGIC) and stored == path:
            with tempfile.TemporaryDirectory() as scratch:
                unpacked = Path(scratch, "unpacked")
                _unpack_file(path, unpacked, _part(progress, 0, 0.2))
                _stream_file(path, unpacked, subscribe, _part(progress, 0.2, 0.8))
        else:
            raise InputError(
                path,
                "does not begin as a ROS 1 bag (format 2.0), a ROS 2 bag or an MCAP file does",
                "Check that it is the right file, and copy it again",
            )


def _unpack_file(path: Path, target: Path, progress: Progress) -> None:
    size = path.stat().st_size
    limit = max(MAX_RECORD_BYTES, MAX_COMPRESSION_RATIO * size)
    by_hand = "Unpack it with `zstd -d`, and name the result"
    with path.open("rb") as packed, zstd(path).open(packed) as source:
        try:
            with target.open("wb") as copy:
                while block := source.read(MEGABYTE):
                    if copy.tell() > limit:
                        problem = f"unpacks to over {MAX_COMPRESSION_RATIO} times its size"
                        raise InputError(path, problem, by_hand)
                    copy.write(block)
                    progress(packed.tell() / size)
        except OSError as error:
            problem = f"cannot be unpacked into {target.parent.parent} ({error.strerror})"
            raise InputError(path, problem, by_hand) from None
