"""The `gapmeter` command. Exit codes: 0 done, 1 a missed threshold or a safe stop, 2 bad input."""

import errno
import io
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gapmeter.cli import terminal
from gapmeter.cli.process import tune_process
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import spell_for_a_shell

# Folders of gapmeter.features, in the order of a user's path. Each has a command.py, in which the
# function or the Typer group of the folder's name is the command.
_PANELS = {
    "Try it": ["demo", "datasets"],
    "Get logs": ["excite", "record", "init", "import_runs", "inspect"],
    "Measure the gap, and close it": ["gap", "fit", "diff", "payload", "compare", "export"],
    "See what it means for a policy": ["init_policy", "trials", "success", "ablate", "barkour"],
    "Train and deploy": ["retarget", "randomize", "preflight", "adapt"],
}
_RENAMED = {"import_runs": "import"}  # Python allows no package of that name.
_OTHER_RUNS = ("--holdout", "--without")


class _RunsCommand(TyperCommand):
    """`--holdout` and `--without` take all words up to the next option, for `b*.csv`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = (flag for own in self.params for flag in own.opts if flag in _OTHER_RUNS)
        spread = _with_a_flag_each(args, flag := next(flags, _OTHER_RUNS[0]))
        if spread != args and not ctx.resilient_parsing:
            given, read = (self.make_parser(ctx).parse_args([*own])[0] for own in (args, spread))
            has_runs = isinstance(runs := read.get("runs"), tuple | list) and runs
            if not has_runs or read["robot"] != given["robot"]:
                cure = f"Name the robot and the runs to fit on before {flag}"
                raise InputError(flag, "takes all the files after it, which leaves no others", cure)
        return super().parse_args(ctx, spread)


def _with_a_flag_each(words: list[str], flag: str) -> list[str]:
    spread: list[str] = []
    for word in words:
        follows = spread[-2:-1] == [flag] or (spread and spread[-1].startswith(f"{flag}="))
        if follows and not word.startswith("-"):
            spread.append(flag)
        spread.append(word)
    return spread


app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for _panel, _features in _PANELS.items():
    for _feature in _features:
        _command = getattr(import_module(f"gapmeter.features.{_feature}.command"), _feature)
        _name = _RENAMED.get(_feature, _feature.replace("_", "-"))
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name, rich_help_panel=_panel)
        else:
            app.command(_name, cls=_RunsCommand, rich_help_panel=_panel)(_command)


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
    tune_process()
    spell_for_a_shell()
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
