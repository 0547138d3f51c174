"""Opening users' files and writing results, with errors that name the file."""

import hashlib
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import platformdirs
import psutil

from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option

PathLike = str | os.PathLike[str]
MEGABYTE = 2**20
# A few words cannot tell more code pages apart than these.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = (*_UNICODE, "cp1252", "cp1251")
_NUMBERS = re.compile(rb"[\t-@]{3,}")
# How each format takes a last line that its readers pass over.
_COMMENTS = {
    **dict.fromkeys((".toml", ".py", ".h5", ".hdf5"), "# {}\n"),
    **dict.fromkeys((".xml", ".mjcf", ".urdf", ".html", ".htm"), "<!-- {} -->\n"),
}
_SEAL = re.compile(rb"(?:#|<!--) (gapmeter [\w -]{1,40}, checksum \w{16})(?: -->)?\n\Z")
_LONGEST_SEAL = 100


def check_readable(path: Path, max_bytes: int) -> None:
    """Refuse what is missing, not a regular file, empty, unreadable or too large."""
    try:
        if not path.exists():
            raise InputError(path, "no such file", "Check the path")
        if not path.is_file():
            raise InputError(path, "not a regular file", "Name a file")
        size = path.stat().st_size
        path.open("rb").close()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from None
    if size == 0:
        raise InputError(path, "the file is empty", "Copy or export it again")
    if size > max_bytes:
        raise InputError(
            path,
            f"{size / MEGABYTE:.0f} MB is over the limit of {max_bytes / MEGABYTE:.0f} MB",
            "Check that it is the right file, or split it",
        )


def check_suffix(path: Path, suffixes: tuple[str, ...]) -> Path:
    if path.suffix.lower() not in suffixes:
        raise InputError(path, f"does not end in {suffixes[0]}", f"Name a {suffixes[0]} file")
    return path


def open_text(path: Path, max_bytes: int) -> TextIO:
    """Open a user's text file, in the encoding that chardet finds in its first megabyte."""
    import chardet

    check_readable(path, max_bytes)
    with path.open("rb") as file:
        head = file.read(MEGABYTE)
    found = chardet.detect(_telling_words(head), include_encodings=_ENCODINGS)
    return path.open(encoding=found["encoding"], errors="replace")


def _telling_words(head: bytes) -> bytes:
    """A log is nearly all ASCII numbers, which would drown the few words that show its encoding."""
    if b"\0" in head[:256]:  # Characters of several bytes would be cut apart.
        return head
    lines = (line.strip(b"\0") for line in head.splitlines() if not line.isascii())
    return _NUMBERS.sub(b" ", b" ".join(lines))


def read_text(path: Path, max_bytes: int) -> str:
    with open_text(path, max_bytes) as file:
        return file.read()


def check_writable(folder: Path) -> None:
    """Prove that a folder could take files, before any long work is spent. Nothing is created."""
    with writing_to(folder):
        tempfile.TemporaryFile(dir=nearest_existing(folder)).close()


def nearest_existing(folder: Path) -> Path:
    return next(place for place in (folder, *folder.absolute().parents) if place.exists())


