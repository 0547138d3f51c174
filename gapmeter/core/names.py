"""Selecting names by glob, and putting them into sentences."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def select(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that a glob matches. An exact name wins, since names may hold `[` or `*`."""
    names = list(names)
    if pattern in names:
        return [pattern]
    return [name for name in names if fnmatchcase(name, pattern)]


def listing(items: Iterable[object], most: int = 4) -> str:
    """`a, b, c and 5 more`."""
    words = [str(item) for item in items]
    if len(words) <= most:
        return ", ".join(words)
    return f"{', '.join(words[:most])} and {len(words) - most} more"


def count(number: int, noun: str) -> str:
    """`1 run`, `2 runs`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
