"""`gapmeter randomize`: from data, or from a policy's task."""

from pathlib import Path
from typing import Annotated, Any

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import many, one, only, passing
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import command_line, present
from gapmeter.core import spelling
from gapmeter.core.errors import InputError
from gapmeter.features.fit.command import FIT_STAGES

_POLICY = "With a policy"
_OF_A_POLICY = {
    "policy": one(str, "--policy", "POLICY", options.POLICY, _POLICY),
    "task": one(Path, "--task", "FILE", "What counts as success.", _POLICY),
    "vary": many(str, "--vary", "NAME=LOW:HIGH", "A condition and its outer range.", _POLICY),
    "trials": one(int, "--trials", "N", "To learn from; by default 1000.", _POLICY),
    "success": one(float, "--success", "RATE", "The rate to keep; by default 0.9.", _POLICY),
    **groups.conditions(_POLICY),
}
_OF_DATA = {**groups.HOLDOUT, **groups.SPACE, **only(groups.SCORING, "horizon"), **groups.REPLAY}
_OF_BOTH = {**groups.PARAMS, **groups.SEED, **only(groups.REPLAY, "sim", "base"), **groups.STEPPING}
_STAGES = {
    **FIT_STAGES,
    "spread": Stage("Searching for the spread that explains the runs"),
    "flow": Stage("Training the flow"),
}


@passing(groups.PARAMS, groups.SEED, _OF_A_POLICY, _OF_DATA)
def randomize(
    robot: options.RobotFile,
    runs: options.OptionalRuns = None,
    out: Annotated[Path | None, options.folder_with_page("Write the distribution here.")] = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Find what to randomize: the spread that explains the logs, or the widest that a policy bears.

    Example: gapmeter randomize go2/robot.toml go2/train --holdout go2/holdout --out ranges
    """
    options.refuse_a_policy_among(runs)
    _check_mode(bool(runs), keywords)
    with working("measure" if runs else "trials", _STAGES) as progress:
        keywords |= {"out": out, "overwrite": overwrite, "progress": progress}
        result = (
            gapmeter.randomize(robot, runs, command=command_line(), **keywords)
            if runs
            else gapmeter.widen(robot, **keywords)
        )
    present(result, as_json, report, overwrite, [out / "ranges.toml" if out and runs else out])


def _check_mode(has_runs: bool, keywords: dict[str, Any]) -> None:
    own = [name for name in keywords if name not in _OF_BOTH]
    of_data = ["RUN"] * has_runs + [spelling.option(name) for name in own if name in _OF_DATA]
    of_policy = [name for name in own if name in _OF_A_POLICY]
    cure = "Give either RUN... to randomize from data, or --policy, --task and --vary"
    if of_data and of_policy:
        problem = f"is for randomizing from a task, and {of_data[0]} for randomizing from data"
        flag = spelling.option(of_policy[0]) + " or --set" * (of_policy[0] == "conditions")
        raise InputError(flag, problem, cure)
    if has_runs:
        return
    if "policy" not in keywords:
        raise InputError("randomize", "has neither runs nor a policy", cure)
    if "task" not in keywords:
        raise InputError("--policy", "needs a task to succeed at", "Add --task FILE")
    if "vary" not in keywords:
        raise InputError("--policy", "needs ranges to search", "Add such as --vary latency=0:0.04")
