"""The `gapmeter` command. Exit codes: 0 done, 1 a missed threshold or a safe stop, 2 bad input."""

import errno
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from gapmeter.cli import (
    ablate_command,
    adapt_command,
    barkour_commands,
    compare_command,
    dataset_commands,
    demo_command,
    export_command,
    fit_command,
    gap_command,
    log_commands,
    preflight_command,
    randomize_command,
    record_commands,
    success_command,
    terminal,
    trials_command,
)
from gapmeter.cli.holdout_glob import HoldoutCommand
from gapmeter.errors import InputError

# In the order of a user's path.
_PANELS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Try it": {"demo": demo_command.demo, "datasets": dataset_commands.datasets},
    "Get logs": {
        "excite": record_commands.excite,
        "record": record_commands.record,
        "init": log_commands.init,
        "import": log_commands.import_runs,
        "inspect": log_commands.inspect,
    },
    "Measure the gap, and close it": {
        "gap": gap_command.gap,
        "fit": fit_command.fit,
        "compare": compare_command.compare,
        "export": export_command.export,
    },
    "See what it means for a policy": {
        "trials": trials_command.trials,
        "success": success_command.success,
        "ablate": ablate_command.ablate,
        "barkour": barkour_commands.barkour,
    },
    "Train and deploy": {
        "randomize": randomize_command.randomize,
        "preflight": preflight_command.preflight,
        "adapt": adapt_command.adapt,
    },
}

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for _panel, _commands in _PANELS.items():
    for _name, _command in _commands.items():
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name, rich_help_panel=_panel)
        else:
            app.command(_name, cls=HoldoutCommand, rich_help_panel=_panel)(_command)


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
    except OSError as error:  # Scratch files, caches and standard output can fill a disk too.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        problem = f"cannot be written ({error.strerror})"
        terminal.complain(str(InputError(error.filename or "a file", problem, "Make room")))
        sys.exit(2)
