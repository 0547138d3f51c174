"""`gapmeter adapt`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option

if TYPE_CHECKING:
    from gapmeter.workflows.adapting.results import Adaptation

adapt = typer.Typer(
    help="Search a policy's settings in a few trials, on hardware or in simulation.",
    no_args_is_help=True,
)

SearchFile = Annotated[Path, typer.Argument(metavar="FILE.toml", help="Holds the search.")]
Vary = Annotated[
    list[str], option("--vary", "NAME=LOW:HIGH", "A setting to search. May be repeated.")
]
Budget = Annotated[int, option("--trials", "N", "How many to plan for; by default 50.")]
Method = Annotated[str, option("--method", "awr|nevergrad", "By default awr.")]


@adapt.command()
def start(
    file: SearchFile,
    vary: Vary,
    trials: Budget = 50,
    method: Method = "awr",
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Begin a search whose trials you run yourself.

    Example: gapmeter adapt start search.toml --vary kp=20:60 --vary z=-2:2
    """
    from gapmeter import Adapter
    from gapmeter.api.adaptations import as_ranges

    adapter = Adapter(as_ranges(vary), method=method.lower(), trials=trials, seed=seed, file=file)
    _show(adapter.result(), as_json)


@adapt.command()
def ask(file: SearchFile, as_json: options.Json = False) -> None:
    """Print the settings for the next trial; the same again until its score is told.

    Example: gapmeter adapt ask search.toml --json
    """
    from gapmeter import Adapter

    adapter = Adapter.resume(file)
    settings, number = adapter.ask(), len(adapter.result().trials) + 1
    if as_json:
        terminal.show_json({"trial": number, "settings": settings, "done": adapter.is_done})
        return
    terminal.say(f"Trial {number}" + ", past those planned" * adapter.is_done, "bold")
    for name, value in settings.items():
        terminal.say(f"{name} = {value:.6g}")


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
    from gapmeter import Adapter

    adapter = Adapter.resume(file)
    adapter.tell(score)
    _show(adapter.result(), as_json)


@adapt.command()
def show(file: SearchFile, as_json: options.Json = False) -> None:
    """Show the settings to deploy.

    Example: gapmeter adapt show search.toml
    """
    from gapmeter import Adapter

    _show(Adapter.resume(file).result(), as_json)


@adapt.command()
def run(
    robot: options.RobotFile,
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A TOML file, or FILE.py:NAME.")],
    task: Annotated[Path, option("--task", "FILE", "The success rule, and the conditions.")],
    vary: Vary,
    trials: Budget = 50,
    method: Method = "awr",
    score: Annotated[
        str | None,
        option("--score", "MEASURE", "Raise this, in place of success and time upright."),
    ] = None,
    file: Annotated[
        Path | None, option("--file", "FILE.toml", "Save or resume the search.")
    ] = None,
    params: options.Params = None,
    condition_files: options.ConditionFiles = None,
    assignments: options.Assignments = None,
    seconds: options.TrialSeconds = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    sim: options.Sim = "mujoco",
    base: options.Base = None,
    timestep: options.Timestep = None,
) -> None:
    """Rehearse a whole search in a simulator.

    Example: gapmeter adapt run robot.toml policy.toml --task walk.toml --vary policy.kp_scale=0.5:2
    """
    import gapmeter

    with terminal.progress_bar("trials") as progress, terminal.on_standard_error():
        result = gapmeter.adapt(
            robot,
            policy,
            task=task,
            vary=vary,
            trials=trials,
            method=method.lower(),
            score=score,
            file=file,
            sim=sim,
            params=params,
            conditions=options.conditions(condition_files, assignments),
            seconds=seconds,
            seed=seed,
            base=base,
            timestep=timestep,
            progress=progress,
        )
    _show(result, as_json)


def _show(result: Adaptation, as_json: bool) -> None:
    from gapmeter.reports import adaptation_summary

    if as_json:
        terminal.show_json(result)
        return
    terminal.say(adaptation_summary.verdict(result), "bold")
    terminal.show_tables([adaptation_summary.settings_table(result)])
