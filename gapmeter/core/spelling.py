"""Spells an option or a command in a message as the caller types it, in a shell or in Python."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# In the environment, so that worker processes know too.
_IN_A_SHELL = "GAPMETER_IN_A_SHELL"
_FLAGS = {"frames": "frame"}


@dataclass(frozen=True)
class Step:
    """Something to do next, and the whole command that does it, if one does."""

    text: str
    command: str | None = None


class Variable(str):
    """Stands for an object that only a Python caller has."""

    def __repr__(self) -> str:
        return str(self)


def spell_for_a_shell() -> None:
    os.environ[_IN_A_SHELL] = "1"


def in_a_shell() -> bool:
    return _IN_A_SHELL in os.environ


def option(keyword: str, value: object = None, *, flag: str | None = None) -> str:
    """`--base fixed` or `base="fixed"`, and with no value `--base` or `base=`.

    `flag` is the shell's name where that is not the keyword's. Call this as the message is made:
    when a module is imported, the caller is not yet known.
    """
    if not in_a_shell():
        written = "" if value is None else f'"{value}"' if isinstance(value, str) else value
        return f"{keyword}={written}"
    name = f"--{'no-' * (value is False)}{(flag or keyword).replace('_', '-')}"
    if value is None or isinstance(value, bool):
        return name
    return f"{name} '{value}'" if "*" in str(value) else f"{name} {value}"  # A shell expands globs.


def command(name: str, *, function: str | None = None) -> str:
    """`gapmeter inspect` or `gapmeter.inspect`. `function` is the Python name, if that differs."""
    return f"`gapmeter {name}`" if in_a_shell() else f"`gapmeter.{function or name}`"


def whole_command(name: str, inputs: Sequence[object], options: Mapping[str, object]) -> str:
    """Ready to run. A value is text, a number, a switch, or a list of texts."""
    if not in_a_shell():
        keywords = (f"{keyword}={value!r}" for keyword, value in options.items())
        return f"gapmeter.{name}({', '.join([*map(repr, inputs), *keywords])})"
    words = [item for value in inputs for item in _each(value)]
    for keyword, value in options.items():
        flag = option(_FLAGS.get(keyword, keyword), value if value is False else None)
        for item in _each(value):
            words += [flag] if isinstance(item, bool) else [flag, item]
    return shlex.join(["gapmeter", name, *map(str, words)])


def _each(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
