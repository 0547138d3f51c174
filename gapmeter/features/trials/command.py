"""`gapmeter trials`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options, thresholds
from gapmeter.cli.keywords import many, one, passing, switch
from gapmeter.cli.options import option
from gapmeter.cli.progress import working
from gapmeter.cli.terminal import present
from gapmeter.core.errors import InputError


@passing(
    {
        "keep": switch("--keep", "Save each run in --out as well."),
        "trials": one(int, "--trials", "N", "Of each case; by default 20."),
        "sweep": many(str, "--sweep", "NAME=A,B,...", "Try each value of a condition."),
    },
    groups.conditions(),
    groups.PARAMS,
    groups.TRIAL_SECONDS,
    groups.SEED,
    groups.SEVERAL_ENGINES,
    groups.BASE,
    groups.STEPPING,
)
def trials(
    robot: options.RobotFile,
    policies: Annotated[list[str], typer.Argument(metavar="POLICY", help=options.POLICY)],
    task: options.TaskFile,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    out: Annotated[Path | None, option("--out", "DIR", "Write outcomes.csv there.")] = None,
    min_success: thresholds.MinSuccess = None,
    **keywords: Any,
) -> None:
    """Run a policy closed loop under seeded conditions, and count its successes.

    Example: gapmeter trials robot.toml policy.toml --task walk.toml --sweep latency=0,0.02,0.04
    """
    from gapmeter.features.trials.report import describe

    if "keep" in keywords and out is None:
        raise InputError("--keep", "has no folder to write to", "Add --out DIR")
    with working("trials") as progress:
        result = gapmeter.trials(
            robot, policies, task=task, out=out, overwrite=overwrite, progress=progress, **keywords
        )
    present(result, as_json, report, overwrite, [out])
    rates = [(describe(case, result), case.rate) for case in result.cases]
    thresholds.exit_if_missed(thresholds.success_misses(rates, min_success))
