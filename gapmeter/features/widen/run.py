"""`widen`: the widest randomization under which a policy works."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gapmeter.core.arguments import check_count, check_share
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.features.inputs import Globs, Values, as_globs, or_silent
from gapmeter.features.policy_inputs import AnyConditions, AnyPolicy, open_runner
from gapmeter.features.widen.box import as_box
from gapmeter.features.widen.flow_and_box import MAX_RUNS, MIN_RUNS
from gapmeter.features.widen.policy_study import widen_policy
from gapmeter.features.widen.result import Widening
from gapmeter.features.widen.store import check_widening_folder, save_widening
from gapmeter.rollout.conditions import parse_value_ranges
from gapmeter.rollout.runner import TrialOptions
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot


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
    trials = check_count("trials", trials, MIN_RUNS, MAX_RUNS)
    check_share("success", success)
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
