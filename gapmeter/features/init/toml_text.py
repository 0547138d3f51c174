"""TOML with comments. Names from a log stay text in both."""

import json
import re
import textwrap

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028\u2029]")
_WIDTH = 98

Value = str | float | list[str] | list[float] | dict[str, "Value"]


class Document:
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

    def table(self, name: str) -> None:
        self._lines += ["", f"[{name}]"]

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
