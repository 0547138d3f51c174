"""What keeps a damaged or oversized file from costing more than one error message."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, check_readable
from gapmeter.recordings.recording import MAX_VALUES

# Images may fill a file, and are never read.
MAX_FILE_BYTES = 2**40
MAX_EPISODES = 100_000
MAX_DEPTH = 16
MAX_NAME_BYTES = 1024
BLOCK_BYTES = 8 * MEGABYTE

Progress = Callable[[float], None]


@dataclass
class Budget:
    """Counts a file's numbers before they are allocated, and reports the share that is loaded."""

    path: Path
    progress: Progress = lambda share: None
    cure: str = "Split the run"
    reserved: int = 0
    loaded: int = 0

    @property
    def room(self) -> int:
        return MAX_VALUES - self.reserved

    def reserve(self, values: int) -> None:
        self.reserved += values
        if self.room < 0:
            problem = f"holds {self.reserved:,} numbers, over the limit of {MAX_VALUES:,}"
            raise InputError(self.path, problem, self.cure)

    def advance(self, values: int) -> None:
        self.loaded += values
        self.progress(min(1.0, self.loaded / max(self.reserved, 1)))


@contextmanager
def refusing_damage(where: object, problem: str, cure: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into one InputError, with the reason."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The libraries document no closed set of errors.
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        reason = " ".join(reason.split())[:200] or type(error).__name__
        raise InputError(where, f"{problem} ({reason})", cure) from None


@contextmanager
def reading(path: Path, kind: str, max_bytes: int = MAX_FILE_BYTES) -> Iterator[None]:
    """Refuse a binary file that is unreadable, too large or not whole."""
    check_readable(path, max_bytes)
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise InputError(path, "is a Git LFS pointer, not the data", "Run: git lfs pull")
    with refusing_damage(path, f"not a whole {kind} file", "Copy or save it again"):
        yield
