"""What a command prints and asks. The layout of a result is in `gapmeter.report`."""

import dataclasses
import json
import math
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from rich.console import Console
from rich.text import Text

import gapmeter
from gapmeter.cli.progress import working
from gapmeter.core.errors import InputError
from gapmeter.report.lookup import report_of
from gapmeter.report.terminal import plain, print_report, say


def present(
    result: object,
    as_json: bool,
    page: Path | None = None,
    overwrite: bool = False,
    written: Iterable[Path | None] = (),
) -> None:
    """How a command ends: it writes the page, then prints JSON or the report and its files."""
    if page is not None:
        with working("report"):
            gapmeter.write_report(result, page, command=command_line(), overwrite=overwrite)
    if as_json:
        print_json(result)
        return
    print_report(report_of(result))
    for path in dict.fromkeys(filter(None, (*written, page))):
        say(f"Wrote {path}")


def print_json(result: object) -> None:
    print(json.dumps(_as_json(result), indent=2, allow_nan=False))


def complain(text: str, kind: str = "error") -> None:
    message = Text.assemble((f"{kind}: ", "bold red"), plain(text))
    Console(stderr=True).print(message, soft_wrap=True)


def ask(question: str, instead: str) -> bool:
    """Only a yes is a yes. `instead` is the option for when no one can answer."""
    Console(stderr=True).print(plain(f"{question} [y/N] ", "bold"), end="", soft_wrap=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
        raise InputError("standard input", "gave no answer", f"Use a terminal, or {instead}")
    return answer.strip().lower() in ("y", "yes")


def command_line() -> str:
    return shlex.join(["gapmeter", *sys.argv[1:]])


def _as_json(value: object) -> object:
    if dataclasses.is_dataclass(value):
        fields = (item for item in dataclasses.fields(value) if item.metadata.get("json", True))
        return {item.name: _as_json(getattr(value, item.name)) for item in fields}
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
