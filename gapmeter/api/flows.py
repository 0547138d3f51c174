"""The verbs that find where a policy works, and check a robot against that."""

import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gapmeter.api.inputs import Globs, Values, as_globs, load_robot, load_runs
from gapmeter.api.policies import AnyConditions, AnyPolicy, open_runner
from gapmeter.checks.gate import ALL, as_notes, vet_runs
from gapmeter.closed_loop.runner import TrialOptions
from gapmeter.errors import InputError
from gapmeter.files import PathLike, check_writable
from gapmeter.playback.options import ReplayOptions, check_positive
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.registry import find_engine
from gapmeter.simulators.robot import Robot
from gapmeter.sysid.budget import OnProgress, Progress
from gapmeter.workflows.preflighting.check import Limits, check
from gapmeter.workflows.preflighting.results import Preflight
from gapmeter.workflows.widening.box import as_box
from gapmeter.workflows.widening.contest import FEWEST_RUNS, MOST_RUNS
from gapmeter.workflows.widening.folder import read_learnt, save_widening
from gapmeter.workflows.widening.policy_study import parse_box, widen_policy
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
        vary = [f"{name}={low}:{high}" for name, (low, high) in ranges.items()]
    box = parse_box(as_globs(vary))
    if not isinstance(trials, numbers.Integral) or not FEWEST_RUNS <= trials <= MOST_RUNS:
        cure = f"Give a whole number from {FEWEST_RUNS} to {MOST_RUNS}"
        raise InputError("--trials", f"{trials} cannot be used", cure)
    _check_share("--success", success)
    if isinstance(policy, list | tuple):
        raise InputError("policy", "is a list", "Give one policy")
    options, sim = TrialOptions(None, seed, None, workers, scheduler), find_engine(sim).name
    if out is not None:
        check_writable(Path(out))
    with open_runner(robot, policy, task, params, conditions, options, base) as runner:
        result, setting = widen_policy(
            runner, box, sim, int(trials), float(success), progress or (lambda _: None)
        )
    if out is not None:
        save_widening(result, setting, Path(out))
    return result


def preflight(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    flow: PathLike,
    chance: float = 0.9,
    tolerance: float = 0.25,
    window: float = 0.1,
    sim: str | None = None,
    base: str | None = None,
    start: float | None = None,
    end: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    allow: Globs = (),
    seed: int = 0,
    workers: int | None = None,
    progress: OnProgress | None = None,
) -> Preflight:
    """From short runs of one robot, say whether a policy will work on it.

    Args:
        flow: The folder that `widen` wrote.
        chance: The least chance of success for a go.
        tolerance: The largest misfit at which the runs count as explained.
        window: Seconds after which a replay restarts from the measured state.
        sim: By default the engine of the flow's trials. The rest is as for `gap`.
    """
    _check_share("--chance", chance)
    check_positive("--tolerance", tolerance)
    if not isinstance(flow, str | os.PathLike):
        raise InputError("flow", f"got a {type(flow).__name__}", "Name the folder that widen wrote")
    loaded = load_robot(robot, base=base)
    recordings = load_runs(runs, robot=loaded)
    loaded, learnt = loaded.for_runs(recordings), read_learnt(Path(flow))
    sim = sim or learnt.setting.simulator
    options = ReplayOptions(sim, window, None, start, end, (), kp, kd, None, workers)
    findings = vet_runs(recordings, loaded, options, (*as_globs(allow), ALL))

    def on_share(share: float) -> None:
        if progress:
            progress(Progress("belief", share))

    with Replayer(loaded, recordings, options) as replayer:
        result = check(replayer, learnt, Limits(chance, tolerance), seed, on_share)
    # A short gait can look like swapped joints, so findings stop only unexplained runs.
    if result.chance is None:
        vet_runs(recordings, loaded, options, as_globs(allow))
    return replace(result, notes=(*result.notes, *as_notes(findings, len(recordings))))


def _check_share(option: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 < value < 1):
        raise InputError(option, f"{value} cannot be used", "Give a share between 0 and 1, as 0.9")