def cache_folder() -> Path:
    return Path(os.environ.get("GAPMETER_CACHE") or platformdirs.user_cache_dir("gapmeter"))


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Words the system's errors, such as a full disk."""
    try:
        yield
    except OSError as error:
        problem = f"cannot be written ({error.strerror or error})"
        raise InputError(path, problem, "Choose another place for it") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is complete.

    It asks no questions. What goes to a place that the user named goes through `Output`.
    """
    with writing_to(path), _scratch_folder(path.parent) as folder:
        yield folder / path.name
        _make_durable(folder / path.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        (folder / path.name).replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode(errors="replace"))


@dataclass(frozen=True)
class Output:
    """Writes the files of one command, `maker`, and replaces only its own that are unchanged.

    Each file is sealed with the maker's name and a checksum, in its last line so that a copy has
    it too. A CSV file or a picture has no place for that, so its seal goes in the user's cache.

    Attributes:
        published: The SHA-256 of others' files, which stay byte for byte as they came.
    """

    maker: str
    overwrite: bool = False
    published: frozenset[str] = frozenset()

    def check(self, *paths: Path, sha256: str = "") -> None:
        """Refuse now, before any long work. A file that has the new one's `sha256` is no loss."""
        for folder in dict.fromkeys(path.parent for path in paths):
            check_writable(folder)
        for path in paths:
            self._check(path, sha256)

    def owns(self, path: Path) -> bool:
        """Whether this maker wrote the file, and nothing has changed it since."""
        with writing_to(path):
            return path.is_file() and self._is_own(path, *_contents(path)[1:])

    @contextmanager
    def folder(self, out: Path) -> Iterator[Path]:
        """Yield an empty folder to write in. Its files then go to `out`, all of them or none."""
        with writing_to(out), _scratch_folder(out) as staged:
            try:
                yield staged
            except InputError as error:  # The scratch folder's name would mean nothing.
                where = error.where.replace(str(staged), str(out))
                raise type(error)(where, error.problem, error.cure) from None
            files = sorted(file for file in staged.rglob("*") if file.is_file())
            moves = {file: out / file.relative_to(staged) for file in files}
            for file, path in moves.items():
                size, digest, _ = _contents(file)
                self._check(path, digest)
                with writing_to(path):
                    self._seal(file, size, digest)
            for path in moves.values():
                path.parent.mkdir(parents=True, exist_ok=True)
            for file, path in moves.items():
                file.replace(path)

    @contextmanager
    def file(self, path: Path) -> Iterator[Path]:
        with self.folder(path.parent) as staged:
            yield staged / path.name

    def write_text(self, path: Path, text: str) -> None:
        with self.file(path) as scratch:
            write_text(scratch, text)

    def _check(self, path: Path, sha256: str) -> None:
        with writing_to(path):
            if path.exists() and not path.is_file():
                raise InputError(path, "exists, and is not a file", "Choose another name")
            if self.overwrite or not path.exists():
                return
            size, digest, seal = _contents(path)
        if size and digest != sha256 and not self._is_own(path, digest, seal):
            problem = f"exists, and is not an unchanged file of gapmeter's {self.maker}"
            raise InputError(
                path, problem, f"Write elsewhere, or pass {option('overwrite', True)} to replace it"
            )

    def _is_own(self, path: Path, digest: str, seal: str) -> bool:
        if path.suffix.lower() in _COMMENTS:
            return seal == self._seal_of(digest)
        return os.access(cache_folder() / "seals" / self._seal_of(digest), os.F_OK)

    def _seal_of(self, digest: str) -> str:
        return f"gapmeter {self.maker}, checksum {digest[:16]}"

    def _seal(self, file: Path, size: int, digest: str) -> None:
        if digest not in self.published and (comment := _COMMENTS.get(file.suffix.lower())):
            os.truncate(file, size)  # An export of an export has its source's seal.
            with file.open("ab") as opened:
                opened.write(comment.format(self._seal_of(digest)).encode())
        elif digest not in self.published:
            with suppress(OSError):  # The file then counts as the user's.
                (cache_folder() / "seals").mkdir(parents=True, exist_ok=True)
                (cache_folder() / "seals" / self._seal_of(digest)).touch()
        _make_durable(file)


def _contents(path: Path) -> tuple[int, str, str]:
    """The size and the SHA-256 of what stands before any seal, and that seal."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _LONGEST_SEAL, 0))
        seal = _SEAL.search(file.read())
        size -= len(seal[0]) if seal else 0
        digest = hashlib.sha256()
        file.seek(0)
        for start in range(0, size, MEGABYTE):
            digest.update(file.read(min(MEGABYTE, size - start)))
    return size, digest.hexdigest(), seal[1].decode() if seal else ""


def _make_durable(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def _scratch_folder(out: Path) -> Iterator[Path]:
    """Hidden, and on the disk of `out`. Those that killed commands left there are cleared away."""
    place = nearest_existing(out)
    prefix = f".gapmeter-{hashlib.sha256(platform.node().encode()).hexdigest()[:8]}-"
    for left in place.glob(f"{prefix}*"):
        process = left.name.removeprefix(prefix).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=place) as folder:
        yield Path(folder)


def is_folder(path: Path) -> bool:
    """False too if it cannot be told, which whatever reads the path then explains."""
    try:
        return path.is_dir()
    except OSError:
        return False
