"""What the readers of named arrays share: limits, flaws, and conversion to text and floats."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, check_readable
from gapmeter.recordings.recording import MAX_VALUES

MAX_JOINT_NAMES = 200
MAX_NAME_BYTES = 1024
BLOCK_BYTES = 8 * MEGABYTE
# Images may fill a file, and are never read.
_MAX_FILE_BYTES = 2**40
_JOINT_LIST = re.compile(r"(?:.*[./])?(?:(?:joint|dof|motor)s?[_ ]?)?(?:names?|joints)", re.I)

Shape = tuple[int, ...]


class Flaw(NamedTuple):
    """Why an array cannot be used, and what to do about it."""

    problem: str
    cure: str


TEXT = Flaw("holds text", "Save it as numbers")
COMPLEX = Flaw("holds complex numbers", "Save its real part")
NOT_NUMBERS = Flaw("is not an array of numbers", "Save it as one, with a row for each time stamp")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one InputError."""
    check_readable(path, _MAX_FILE_BYTES)
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise InputError(path, "is a Git LFS pointer, not the data", "Run: git lfs pull")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The libraries document no closed set of errors.
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            path, f"not a whole {kind} file ({reason})", "Copy or save it again"
        ) from None


def check_size(where: object, values: int, cure: str = "Split the run") -> None:
    if values > MAX_VALUES:
        raise InputError(where, f"holds {values:,} numbers, over the limit of {MAX_VALUES:,}", cure)


def lists_joints(name: str, shape: Shape) -> bool:
    """Whether a text array's name and shape suggest the joints' names."""
    return bool(_JOINT_LIST.fullmatch(name)) and 0 < math.prod(shape) <= MAX_JOINT_NAMES


def as_text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def as_floats(array: NDArray[Any]) -> Floats:
    """Dates and durations become seconds."""
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "s")
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    with np.errstate(invalid="ignore", over="ignore"):
        return array.astype(np.float64, copy=False)
