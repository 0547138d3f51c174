"""The global stage of a fit: screen the parameters, regress, and search on short windows."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.timestep import motor_gains
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import insensitive_dimensions
from gapmeter.sysid.optimizers.search import search_by_kind
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.regression import regressed_point
from gapmeter.sysid.residuals.trajectories import stable_timestep
from gapmeter.sysid.windows import SEARCH_WINDOWS

# Shares of what is left of the budget.
_SCREENING_SHARE, _SEARCH_SHARE = 0.5, 0.3


def initial_estimate(problem: FitProblem) -> Estimate:
    """A point in the basin of the best one, and the dimensions that have no effect."""
    space, searcher, budget = problem.space, problem.searcher, problem.budget
    if not problem.strategy.simulates:
        step, every = problem.timestep(space.base), tuple(range(len(space)))
        whole = problem.objective(space, problem.residual(step))
        idle = insensitive_dimensions(whole, space.start, every)
        return Estimate(space, space.start, tuple(idle or ()), idle is not None, step)
    point = with_stable_armature(problem, space.start)
    problem.report(Progress("sensitivity", 0.0))
    windows = problem.strategy.sample_windows(searcher, SEARCH_WINDOWS)
    sample = problem.objective(space, problem.residual(problem.timestep(space.vector(point))))
    sample = sample.on(windows)

    with budget.share(_SCREENING_SHARE):
        insensitive = insensitive_dimensions(sample, point, range(len(space)))
    active = [index for index in range(len(space)) if index not in (insensitive or ())]

    if active:
        point = _best_start(problem, sample, point, active)
    if problem.options.search:
        with budget.share(_SEARCH_SHARE):
            sample = problem.strategy.for_search(problem, sample, point)
            point = search_by_kind(sample, point, active, problem.options.seed)
    if problem.selects_terms:
        # Friction can hide that a joint shed its inertia, and each term would need a shorter step.
        point = with_stable_armature(problem, point)

    # What did nothing at the start, or within the windows, may matter now.
    timestep = problem.timestep(space.vector(point))
    if insensitive:
        whole = problem.objective(space, problem.residual(timestep))
        insensitive = insensitive_dimensions(whole, point, insensitive)
    is_screened, engines = insensitive is not None, (searcher.engine.name,)
    return Estimate(space, point, tuple(insensitive or ()), is_screened, timestep, engines=engines)


def screened_again(problem: FitProblem, estimate: Estimate) -> Estimate:
    """For an estimate from fewer runs, in which a parameter may have had no effect."""
    whole = problem.objective(
        estimate.space, problem.residual(problem.timestep(estimate.vector, estimate.halvings))
    )
    insensitive = insensitive_dimensions(whole, estimate.point, estimate.insensitive)
    return estimate if insensitive is None else replace(estimate, insensitive=tuple(insensitive))


def stable_armature(replayer: Replayer, vector: Floats, timestep: float) -> Floats:
    """The armature that by itself keeps each joint stable at that step, under the runs' gains."""
    values = replayer.layout.unpack(vector[None])
    gains = (motor_gains(replayer, run, values) for run in range(len(replayer.runs)))
    needed: Floats = np.max([timestep * kd + 2 * timestep**2 * kp for kp, kd in gains], axis=0)
    return needed


def with_stable_armature(problem: FitProblem, point: Floats) -> Floats:
    """That point, with enough armature for the model's own step. A URDF has none."""
    replayer, space, fitted_at = problem.searcher, problem.space, problem.start.timestep
    step, vector, point = (
        fitted_at or replayer.mechanism.timestep,
        space.vector(point),
        point.copy(),
    )
    if stable_timestep(replayer, vector, fitted_at) >= step:
        return point
    needed = stable_armature(replayer, vector, step)
    for place, dimension in enumerate(space.dimensions):
        if dimension.kind == "armature":
            joints = [replayer.layout.parameters[index].joint for index in dimension.indices]
            point[place] = max(point[place], needed[joints].max())
    for motor, index in zip(
        replayer.mechanism.motors, replayer.layout.of_kind["motor_armature"], strict=True
    ):
        for place in (p for p, item in enumerate(space.dimensions) if index in item.indices):
            point[place] = max(point[place], needed[motor.joint] / motor.ratio**2)
    return space.clip(point)


def _best_start(problem: FitProblem, sample: Objective, point: Floats, active: list[int]) -> Floats:
    """Of `point` and the same with the model's own gains, each as it is and regressed."""
    space, searcher = sample.space, problem.searcher
    is_gain = [item.kind in ("kp_scale", "kd_scale") for item in space.dimensions]
    own = np.where(is_gain, space.nearest_point(space.base), point)
    starts = [point] if np.array_equal(own, point) else [point, own]
    if not searcher.mechanism.features:
        guesses = [
            regressed_point(searcher, sample.residual.segments, space, x, active) for x in starts
        ]
        starts += [with_stable_armature(problem, guess) for guess in guesses]
    if len(starts) == 1 or not problem.budget.allows(len(starts)):
        return point
    points = np.array(starts)
    values = sample.values(points)
    best: Floats = points[sample.with_feasible_best(points, values, values[0]).argmin()]
    return best
