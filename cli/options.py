"""Arguments and options that several commands read themselves."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, check_suffix

_OWN_PAGE = "gapmeter.own_page"


def option(name: str, metavar: str, text: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(
        name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **more
    )


def output(name: str, suffixes: tuple[str, ...], text: str) -> Any:
    """A file to write, which is checked before any work is spent."""

    def checked(context: typer.Context, path: Path | None) -> Path | None:
        if path is None or path.resolve() == context.meta.get(_OWN_PAGE):
            return None
        Output("report", context.params["overwrite"]).check(check_suffix(path, suffixes))
        return path

    return option(name, f"FILE{suffixes[0]}", text, callback=checked)


def folder_with_page(text: str) -> Any:
    """An `--out` that gets a report.html, which `--report` then need not write again."""

    def noted(context: typer.Context, out: Path | None) -> Path | None:
        context.meta[_OWN_PAGE] = out and (out / "report.html").resolve()
        return out

    return option("--out", "DIR", text, callback=noted, is_eager=True)


_RUNS = "Recordings, logs or folders of them."
POLICY = "A policy's TOML file, or FILE.py:NAME."
RobotFile = Annotated[
    Path, typer.Argument(metavar="ROBOT", help="A robot.toml, URDF or MJCF file.")
]
RunFiles = Annotated[list[Path], typer.Argument(metavar="RUN", help=_RUNS)]
OptionalRuns = Annotated[list[Path] | None, typer.Argument(metavar="RUN", help=_RUNS)]
PolicyFile = Annotated[str, typer.Argument(metavar="POLICY", help=POLICY)]
TaskFile = Annotated[Path, option("--task", "FILE", "The success rule, and the conditions.")]
Out = Annotated[Path, option("--out", "DIR", "The folder to write to.")]
Json = Annotated[bool, option("--json", "", "Print one JSON object and nothing else.")]
Overwrite = Annotated[
    bool,
    option("--overwrite", "", "Replace files that you wrote or changed, too.", is_eager=True),
]
Report = Annotated[Path | None, output("--report", (".html", ".htm"), "Write a report.")]


def refuse_a_policy_among(runs: list[Path] | None) -> None:
    """`trials` takes its policy where the commands that can do without one take their runs."""
    for run in runs or ():
        if run.suffix.lower() in (".toml", ".onnx") or ".py:" in run.name:
            raise InputError(run, "is no log", f"If it is the policy, write --policy {run}")
