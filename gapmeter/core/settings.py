"""Typed access to the TOML files that users write, with errors that name the key."""

from __future__ import annotations

import math
import reprlib
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import MEGABYTE, read_text

MAX_BYTES = 4 * MEGABYTE
MAX_DEPTH = 8
FORMAT_VERSION = 1
_TOML_CURE = "Put text in quotes, write paths with /, and numbers as 0.5"
T = TypeVar("T")


def read_settings(path: Path, newest: int = FORMAT_VERSION) -> Section:
    """Parse a TOML file and check its `format_version`, which may be left out."""
    try:
        entries = tomllib.loads(read_text(path, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"not valid TOML: {error}", _TOML_CURE) from None
    version = entries.pop("format_version", FORMAT_VERSION)
    if all(version not in (known, str(known)) for known in range(1, newest + 1)):
        raise InputError(
            path,
            f"format_version is {version!r}, and this gapmeter reads {newest}",
            "Upgrade gapmeter",
        )
    return Section(str(path), "", entries, int(version))


@dataclass(frozen=True)
class Section:
    """One table of a settings file."""

    source: str
    name: str
    entries: Mapping[str, Any]
    version: int = FORMAT_VERSION

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def error(self, key: str, problem: str, cure: str) -> InputError:
        place = self._place(key)
        return InputError(f"{self.source}, {place}" if place else self.source, problem, cure)

    def allowing(self, *keys: str) -> Section:
        """This table with its keys in lower case. Any key not listed is refused."""
        folded: dict[str, Any] = {}
        for key, value in self.entries.items():
            name = key.strip().lower().replace("-", "_")
            if name not in keys:
                raise self.error(key, "unknown key", suggest(key, keys))
            if name in folded:
                raise self.error(key, "given twice", "Keep one")
            folded[name] = value
        return Section(self.source, self.name, folded)

    def section(self, key: str) -> Section:
        """A table within this one; empty when absent."""
        value: dict[str, Any] = self._typed(
            key, {}, dict, "a table", "Write a table of keys and values"
        )
        return Section(self.source, self._place(key), value)

    def sections(self, key: str) -> list[Section]:
        """The tables written as `[[key]]`."""
        value = self.entries.get(key, [])
        tables = [value] if isinstance(value, dict) else value
        if not isinstance(tables, list) or not all(isinstance(item, dict) for item in tables):
            raise self.error(key, "not a list of tables", f"Start each one with [[{key}]]")
        return [
            Section(self.source, f"{self._place(key)} {number}", table)
            for number, table in enumerate(tables, 1)
        ]

    def flattened(self, depth: int = 0) -> Section:
        """Nested tables as dotted keys, so that `a.b = 1` and `"a.b" = 1` read alike."""
        if depth > MAX_DEPTH:
            raise self.error("", f"nested more than {MAX_DEPTH} deep", "Write full names as keys")
        flat: dict[str, Any] = {}
        for key, value in self.entries.items():
            inner = {key: value}
            if isinstance(value, dict):
                nested = self.section(key).flattened(depth + 1).entries
                inner = {f"{key}.{name}": item for name, item in nested.items()}
            for name in inner.keys() & flat.keys():
                raise self.error(name, "given twice", "Keep one")
            flat |= inner
        return Section(self.source, self.name, flat)

    def text(self, key: str, default: str | None = None) -> str:
        return self._typed(key, default, str, "text", "Put the value in quotes")

    def choice(self, key: str, choices: Collection[str]) -> str:
        value = self.text(key).strip().lower()
        if value not in choices:
            raise self.error(key, f"{value!r} is not known", suggest(value, choices))
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        """A list of texts; one text stands for a list of one, and none for an empty list."""
        value = self.entries.get(key, [])
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise self._is_not(key, value, "a list of names", 'Write it as ["a", "b"]')
        return tuple(items)

    def flag(self, key: str, default: bool) -> bool:
        return self._typed(key, default, bool, "true or false", "Write it without quotes")

    def number(self, key: str, default: float | None = None, *, finite: bool = True) -> float:
        if key not in self and default is not None:
            return default
        return self._as_number(key, self._get(key, None), finite)

    def optional_number(self, key: str) -> float | None:
        return self.number(key) if key in self else None

    def numbers(self, key: str, length: int, default: tuple[float, ...]) -> tuple[float, ...]:
        value = self._get(key, list(default) if len(default) == length else None)
        if not isinstance(value, list) or len(value) != length:
            raise self._is_not(key, value, f"a list of {length}", f"Give {length} numbers")
        return tuple(self._as_number(key, item, finite=True) for item in value)

    def _as_number(self, key: str, value: object, finite: bool) -> float:
        if isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63:
            return float(value)
        if isinstance(value, float) and (math.isfinite(value) or (value > 0 and not finite)):
            return value
        raise self._is_not(key, value, "a number", "Write it as 0.25, without quotes")

    def _typed(self, key: str, default: T | None, kind: type[T], what: str, cure: str) -> T:
        if not isinstance(value := self._get(key, default), kind):
            raise self._is_not(key, value, what, cure)
        return value

    def _is_not(self, key: str, value: object, what: str, cure: str) -> InputError:
        return self.error(key, f"{reprlib.repr(value)} is not {what}", cure)

    def _get(self, key: str, default: object) -> object:
        value = self.entries.get(key, default)
        if value is None:
            is_yaml = self.source.lower().endswith((".yaml", ".yml"))
            line = f"{key}: ..." if is_yaml else f"{key} = ..."
            raise self.error("", f"{key!r} is missing", f"Add `{line}`")
        return value

    def _place(self, key: str) -> str:
        return ".".join(part for part in (self.name, key) if part)
