"""`gapmeter ablate`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import gapmeter
from gapmeter.cli import groups, options, terminal
from gapmeter.cli.keywords import many, one, passing
from gapmeter.cli.presenting import present

_POLICY = "With a policy"
_OF_A_POLICY = {
    "policy": one(str, "--policy", "POLICY", options.POLICY, _POLICY),
    "task": one(Path, "--task", "FILE", "The task that judges its trials.", _POLICY),
    "vary": many(str, "--vary", "NAME=LOW:HIGH", "Vary only this, over that range.", _POLICY),
    "trials": one(int, "--trials", "N", "At each value; by default 10.", _POLICY),
    **groups.conditions(_POLICY),
}


@passing(groups.PARAMS, groups.SEED, groups.HOLDOUT, groups.BUDGET, _OF_A_POLICY, groups.REPLAY)
def ablate(
    robot: options.RobotFile,
    runs: options.OptionalRuns = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Say which details of the model to identify, to randomize and to ignore.

    Example: gapmeter ablate go2/robot.toml go2/train --holdout go2/holdout --report ablate.html
    """
    options.refuse_a_policy_among(runs)
    with terminal.working("read") as progress:
        result = gapmeter.ablate(robot, runs, progress=progress, **keywords)
    present(result, _show, as_json, report, overwrite=overwrite)


def _show(result: gapmeter.Ablation) -> None:
    from gapmeter.features.ablate import report as ablation_summary

    terminal.show_verdict(ablation_summary.verdict(result), ablation_summary.facts(result))
    tables = [ablation_summary.advice_table(result)]
    if result.open_loop:
        tables += map(ablation_summary.group_table, result.open_loop.all_parts)
    if result.closed_loop and result.closed_loop.factors:
        tables.append(ablation_summary.factor_table(result.closed_loop))
    terminal.show_tables(tables)
    terminal.show_notes(result.notes)
