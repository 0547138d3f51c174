"""`gapmeter compare`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import gapmeter
from gapmeter.cli import groups, options, terminal
from gapmeter.cli.keywords import many, one, passing, switch
from gapmeter.cli.presenting import present
from gapmeter.features.fit.command import ON_INTERRUPT


@passing(
    groups.SCORING,
    {"fit": switch("--fit", "Also compare them after each one's own fit.", groups.FITTING)},
    groups.SEED,
    groups.SEARCH,
    groups.REPLAY,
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
    on_interrupt = ON_INTERRUPT if "fit" in keywords and out else terminal.STOPPED
    with terminal.working("read", on_interrupt) as progress:
        result = gapmeter.compare(
            robot,
            runs,
            out=out,
            overwrite=overwrite,
            progress=progress,
            command=terminal.command_line(),
            **keywords,
        )
    files = ["report.html", *(f"{name}/params.toml" for name in result.fits)]
    present(
        result,
        _show,
        as_json,
        report,
        [out / file for file in files] if out else [],
        overwrite=overwrite,
    )
    if result.fits and out is None and not as_json:
        terminal.say("The fitted parameters were not saved; --out DIR keeps them.")


def _show(result: gapmeter.Comparison) -> None:
    from gapmeter.features.compare import report as compare_sentences
    from gapmeter.features.compare import tables

    terminal.show_verdict(compare_sentences.verdict(result), compare_sentences.facts(result))
    terminal.show_tables(
        [
            *tables.gap_tables(result),
            *tables.success_tables(result),
            *tables.difference_tables(result)[:1],
            *tables.transfer_tables(result),
            *tables.distance_tables(result),
            tables.cost_table(result),
            *tables.mismatch_tables(result),
        ]
    )
    terminal.show_notes([*compare_sentences.approximations(result), *result.notes])
