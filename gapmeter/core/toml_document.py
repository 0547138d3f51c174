"""Writes the drafts of settings files, with a comment on each guess."""

import json
import re
import textwrap
from pathlib import Path

_MAX_STEPS_UP = 2
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028\u2029]")
_WIDTH = 98

Value = str | float | list[str] | list[float] | dict[str, "Value"]


class Document:
    """TOML with comments. Names from users' files stay text in both."""

    def __init__(self) -> None:
        self.guesses: list[str] = []
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def comment(self, text: str) -> None:
        lines = textwrap.wrap(_CONTROL.sub("?", text), _WIDTH, break_on_hyphens=False)
        self._lines += [f"# {line}" for line in lines]

    def guess(self, text: str) -> None:
        self.guesses.append(text)
        self.comment(f"Guess: {text}.")

    def table(self, name: str, *, is_listed: bool = False) -> None:
        self._lines += ["", f"[[{name}]]" if is_listed else f"[{name}]"]

    def entry(self, key: str, value: Value, *, is_off: bool = False) -> None:
        """One that is off is written as a comment, ready to be switched on."""
        self._lines.append(f"{'# ' * is_off}{key} = {_written(value)}")


def _written(value: Value) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_written(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_written, value)) + "]"
    if isinstance(value, str):
        quoted = json.dumps(value.encode(errors="replace").decode(), ensure_ascii=False)
        return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)
    return str(value).lower() if isinstance(value, bool) else f"{value:.8g}"


def plain_path(path: Path, folder: Path) -> str:
    """Relative if it is near, so that the two can move together."""
    path = path.resolve()
    near = (folder.resolve(), *folder.resolve().parents[:_MAX_STEPS_UP])
    for steps, ancestor in enumerate(near):
        if path.is_relative_to(ancestor) and ancestor != ancestor.parent:
            return "../" * steps + path.relative_to(ancestor).as_posix()
    return path.as_posix()
