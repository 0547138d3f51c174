"""`gapmeter ablate`."""

from pathlib import Path
from typing import Any

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import many, one, passing
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import present

_POLICY = "With a policy"
_OF_A_POLICY = {
    "policy": one(str, "--policy", "POLICY", options.POLICY, _POLICY),
    "task": one(Path, "--task", "FILE", "The task that judges its trials.", _POLICY),
    "vary": many(str, "--vary", "NAME=LOW:HIGH", "Vary only this, over that range.", _POLICY),
    "trials": one(int, "--trials", "N", "At each value; by default 10.", _POLICY),
    **groups.conditions(_POLICY),
}
_STAGES = {"ablate": Stage("Leaving out one group at a time")}


@passing(
    groups.PARAMS,
    groups.SEED,
    groups.HOLDOUT,
    groups.BUDGET,
    _OF_A_POLICY,
    groups.REPLAY,
    groups.SIGNAL,
)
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
    with working("read", _STAGES) as progress:
        result = gapmeter.ablate(robot, runs, progress=progress, **keywords)
    present(result, as_json, report, overwrite)
