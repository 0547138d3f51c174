"""Arrays and boxes in TOML files."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import write_text
from gapmeter.core.settings import FORMAT_VERSION, Section, read_settings
from gapmeter.core.spelling import command, option
from gapmeter.features.widen.box import Box, as_box


def widen_command() -> str:
    return f"{command('randomize', function='widen')} with {option('policy')}"


def make_again() -> str:
    return f"Copy it again, or make it with {widen_command()}"


def write_plain(path: Path, entries: Mapping[str, Any]) -> None:
    write_text(path, tomli_w.dumps({"format_version": FORMAT_VERSION, **entries}, indent=0))


def read_plain(path: Path, *keys: str) -> Section:
    """Read a TOML file that must have all of `keys`."""
    if not path.exists():
        raise InputError(path, "no such file", f"Name a folder from {widen_command()}")
    file = read_settings(path)
    for key in (key for key in keys if key not in file):
        raise InputError(path, f"has no {key!r}, so it is another file, or cut short", make_again())
    return file


def flat(array: Floats) -> list[float]:
    """The array as a list, in the fewest digits that keep single precision."""
    return [float(text) for text in array.astype(np.float32).ravel().astype(str)]


def read_array(table: Section, key: str, shape: tuple[int, ...]) -> Floats:
    values, size = table.entries.get(key), math.prod(shape)
    if not isinstance(values, list) or len(values) != size:
        raise table.error(key, f"is not a list of {size} numbers", make_again())
    return np.reshape(table.numbers(key, size, ()), shape)


def read_count(table: Section, key: str, most: int) -> int:
    value = table.number(key)
    if not (value.is_integer() and 1 <= value <= most):
        raise table.error(key, f"is not a whole number from 1 to {most}", make_again())
    return int(value)


def read_box(file: Section) -> Box:
    table = file.section("ranges")
    return as_box({name: table.numbers(name, 2, ()) for name in table.entries}, file.source)
