"""`gap` and `replay`: open-loop replays of recorded commands, and how far they stray."""

from dataclasses import replace
from pathlib import Path

from gapmeter.core.arguments import check_positive, check_share
from gapmeter.core.files import PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.features.advice import Call
from gapmeter.features.checked_runs import load_checked_runs
from gapmeter.features.gap.next_steps import with_next_steps
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_parameters,
    load_robot,
    load_runs,
    on_share,
    options_from,
)
from gapmeter.metrics.bound import COVERAGE
from gapmeter.metrics.measure import check_norm, measure_gap
from gapmeter.metrics.results import Gap
from gapmeter.playback.fit_transfer import given_gains, restore
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.simulated_runs import simulate_runs
from gapmeter.playback.timestep import choose_timestep, is_slow
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.model.robot import Robot
from gapmeter.sysid.suspects import find_suspects
from gapmeter.tasks.task import read_task
from gapmeter.validation.signal import with_signal


def gap(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    params: Values | None = None,
    horizon: float | None = None,
    norm: str = "l2",
    tolerance: float | None = None,
    task: PathLike | None = None,
    sources: bool = False,
    suspects: bool = False,
    coverage: float = COVERAGE,
    progress: OnProgress | None = None,
    sim: str = "mujoco",
    base: str | None = None,
    window: float | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    allow: Globs = (),
    workers: int | None = None,
    scheduler: str | None = None,
    signal: str | None = None,
    cutoff: float | None = None,
    frames: Globs = (),
    hung: Globs = (),
) -> Gap:
    """Replay the runs' commands open loop and measure how far the simulator strays.

    Args:
        params: Values that replace the model's own.
        horizon: T in seconds, within each window if there are windows. None is the whole run.
        norm: "l2", "linf", "l1" or "rms", over the joints' position errors.
        tolerance: Also report the time until Δ(T) passes this.
        task: A task file, by which each run and its replay are judged.
        sources: Also find where the gap comes from, which takes about ten more replays.
        suspects: Also find which kinds of parameter would close it, in a second or two. `sources`
            includes that.
        coverage: The probability with which the bound is to hold for the next run.
        progress: Called now and then with a `Progress`.
        window: Restart from the measured state every so many seconds.
        start: Seconds after each run's first stamp at which to begin. Likewise `end`.
        joints: Globs that choose the joints to score. All are simulated.
        kp: Stiffness for logs that hold none. Likewise `kd`.
        timestep: Seconds a step. None chooses a stable one.
        allow: Kinds of findings that only warn instead of stopping the replay, or "all".
        workers: Cores to use. None is all; the result is the same for any number.
        scheduler: The address of a trusted dask.distributed scheduler, whose workers then replay.
        signal: "position", "torque" or "both". None is "torque" for logs with torques and no
            commands, and else "position".
        cutoff: In Hz, of the filter on torques and their motion. None suits each run's motion.
        frames: Links or sites, such as the tool, whose error is also given, in millimetres.
        hung: Globs of the names of the runs in which a robot with a free base hung.
    """
    call = Call.of(gap, locals())
    check_norm(norm)
    check_share("coverage", coverage)
    check_positive("tolerance", tolerance)
    options = options_from(ReplayOptions, locals())
    loaded, parameters = load_robot(robot, base=base), as_parameters(params)
    rules = None if task is None else read_task(Path(task))
    checked = load_checked_runs(loaded, parameters, runs, None, options, allow)
    parameters = checked.parameters
    with checked.replayers() as (replayer, _):
        vector = replayer.layout.resolve(parameters)
        step = choose_timestep(replayer, vector, parameters.timestep)
        on_share(progress, "crawl" if is_slow(replayer, step[0]) else "replay")(0)
        result = measure_gap(
            replayer,
            parameters,
            norm,
            tolerance,
            rules,
            sources=sources,
            hindsight=True,
            coverage=coverage,
        )
        if sources or suspects:
            result = replace(result, suspects=find_suspects(replayer, vector, result.timestep))
    return with_next_steps(checked.annotated(result), call)


def replay(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    params: Values | None = None,
    sim: str = "mujoco",
    base: str | None = None,
    start: float | None = None,
    end: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    workers: int | None = None,
) -> list[Recording]:
    """Each run replayed whole, as a recording marked simulated. Arguments are as for `gap`.

    One that diverges ends there, and says so in its notes.
    A run with torques and no commands is driven by those, and keeps them as its efforts.
    """
    options = options_from(ReplayOptions, locals())
    loaded, parameters = load_robot(robot, base=base), as_parameters(params)
    recordings = load_runs(runs, robot=loaded)
    loaded = loaded.for_runs(recordings)
    options = with_signal(recordings, loaded, options)
    loaded, parameters, _ = restore(loaded, parameters, given_gains(loaded, recordings, kp, kd))
    with Replayer(loaded, recordings, options) as replayer:
        vector = replayer.layout.resolve(parameters)
        step = choose_timestep(replayer, vector, parameters.timestep)[0]
        return [recording for recording, _ in simulate_runs(replayer, vector, step)]
