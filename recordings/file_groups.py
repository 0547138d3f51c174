"""Finds the files that make one run together, such as a plan and its measurement."""

from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.errors import InputError


@dataclass(frozen=True)
class FileGroup:
    name: str
    files: tuple[Path, ...]


def group_of(path: Path, patterns: tuple[str, ...], from_folder: bool) -> FileGroup | None:
    """None for a file of a folder that fits no pattern. A star stands for the same text in each."""
    if not patterns:
        return FileGroup(path.resolve().name if path.is_dir() else path.stem, (path,))
    parts = [part for pattern in patterns if (part := _starred(path.name, pattern)) is not None]
    if not parts:
        if from_folder:
            return None
        problem = f"its name fits none of {', '.join(patterns)}"
        raise InputError(path, problem, "Rename it, or correct `file` under [log] in robot.toml")
    shared = min(parts, key=len)
    files = tuple(_sibling(path, pattern.replace("*", shared)) for pattern in patterns)
    return FileGroup(shared.strip("_-. ") or path.resolve().parent.name, files)


def _starred(name: str, pattern: str) -> str | None:
    head, star, tail = pattern.lower().partition("*")
    folded = name.lower()
    if not star:
        return "" if folded == head else None
    fits = folded.startswith(head) and folded.endswith(tail) and len(name) >= len(head + tail)
    return name[len(head) : len(name) - len(tail)] if fits else None


def _sibling(path: Path, name: str) -> Path:
    if (exact := path.with_name(name)).exists():
        return exact
    for entry in path.parent.iterdir():
        if entry.name.lower() == name.lower():
            return entry
    raise InputError(path, f"its partner {name} is missing", "Put both files in one folder")
