"""`gapmeter datasets`."""

import shlex
from typing import Annotated

import typer

import gapmeter
from gapmeter.cli import options
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import print_json
from gapmeter.report.terminal import say

datasets = typer.Typer(help="Public logs of real robots, ready to use.", no_args_is_help=True)


@datasets.command("list")
def list_datasets(as_json: options.Json = False) -> None:
    """Show the data sets, with their credit and licence.

    Example: gapmeter datasets list
    """
    from gapmeter.features.datasets.download import catalog

    if as_json:
        print_json({"datasets": [_facts(name) for name in catalog()]})
        return
    for name in catalog():
        _describe(name)
        say()


@datasets.command("get")
def get_dataset(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As `datasets list` shows it.")],
    out: options.Out,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Download a data set and write robot.toml, train/ and holdout/.

    Example: gapmeter datasets get go2-chirps --out go2
    """
    from gapmeter.features.datasets.download import find_dataset

    with working("download", {"download": Stage("Fetching")}):
        robot = gapmeter.get_dataset(name, out, overwrite=overwrite)
    if as_json:
        print_json(_facts(name) | {"robot": robot if robot.is_file() else None})
        return
    _describe(name)
    say(f"\nWrote {out}." + " Next:" * robot.is_file())
    if not robot.is_file():
        return
    words = (find_dataset(name).first_command or "gap ./robot.toml ./holdout").split()
    placed = [str(out / word) if word.startswith("./") else word for word in words]
    say("  " + shlex.join(["gapmeter", *placed]))


def _facts(name: str) -> dict[str, object]:
    from gapmeter.features.datasets.download import find_dataset

    dataset = find_dataset(name)
    facts = {key: getattr(dataset, key) for key in ("name", "summary", "credit", "licence")}
    return facts | {split: len(dataset.runs(split)) for split in ("train", "holdout")}


def _describe(name: str) -> None:
    facts = _facts(name)
    runs = f": {facts['train']} train and {facts['holdout']} holdout runs" if facts["train"] else ""
    say(name + runs, "bold")
    say(f"{facts['summary']}.\nCredit: {facts['credit']}.\nLicence: {facts['licence']}.")
