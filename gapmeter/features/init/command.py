"""`gapmeter init`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import one, only, passing
from gapmeter.cli.options import option
from gapmeter.cli.progress import working
from gapmeter.cli.terminal import present
from gapmeter.core.errors import InputError
from gapmeter.report.terminal import say

_MODEL_SUFFIXES = (".urdf", ".xml", ".mjcf", ".xacro", ".toml")


@passing(
    only(groups.REPLAY, "base", "kp", "kd"),
    rate=one(float, "--rate", "Hz", "Rows a second, in place of the log's stamps."),
    effort=one(str, "--effort", "NAME", "The measured torque's columns, such as tau_J."),
)
def init(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="[MODEL] RUN", help="A URDF or MJCF file, if any, and logs."),
    ],
    out: Annotated[
        Path, option("--out", "FILE", "The file to write; by default robot.toml.")
    ] = Path("robot.toml"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Draft a robot.toml that maps a log onto a model, with a comment on each guess.

    Example: gapmeter init arm.urdf run.csv
    """
    models = [file for file in files if file.suffix.lower() in _MODEL_SUFFIXES]
    runs = [file for file in files if file not in models]
    if len(models) > 1 or not runs:
        raise InputError("init", "takes one model at most, and a log", "See gapmeter init --help")
    model = models[0] if models else None
    with working("read"):
        draft = gapmeter.init(model, runs, out=out, overwrite=overwrite, **keywords)
    present(draft, as_json)
    if not as_json:
        command = ["gapmeter", "inspect", *map(str, runs), "--robot", str(draft.file)]
        say(f"Next: {shlex.join(command)} --report log.html")
