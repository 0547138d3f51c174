"""The local stage of a fit: from near the best point to that point, on all the runs."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import FiniteDifferences
from gapmeter.sysid.optimizers.least_squares import MAX_STEPS, Iterate, least_squares
from gapmeter.sysid.optimizers.search import search_each
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.residuals.residual import Residual
from gapmeter.sysid.surrogate import agrees
from gapmeter.sysid.windows import affordable_sample, all_blocks

_SEARCH_WINDOWS = 24
# The CPU seconds that least squares may spend over all its steps.
_TOTAL_SECONDS = 300.0
# If that pays for fewer steps than the first number, a warm start is followed by the second.
_ENOUGH_STEPS, _MIN_STEPS = 7, 3
# The CPU seconds of one Jacobian in the warm start, and its steps.
_WARM_START_SECONDS, _WARM_START_STEPS = 10.0, 10
# Passes under each loss after the RMSE's. Outliers inflate the robust scale in the first.
_LOSS_PASSES = {"rmse": 0, "delta": 1, "robust": 2}


def refine_locally(problem: FitProblem, estimate: Estimate, stage: str) -> Estimate:
    """If the engine that the user named disagrees with a surrogate, it finishes the work."""
    if not estimate.active:
        return estimate
    timestep = problem.timestep(estimate.vector, estimate.halvings)
    if problem.options.polish:
        timestep, solution = _by_least_squares(problem, timestep, estimate, stage)
    else:
        solution = _by_search(problem, problem.residual(timestep), estimate)
    name = problem.searcher.engine.name if problem.strategy.simulates else "inverse dynamics"
    engines = (*(earlier for earlier in estimate.engines if earlier != name), name)
    estimate = replace(
        estimate.at(solution.point), timestep=timestep, engines=engines, solution=solution
    )
    has_surrogate = problem.searcher is not problem.replayer
    if has_surrogate and not agrees(
        problem.trajectories(timestep), problem.replayer, estimate.vector
    ):
        return refine_locally(problem.without_surrogate(), estimate, stage)
    return estimate


def _by_least_squares(
    problem: FitProblem, timestep: float, estimate: Estimate, stage: str
) -> tuple[float, Iterate]:
    space, point, active = estimate.space, estimate.point, estimate.active
    objective = problem.objective(space, problem.residual(timestep), point)
    steps = min(int(_TOTAL_SECONDS / FiniteDifferences(objective, active).seconds), MAX_STEPS)
    if steps < _ENOUGH_STEPS:
        point, steps = _warm_start(problem, objective, estimate, stage), _MIN_STEPS
    last = least_squares(objective, point, active, stage, steps)
    # A lighter model than the search found needs a shorter step.
    while not problem.budget.ran_out:
        needed = problem.timestep(space.vector(last.point), estimate.halvings)
        if needed >= timestep:
            break
        objective = problem.objective(space, problem.residual(timestep := needed), last.point)
        last = least_squares(objective, last.point, active, stage, steps)
    for _ in range(_LOSS_PASSES[problem.loss]):
        objective = problem.with_loss(last.objective, last.point)
        last = least_squares(objective, last.point, active, stage, steps)
    return timestep, last


def _warm_start(problem: FitProblem, whole: Objective, estimate: Estimate, stage: str) -> Floats:
    """Goes most of the way on a sample that includes the blocks with the worst errors."""
    point, active = estimate.point, estimate.active
    if not problem.budget.allows(3):
        return point
    usual = affordable_sample(problem.replayer, whole, active, _WARM_START_SECONDS)
    blocks = all_blocks(problem.replayer)
    errors = whole.on(blocks).segment_totals(point[None])[0]
    worst = [blocks[index] for index in np.argsort(-errors)[: len(usual) // 3]]
    sample = list({(block.run, block.start): block for block in (*usual, *worst)}.values())
    warm = least_squares(whole.on(sample), point, active, stage, _WARM_START_STEPS).point
    points = np.array([point, warm])
    better: Floats = points[whole.values(points).argmin()]
    return better


def _by_search(problem: FitProblem, residual: Residual, estimate: Estimate) -> Iterate:
    """On the runs themselves, unless a sample of windows is much cheaper."""
    whole = problem.with_loss(problem.objective(estimate.space, residual), estimate.point)
    windows = problem.strategy.sample_windows(problem.searcher, _SEARCH_WINDOWS, stretch=2)
    of_runs, of_windows = (sum(p.duration for p in parts) for parts in (residual.segments, windows))
    sample = whole if of_runs <= 1.5 * of_windows else whole.on(windows)
    point = search_each(sample, estimate.point, estimate.active, problem.options.seed)
    return Iterate(whole, point)
