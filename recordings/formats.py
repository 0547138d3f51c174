"""The log formats. A new one is a module or folder under readers/, and a line in `FORMATS`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import is_folder
from gapmeter.core.spelling import option
from gapmeter.recordings.readers.bam import may_be_bam, read_bam
from gapmeter.recordings.readers.csv.reader import SUFFIXES as CSV_SUFFIXES
from gapmeter.recordings.readers.csv.reader import read_csv
from gapmeter.recordings.readers.hdf5 import read_hdf5
from gapmeter.recordings.readers.lerobot import is_lerobot, read_lerobot
from gapmeter.recordings.readers.mat import read_mat
from gapmeter.recordings.readers.npz import read_npz
from gapmeter.recordings.readers.parquet import read_parquet
from gapmeter.recordings.readers.ros.reader import is_ros2_bag, read_ros
from gapmeter.recordings.readers.sage import is_sage_run, read_sage
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.readers.torch_save import read_torch


@dataclass(frozen=True)
class Format:
    """A log format.

    Attributes:
        read: Returns the named columns of one log.
        suffixes: Those of its files, in lower case.
        has_layout: For a format that is a folder, whether a path is one. It overrules the suffix.
        is_log: For a suffix that other files have too, whether a file in a folder of runs is a log.
    """

    read: Callable[[Path, Request], list[Table]]
    suffixes: tuple[str, ...] = ()
    has_layout: Callable[[Path], bool] = lambda path: False
    is_log: Callable[[Path], bool] = lambda path: True


FORMATS = (
    Format(read_csv, CSV_SUFFIXES),
    Format(read_hdf5, (".h5", ".hdf5")),
    Format(read_sage, has_layout=is_sage_run),
    Format(read_ros, (".bag", ".mcap", ".db3", ".zstd"), has_layout=is_ros2_bag),
    Format(read_lerobot, has_layout=is_lerobot),
    Format(read_parquet, (".parquet",)),
    Format(read_npz, (".npz", ".npy")),
    Format(read_mat, (".mat",)),
    Format(read_torch, (".pt", ".pth")),
    Format(read_bam, (".json",), is_log=may_be_bam),
)
BY_SUFFIX = {suffix: entry for entry in FORMATS for suffix in entry.suffixes}


def is_log_folder(path: Path) -> bool:
    """Whether a folder is one log, and not a folder of them."""
    return is_folder(path) and any(entry.has_layout(path) for entry in FORMATS)


def read_tables(path: Path, request: Request) -> list[Table]:
    by_layout = (entry for entry in FORMATS if entry.has_layout(path))
    found = next(by_layout, None) or BY_SUFFIX.get(path.suffix.lower())
    if found is None:
        cure = f"Use one of {', '.join(BY_SUFFIX)}"
        if path.suffix.lower() in (".toml", ".urdf", ".xml"):
            cure = f"If it is the robot, give it as {option('robot')} or before the runs"
        raise InputError(path, "not a format that gapmeter reads", cure)
    try:
        return found.read(path, request)
    except MemoryError:
        cure = "Split the run or keep only the joints' data, or copy it again if it is damaged"
        raise InputError(path, "needs more memory than there is", cure) from None
