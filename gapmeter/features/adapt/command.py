"""`gapmeter adapt`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import one, only, passing, word
from gapmeter.cli.options import option
from gapmeter.cli.progress import working
from gapmeter.cli.terminal import present, print_json
from gapmeter.report.terminal import say

adapt = typer.Typer(
    help="Search a policy's settings in a few trials, on hardware or in simulation.",
    no_args_is_help=True,
)

SearchFile = Annotated[Path, typer.Argument(metavar="FILE.toml", help="Holds the search.")]
Vary = Annotated[list[str], option("--vary", "NAME=LOW:HIGH", "A setting to search. Repeatable.")]
_SEARCH = {
    "trials": one(int, "--trials", "N", "How many to plan for; by default 50."),
    "method": word("--method", "awr|nevergrad", "By default awr."),
    **groups.SEED,
}


@adapt.command()
@passing(_SEARCH)
def start(file: SearchFile, vary: Vary, as_json: options.Json = False, **keywords: Any) -> None:
    """Begin a search whose trials you run yourself.

    Example: gapmeter adapt start search.toml --vary kp=20:60 --vary z=-2:2
    """
    from gapmeter.features.adapt.search import MAX_SETTINGS
    from gapmeter.rollout.box import parse_box

    ranges = parse_box(vary, MAX_SETTINGS, scaling=False).ranges
    present(gapmeter.Adapter(ranges, file=file, **keywords).result(), as_json)


@adapt.command()
def ask(file: SearchFile, as_json: options.Json = False) -> None:
    """Print the settings for the next trial; the same again until its score is told.

    Example: gapmeter adapt ask search.toml --json
    """
    adapter = gapmeter.Adapter.resume(file)
    settings, number = adapter.ask(), len(adapter.result().trials) + 1
    if as_json:
        print_json({"trial": number, "settings": settings, "done": adapter.is_done})
        return
    say(f"Trial {number}" + ", past those planned" * adapter.is_done, "bold")
    for name, value in settings.items():
        say(f"{name} = {value:.6g}")


# A negative score would be taken for an option.
@adapt.command(context_settings={"ignore_unknown_options": True})
def tell(
    file: SearchFile,
    score: Annotated[float, typer.Argument(metavar="SCORE", help="Higher is better.")],
    as_json: options.Json = False,
) -> None:
    """Give the score of the trial that was asked for.

    Example: gapmeter adapt tell search.toml 0.82
    """
    adapter = gapmeter.Adapter.resume(file)
    adapter.tell(score)
    present(adapter.result(), as_json)


@adapt.command()
def show(file: SearchFile, as_json: options.Json = False) -> None:
    """Show the settings to deploy.

    Example: gapmeter adapt show search.toml
    """
    present(gapmeter.Adapter.resume(file).result(), as_json)


@adapt.command()
@passing(
    _SEARCH,
    groups.PARAMS,
    groups.conditions(),
    groups.TRIAL_SECONDS,
    only(groups.REPLAY, "sim", "base", "timestep"),
    score=one(str, "--score", "MEASURE", "Raise this, in place of success and time upright."),
    file=one(Path, "--file", "FILE.toml", "Save or resume the search."),
)
def run(
    robot: options.RobotFile,
    policy: options.PolicyFile,
    task: options.TaskFile,
    vary: Vary,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Run a whole search in a simulator.

    Example: gapmeter adapt run robot.toml policy.toml --task walk.toml --vary policy.kp_scale=0.5:2
    """
    with working("trials") as progress:
        result = gapmeter.adapt(robot, policy, task=task, vary=vary, progress=progress, **keywords)
    present(result, as_json)
