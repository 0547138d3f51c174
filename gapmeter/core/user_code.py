"""Python objects that the user names. No file of data can make code run."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from gapmeter.core.errors import InputError, suggest

_folders: set[Path] = set()


def load_named(name: str, where: str) -> Any:
    """From `FILE.py:NAME` or `module:NAME`."""
    place, _, attribute = name.rpartition(":")
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(place, "no such file", "Check the path")
    if place.endswith(".py"):
        _folders.add(folder := Path(place).resolve().parent)
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that the modules beside it hide no package.
    with as_bad_input(f"{where} {name}", "Correct it, so that it can be loaded"):
        names = runpy.run_path(place) if place.endswith(".py") else vars(import_module(place))
    if attribute not in names:
        public = [key for key in names if not key.startswith("_")]
        raise InputError(place, f"defines no {attribute!r}", suggest(attribute, public))
    return names[attribute]


def sibling_modules() -> list[ModuleType]:
    """The imported modules and packages that lie beside a file that the user named."""
    return [
        module
        for name, module in sys.modules.copy().items()
        if "." not in name and name != "gapmeter" and _lies_beside(name, module)
    ]


def _lies_beside(name: str, module: ModuleType) -> bool:
    if not _folders or (spec := getattr(module, "__spec__", None)) is None:
        return False
    places = {spec.origin, *(spec.submodule_search_locations or ())}
    return any(str(folder / own) in places for folder in _folders for own in (name, f"{name}.py"))


@contextmanager
def as_bad_input(where: str, cure: str) -> Iterator[None]:
    """For a call into the user's code."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(where, raised(error), cure) from error


def raised(error: Exception) -> str:
    last = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if last.filename.startswith("<") else f" ({last.filename}, line {last.lineno})"
    return f"raised {type(error).__name__}: {error}{place}"
