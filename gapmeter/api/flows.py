"""The verbs that find where a policy works, and check a robot against that."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gapmeter.api.inputs import Globs, Values, as_globs, load_robot, on_share, or_silent
from gapmeter.api.policies import AnyConditions, AnyPolicy, open_runner
from gapmeter.api.vetted_runs import load_vetted
from gapmeter.arguments import check_count, check_positive, check_share
from gapmeter.checks.gate import ALL, vet_runs
from gapmeter.closed_loop.conditions import parse_value_ranges
from gapmeter.closed_loop.runner import TrialOptions
from gapmeter.errors import InputError
from gapmeter.files import Output, PathLike
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.registry import find_engine
from gapmeter.simulators.robot import Robot
from gapmeter.sysid.budget import OnProgress
from gapmeter.workflows.preflighting.check import Limits, check
from gapmeter.workflows.preflighting.results import Preflight
from gapmeter.workflows.widening.box import as_box
from gapmeter.workflows.widening.contest import FEWEST_RUNS, MOST_RUNS
from gapmeter.workflows.widening.folder import check_widening_folder, read_learnt, save_widening
from gapmeter.workflows.widening.policy_study import widen_policy
from gapmeter.workflows.widening.results import Widening


def widen(
    robot: PathLike | Robot,
    policy: AnyPolicy,
    *,
    task: PathLike,
    vary: Mapping[str, Sequence[float]] | Globs,
    trials: int = 1000,
    success: float = 0.9,
    params: Values | None = None,
    conditions: AnyConditions = (),
    sim: str = "mujoco",
    base: str | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    timestep: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
) -> Widening:
    """Find the widest distribution of conditions under which a policy succeeds, and the best box.

    Args:
        vary: Each condition's low and high end, or texts such as "latency=0:0.04".
        trials: How many to learn from. Three quarters as many again score the result.
        success: The wanted success rate.
        conditions: As for `trials`. Those that are varied are replaced.
        out: A folder for the flow, the value function, the box and the trials.
    """
    if isinstance(vary, Mapping):
        ranges = as_box(vary, "--vary").ranges
        vary = [f"{key.removesuffix('=')}={low}:{high}" for key, (low, high) in ranges.items()]
    box = as_box(parse_value_ranges(as_globs(vary), scaling_parameters=True), "--vary")
    trials = check_count("--trials", trials, FEWEST_RUNS, MOST_RUNS)
    check_share("--success", success)
    if isinstance(policy, list | tuple):
        raise InputError("policy", "is a list", "Give one policy")
    options, sim = TrialOptions(None, seed, timestep, workers, scheduler), find_engine(sim).name
    output = Output("randomize", overwrite)
    if out is not None:
        check_widening_folder(Path(out), output)
    with open_runner(robot, policy, task, params, conditions, options, base) as runner:
        result, setting = widen_policy(
            runner, box, sim, trials, float(success), or_silent(progress)
        )
    if out is not None:
        with output.folder(Path(out)) as staged:
            save_widening(result, setting, staged)
    return result


def preflight(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    flow: PathLike,
    min_chance: float = 0.9,
    max_misfit: float = 0.25,
    window: float = 0.1,
    sim: str | None = None,
    base: str | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    allow: Globs = (),
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
) -> Preflight:
    """From short runs of one robot, say whether a policy will work on it.

    Args:
        flow: The folder that `widen` wrote.
        min_chance: The least chance of success for a go.
        max_misfit: The largest misfit at which the runs count as explained.
        window: Seconds after which a replay restarts from the measured state.
        sim: By default the engine of the flow's trials. The rest is as for `gap`.
    """
    check_share("--min-chance", min_chance)
    check_positive("--max-misfit", max_misfit)
    if not isinstance(flow, str | os.PathLike):
        raise InputError("flow", f"got a {type(flow).__name__}", "Name the folder that widen wrote")
    loaded, learnt = load_robot(robot, base=base), read_learnt(Path(flow))
    sim = sim or learnt.setting.simulator
    options = ReplayOptions(
        sim, window, None, start, end, as_globs(joints), kp, kd, timestep, workers, scheduler
    )
    vetted = load_vetted(
        loaded, learnt.setting.parameters, runs, None, options, (*as_globs(allow), ALL)
    )
    learnt = replace(learnt, setting=replace(learnt.setting, parameters=vetted.parameters))
    with vetted.replayers() as (replayer, _):
        limits = Limits(min_chance, max_misfit)
        result = check(replayer, learnt, limits, seed, on_share(progress, "belief"))
    # A short gait can look like swapped joints, so findings stop only unexplained runs.
    if result.chance is None:
        vet_runs(vetted.train, vetted.robot, options, as_globs(allow))
    return vetted.annotated(result)
