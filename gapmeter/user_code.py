"""Python objects that the user names on the command line. No file of data can make code run."""

import runpy
from importlib import import_module
from pathlib import Path
from typing import Any

from gapmeter.errors import InputError, suggest


def load_named(name: str, where: str) -> Any:
    """From `FILE.py:NAME` or `module:NAME`."""
    place, _, attribute = name.rpartition(":")
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(place, "no such file", "Check the path")
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(import_module(place))
    except (ImportError, SyntaxError) as error:
        raise InputError(f"{where} {name}", f"cannot be loaded: {error}", "Correct it") from None
    if attribute not in names:
        public = [key for key in names if not key.startswith("_")]
        raise InputError(place, f"defines no {attribute!r}", suggest(attribute, public))
    return names[attribute]
