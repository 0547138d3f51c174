"""The verbs that find where a policy works, and check a robot against that."""

import os
from dataclasses import replace
from pathlib import Path

from gapmeter.core.arguments import check_positive, check_share
from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.features.checked_runs import load_checked_runs
from gapmeter.features.inputs import Globs, as_globs, load_robot, on_share
from gapmeter.features.preflight.check import Limits, check
from gapmeter.features.preflight.result import Preflight
from gapmeter.features.widen.store import read_learnt
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.gate import ALL, require_sound_runs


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
    check_share("min_chance", min_chance)
    check_positive("max_misfit", max_misfit)
    if not isinstance(flow, str | os.PathLike):
        raise InputError("flow", f"got a {type(flow).__name__}", "Name the folder that widen wrote")
    loaded, learnt = load_robot(robot, base=base), read_learnt(Path(flow))
    sim = sim or learnt.setting.simulator
    options = ReplayOptions(
        sim, window, None, start, end, as_globs(joints), kp, kd, timestep, workers, scheduler
    )
    checked = load_checked_runs(
        loaded, learnt.setting.parameters, runs, None, options, (*as_globs(allow), ALL)
    )
    learnt = replace(learnt, setting=replace(learnt.setting, parameters=checked.parameters))
    with checked.replayers() as (replayer, _):
        limits = Limits(min_chance, max_misfit)
        result = check(replayer, learnt, limits, seed, on_share(progress, "belief"))
    # A short gait can look like swapped joints, so findings stop only unexplained runs.
    if result.chance is None:
        require_sound_runs(checked.train, checked.robot, options, as_globs(allow))
    return checked.annotated(result)
