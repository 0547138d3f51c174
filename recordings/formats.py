"""Which reader reads what. A new format adds its reader here."""

from collections.abc import Callable
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import is_folder
from gapmeter.recordings.readers.bam_reader import read_bam
from gapmeter.recordings.readers.csv.reader import read_csv
from gapmeter.recordings.readers.hdf5_reader import read_hdf5
from gapmeter.recordings.readers.lerobot.reader import is_lerobot, read_lerobot
from gapmeter.recordings.readers.mat.reader import read_mat
from gapmeter.recordings.readers.npz_reader import read_npz
from gapmeter.recordings.readers.parquet_reader import read_parquet
from gapmeter.recordings.readers.ros.reader import is_ros2_bag, read_ros
from gapmeter.recordings.readers.sage_reader import is_sage_run, read_sage
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.readers.torch.reader import read_torch

Reader = Callable[[Path, Request], list[Table]]

BY_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".log"), read_csv),
    **dict.fromkeys((".h5", ".hdf5"), read_hdf5),
    **dict.fromkeys((".bag", ".mcap", ".db3", ".zstd"), read_ros),
    ".parquet": read_parquet,
    **dict.fromkeys((".npz", ".npy"), read_npz),
    ".mat": read_mat,
    **dict.fromkeys((".pt", ".pth"), read_torch),
    ".json": read_bam,
}
_BY_LAYOUT: list[tuple[Callable[[Path], bool], Reader]] = [
    (is_sage_run, read_sage),
    (is_ros2_bag, read_ros),
    (is_lerobot, read_lerobot),
]


def is_log_folder(path: Path) -> bool:
    """Whether a folder is one log, and not a folder of them."""
    return is_folder(path) and any(fits(path) for fits, _ in _BY_LAYOUT)


def read_tables(path: Path, request: Request) -> list[Table]:
    by_layout = (reader for fits, reader in _BY_LAYOUT if fits(path))
    reader = next(by_layout, None) or BY_SUFFIX.get(path.suffix.lower())
    if reader is None:
        cure = f"Use one of {', '.join(BY_SUFFIX)}"
        if path.suffix.lower() in (".toml", ".urdf", ".xml"):
            cure = "If it is the robot, give it as --robot or before the runs; see --help"
        raise InputError(path, "not a format that gapmeter reads", cure)
    try:
        return reader(path, request)
    except MemoryError:
        raise InputError(path, "does not fit in the memory that is free", "Split the run") from None
