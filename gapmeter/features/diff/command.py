"""`gapmeter diff`."""

from pathlib import Path
from typing import Annotated

import typer

import gapmeter
from gapmeter.cli import options
from gapmeter.cli.terminal import present


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A fit's folder or params.toml.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="A later fit of the same robot.")],
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Say whether the robot changed between two fits, and which values moved.

    Exit codes: 0 no change seen, 1 changed, 3 cannot tell, 2 bad input.

    Example: gapmeter diff fitted-march fitted-april
    """
    from gapmeter.features.diff.result import EXIT_CODES

    result = gapmeter.diff(old, new)
    present(result, as_json, report, overwrite)
    raise typer.Exit(EXIT_CODES[result.verdict])
