"""The order of a fit: nudge, search on short windows, then polish on the runs themselves."""

from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from gapmeter.arrays import Floats
from gapmeter.errors import InputError
from gapmeter.playback.options import check_positive
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment, cut
from gapmeter.playback.timestep import choose_timestep
from gapmeter.sysid.budget import Budget, OnProgress, Progress
from gapmeter.sysid.nudge import without_effect
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.polish import polish
from gapmeter.sysid.search import search_all, search_tied
from gapmeter.sysid.space import Space

_WINDOW_SECONDS = 0.5
_WINDOW_ROWS = 10
_SEARCH_WINDOWS = 12
_REFINE_WINDOWS = 24
_SEARCH_SHARE = 0.3


@dataclass(frozen=True)
class Plan:
    seed: int = 0
    search: bool = True
    polish: bool = True
    max_evaluations: int | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        check_positive("--max-evaluations", self.max_evaluations)
        check_positive("--max-seconds", self.max_seconds)
        if not (self.search or self.polish):
            raise InputError("--no-search --no-polish", "leaves nothing to do", "Drop one")


@dataclass(frozen=True, eq=False)
class Outcome:
    """`idle` lists the dimensions that have no effect."""

    point: Floats
    timestep: float
    idle: list[int]
    evaluations: int
    ran_out: bool


def minimise(replayer: Replayer, space: Space, plan: Plan, report: OnProgress) -> Outcome:
    budget = Budget(plan.max_evaluations, plan.max_seconds)

    def objective(segments: list[Segment], point: Floats) -> Objective:
        timestep = choose_timestep(replayer, space.vector(point))[0]
        return Objective(replayer, space, segments, timestep, budget)

    def others(idle: list[int]) -> list[int]:
        return [index for index in range(len(space)) if index not in idle]

    # Threaded linear algebra rounds differently on different machines, and gains nothing here.
    with threadpool_limits(1):
        point = _with_working_armature(replayer, space)
        report(Progress("nudge", 0.0))
        probe = objective(_probe_windows(replayer, _SEARCH_WINDOWS), point)
        with budget.share(_SEARCH_SHARE):
            idle = without_effect(probe, point, range(len(space)))
            if plan.search:
                point = search_tied(probe, point, others(idle), plan.seed, report)
        budget.ran_out = False
        whole = objective(replayer.segments, point)
        # What did nothing at the start, or within the windows, may matter now.
        idle = without_effect(whole, point, idle)
        if others(idle) and plan.polish:
            point = polish(whole, point, others(idle), report)
            # A lighter model than the search found needs a shorter step.
            while (shorter := objective(replayer.segments, point)).timestep < whole.timestep:
                if not budget.allows(whole.response_cost(others(idle))):
                    break
                whole = shorter
                point = polish(whole, point, others(idle), report)
        elif others(idle):
            sample = replace(whole, segments=_refine_segments(replayer))
            point = search_all(sample, point, others(idle), plan.seed, report)
    return Outcome(point, whole.timestep, idle, budget.evaluations, budget.ran_out)


def _with_working_armature(replayer: Replayer, space: Space) -> Floats:
    """The start, with enough armature for the model's own step. A URDF has none."""
    point, step = space.start.copy(), replayer.mechanism.timestep
    if choose_timestep(replayer, space.vector(point))[0] >= step:
        return point
    kp, kd = replayer.highest("kp"), replayer.highest("kd")
    for place, dimension in enumerate(space.dimensions):
        if dimension.kind == "armature":
            joints = [replayer.layout.parameters[index].joint for index in dimension.indices]
            point[place] = max(point[place], (step * kd + 2 * step**2 * kp)[joints].max())
    return space.clip(point)


def _probe_windows(replayer: Replayer, count: int, stretch: int = 1) -> list[Segment]:
    """Short windows from all over the runs, on which even a poor model stays near the robot."""
    period = max(float(np.median(np.diff(run.track.time))) for run in replayer.runs)
    length = stretch * max(_WINDOW_SECONDS, _WINDOW_ROWS * period)
    options = replayer.options
    length = min([length, *(limit for limit in (options.window, options.horizon) if limit)])
    # Nothing past the horizon is fitted on.
    windows = (
        replayer.segments if options.horizon else cut(replayer.runs, replayer.mechanism, length)
    )
    if len(windows) <= count:
        return windows
    # Only windows that move say anything of inertia and damping, so travel weights the choice.
    travel = np.array([_travel(replayer, window) for window in windows])
    weight = np.cumsum(np.minimum(travel, travel.mean()) + 0.1 * travel.mean() + 1e-12)
    chosen = np.searchsorted(weight, (np.arange(count) + 0.5) / count * weight[-1])
    return [windows[index] for index in np.unique(chosen)]


def _travel(replayer: Replayer, window: Segment) -> float:
    position = replayer.runs[window.run].track.position[window.rows.start : window.rows.stop]
    return float(np.nansum(np.abs(position - window.position))) / len(position)


def _refine_segments(replayer: Replayer) -> list[Segment]:
    """The runs themselves, unless a sample of windows is much cheaper."""
    windows = _probe_windows(replayer, _REFINE_WINDOWS, stretch=2)
    whole, sample = (sum(part.duration for part in parts) for parts in (replayer.segments, windows))
    return replayer.segments if whole <= 1.5 * sample else windows
