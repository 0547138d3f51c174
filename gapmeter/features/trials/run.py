"""The verbs that run a policy."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gapmeter.core.arguments import check_count
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.features.inputs import Globs, Values, as_globs, on_share
from gapmeter.features.policy_inputs import AnyConditions, AnyPolicy, engines_named, open_runner
from gapmeter.features.trials.files import check_folder, save_trials, study_folder
from gapmeter.features.trials.result import Trials
from gapmeter.features.trials.study import run_study
from gapmeter.recordings.folders import OUTCOMES
from gapmeter.rollout.conditions import (
    Distribution,
    parse_assignment,
)
from gapmeter.rollout.runner import TrialOptions
from gapmeter.simulators.model.robot import Robot


def trials(
    robot: PathLike | Robot,
    policy: AnyPolicy | Sequence[AnyPolicy],
    *,
    task: PathLike,
    trials: int = 20,
    sim: Globs = "mujoco",
    params: Values | None = None,
    conditions: AnyConditions = (),
    sweep: Mapping[str, Iterable[float]] | Globs = (),
    seconds: float | None = None,
    seed: int = 0,
    keep: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
    base: str | None = None,
    timestep: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
) -> Trials:
    """Run one or more policies closed loop in one or more engines, and judge them by a task.

    Args:
        trials: How many, for each policy, engine and swept value.
        conditions: On top of the task's own: a dict, a file, a text such as "latency=0:0.02", a
            function from a NumPy Generator to a dict of values, or a list of those.
        sweep: Values to try for some conditions, one condition at a time.
        seconds: Of a trial; by default the task's `min_duration`, or 10.
        keep: Give each trial its `recording`.
        out: A folder for outcomes.csv and any recordings.
    """
    trials = check_count("trials", trials)
    options = TrialOptions(seconds, seed, timestep, workers, scheduler)
    sims = engines_named(sim)
    output = Output("trials", overwrite)
    if out is not None:
        check_folder(Path(out), output)
        output.check(Path(out) / OUTCOMES)
    with open_runner(robot, policy, task, params, conditions, options, base) as runner:
        result = run_study(runner, sims, trials, _sweeps(sweep), keep, on_share(progress, "trials"))
    if out is not None:
        with study_folder(Path(out), output) as staged:
            save_trials(result, staged)
    return result


def _sweeps(sweep: Mapping[str, Iterable[float]] | Globs) -> dict[str, list[Distribution]]:
    if isinstance(sweep, Mapping):
        lists = {n: [own] if np.isscalar(own) else own for n, own in sweep.items()}
        sweep = [f"{n.removesuffix('=')}={','.join(map(str, own))}" for n, own in lists.items()]
    sweeps: dict[str, list[Distribution]] = {}
    for name, spreads in (parse_assignment(text, "--sweep") for text in as_globs(sweep)):
        if name in sweeps or not all(spread.is_fixed for spread in spreads):
            cure = "List its values once, as in latency=0.01,0.02,0.03"
            raise InputError(spreads[0].where, "is no plain list of values", cure)
        sweeps[name] = sorted(set(spreads), key=lambda spread: spread.low)
    return sweeps
