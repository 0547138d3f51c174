"""Spells an option or a command in a message as the caller types it, in a shell or in Python."""

import os

# In the environment, so that worker processes know too.
_IN_A_SHELL = "GAPMETER_IN_A_SHELL"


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
