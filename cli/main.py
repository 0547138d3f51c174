"""The `gapmeter` command. Exit codes: 0 done, 1 a safe stop, 2 bad input."""

import io
import sys
from typing import Annotated

import typer

from gapmeter.cli import (
    compare_command,
    dataset_commands,
    demo_command,
    export_command,
    fit_command,
    gap_command,
    log_commands,
    record_commands,
    terminal,
)
from gapmeter.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(demo_command.demo)
app.command("excite")(record_commands.excite)
app.command("record")(record_commands.record)
app.command("init")(log_commands.init)
app.command("import")(log_commands.import_runs)
app.command("inspect")(log_commands.inspect)
app.command("gap")(gap_command.gap)
app.command("fit")(fit_command.fit)
app.command("compare")(compare_command.compare)
app.command("export")(export_command.export)
app.add_typer(dataset_commands.datasets, name="datasets")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"gapmeter {version('gapmeter')}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Measure the gap between a robot and its simulator, and fit the simulator to close it."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has a Δ.
    try:
        app(prog_name="gapmeter")
    except InputError as error:
        terminal.complain(str(error))
        sys.exit(2)
