"""`gapmeter fit`."""

from pathlib import Path
from typing import Annotated, Any

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.groups import FITTING
from gapmeter.cli.keywords import one, passing, switch
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import command_line, present

ON_INTERRUPT = "Stopped. Run the same command with --resume to go on from here."
FIT_STAGES = {
    "measure": Stage("Measuring the start", 0.02, 0.04),
    "compile": Stage("Loading the compiled engine (slow the first time)", 0.04, 0.04),
    "sensitivity": Stage("Measuring each parameter's sensitivity", 0.04, 0.06),
    "search": Stage("Searching with Nevergrad", 0.06, 0.25),
    "refine": Stage("Refining with Nevergrad", 0.25, 0.95),
    "baseline": Stage("Fitting the plain model", 0.25, 0.3),
    "choose": Stage("Trying richer models", 0.3, 0.7),
    "polish": Stage("Polishing by least squares", 0.7, 0.88),
    "refit": Stage("Refitting on everything", 0.88, 0.93),
    "intervals": Stage("Taking intervals", 0.93, 0.95),
    "check": Stage("Measuring the result", 0.95, 0.99),
}
# Training takes most of the time of a fit that has it.
_LEARNING_STAGES = {
    name: stage._replace(start=stage.start / 4, end=stage.end / 4)
    for name, stage in FIT_STAGES.items()
} | {"learn": Stage("Learning a residual", 0.25, 0.99)}


@passing(
    groups.SCORING,
    groups.SEED,
    groups.SEARCH,
    groups.REPLAY,
    groups.SIGNAL,
    groups.FRAMES,
    params=one(Path, "--params", "FILE", "Values to start from."),
    search=switch("--no-search", "Least squares alone.", FITTING),
    polish=switch("--no-polish", "Nevergrad alone.", FITTING),
    compiled=switch("--no-compiled", "Search in --sim, never in the compiled engine.", FITTING),
    learn_residual=switch("--learn-residual", "Add a small network, if it validates.", FITTING),
)
def fit(
    robot: options.RobotFile,
    runs: options.RunFiles,
    out: Annotated[Path, options.folder_with_page("Where params.toml and report.html go.")],
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Fit the simulator's parameters to the logs.

    Example: gapmeter fit go2/robot.toml go2/train --holdout go2/holdout --out fitted
    """
    stages = _LEARNING_STAGES if keywords.get("learn_residual") else FIT_STAGES
    with working("measure", stages, ON_INTERRUPT) as progress:
        result = gapmeter.fit(
            robot,
            runs,
            out=out,
            overwrite=overwrite,
            progress=progress,
            command=command_line(),
            **keywords,
        )
    present(result, as_json, report, overwrite, [out / "params.toml", out / "report.html"])
