"""How every command ends: its report, then one JSON object or a summary and what was written."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import gapmeter
from gapmeter.cli import terminal

Result = TypeVar("Result")


def present(
    result: Result,
    show: Callable[[Result], None],
    as_json: bool,
    report: Path | None = None,
    written: Iterable[Path | None] = (),
    overwrite: bool = False,
) -> None:
    if report is not None:
        with terminal.working("report"):
            gapmeter.write_report(
                result, report, command=terminal.command_line(), overwrite=overwrite
            )
    if as_json:
        terminal.show_json(result)
        return
    show(result)
    for path in dict.fromkeys(filter(None, (*written, report))):
        terminal.say(f"Wrote {path}")
