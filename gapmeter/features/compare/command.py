"""`gapmeter compare`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import many, one, passing, switch
from gapmeter.cli.progress import STOPPED, ProgressBar, Stage, working
from gapmeter.cli.terminal import command_line, present
from gapmeter.features.fit.command import FIT_STAGES, ON_INTERRUPT
from gapmeter.report.terminal import say

_STAGES = {**FIT_STAGES, "transfer": Stage("Trying its fit in the other engines")}


@passing(
    groups.SCORING,
    {"fit": switch("--fit", "Also compare them after each one's own fit.", groups.FITTING)},
    groups.SEED,
    groups.SEARCH,
    groups.REPLAY,
    groups.SIGNAL,
    groups.FRAMES,
    sim=many(str, "--sim", groups.ENGINES, "By default all.", groups.SIMULATION),
    params=one(Path, "--params", "FILE", "Parameters for all engines, or to start from."),
    task=one(Path, "--task", "FILE", "Judge each run and its replays by this task."),
)
def compare(
    robot: options.RobotFile,
    runs: options.RunFiles,
    out: Annotated[
        Path | None, options.folder_with_page("Where report.html and each engine's fit go.")
    ] = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Replay the same logs in every engine, and rank the engines.

    Example: gapmeter compare go2/robot.toml go2/train --fit --holdout go2/holdout --out engines
    """
    on_interrupt = ON_INTERRUPT if "fit" in keywords and out else STOPPED
    with working("read", _STAGES, on_interrupt) as bar:
        result = gapmeter.compare(
            robot,
            runs,
            out=out,
            overwrite=overwrite,
            progress=partial(_show_progress, bar),
            command=command_line(),
            **keywords,
        )
    files = ["report.html", *(f"{name}/params.toml" for name in result.fits)]
    present(result, as_json, report, overwrite, [out / file for file in files] if out else [])
    if result.fits and out is None and not as_json:
        say("The fitted parameters were not saved; --out DIR keeps them.")


def _show_progress(bar: ProgressBar, state: gapmeter.Progress) -> None:
    """The engines take turns, and each fills its own part of the bar."""
    from gapmeter.features.compare.comparison import EngineProgress
    from gapmeter.report.wording import engine_name

    if isinstance(state, EngineProgress):
        bar(state, f"{engine_name(state.simulator)}: ", state.span)
    else:
        bar(state)
