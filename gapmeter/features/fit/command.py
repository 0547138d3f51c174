"""`gapmeter fit`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import gapmeter
from gapmeter.cli import groups, options, terminal
from gapmeter.cli.groups import FITTING
from gapmeter.cli.keywords import one, passing, switch
from gapmeter.cli.presenting import present
from gapmeter.core.names import listing

ON_INTERRUPT = "Stopped. Run the same command with --resume to go on from here."


@passing(
    groups.SCORING,
    groups.SEED,
    groups.SEARCH,
    groups.REPLAY,
    params=one(Path, "--params", "FILE", "Values to start from."),
    search=switch("--no-search", "Least squares alone.", FITTING),
    polish=switch("--no-polish", "Nevergrad alone.", FITTING),
    compiled=switch("--no-compiled", "Search in --sim, never in the compiled engine.", FITTING),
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
    command = terminal.command_line()
    with terminal.working("measure", ON_INTERRUPT) as progress:
        result = gapmeter.fit(
            robot,
            runs,
            out=out,
            overwrite=overwrite,
            progress=progress,
            command=command,
            **keywords,
        )
    present(
        result,
        _show,
        as_json,
        report,
        [out / "params.toml", out / "report.html"],
        overwrite=overwrite,
    )


def _show(result: gapmeter.Fit) -> None:
    from gapmeter.features.fit import report as fit_tables
    from gapmeter.features.gap import report as sentences

    runs = listing(run.name for run in result.train.after.runs)
    fitted_on = f"Fitted on {runs}."
    if result.set_aside:
        fitted_on = f"That was {result.set_aside}. The values below were then refitted on {runs}."
    terminal.show_verdict(sentences.fit_verdict(result), [fitted_on])
    terminal.show_tables(
        [
            fit_tables.fit_table(result),
            *fit_tables.term_tables(result),
            *fit_tables.parameter_grids(result),
        ]
    )
    terminal.say(fit_tables.GRID_KEY)
    terminal.show_notes(result.notes)
