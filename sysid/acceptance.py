"""A fit is returned only if it beats its start, in the engine that the user named."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.results import Gap
from gapmeter.playback.losses import Loss
from gapmeter.playback.timestep import choose_timestep
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.results import BeforeAfter
from gapmeter.sysid.space import Space


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a fit returns in place of `start`, and the gap of both on the train runs.

    `is_start_infeasible` if the start breaks the user's bounds or ties.
    """

    start: Parameters
    params: Parameters
    estimate: Estimate
    train: BeforeAfter
    improved: bool
    is_start_infeasible: bool
    evaluations: int


def accept_if_better(
    problem: FitProblem, estimate: Estimate, start: Parameters, baseline: Gap
) -> Outcome:
    """Otherwise the start, moved only as far as the user's bounds and ties demand."""
    train, norm, evaluations = problem.replayer, problem.options.norm, problem.budget.evaluations
    params = problem.parameters(estimate)
    gap = measure_gap(train, params, norm)
    moved, fallback, fallback_gap = problem.builder.feasible_start(), start, baseline
    if moved:
        fallback = replace(start, values={**start.values, **moved})
        fallback_gap = measure_gap(train, fallback, norm)
    wins = evaluations > 0 and _beats(
        problem, estimate.space, (params, gap), (fallback, fallback_gap)
    )
    if not wins:
        params, gap = Parameters(fallback.values, fallback_gap.timestep), fallback_gap
        rejected = tuple(replace(trial, kept=False) for trial in estimate.terms)
        estimate = replace(estimate, terms=rejected, halvings=0)
        point = estimate.space.nearest_point(train.layout.resolve(params))
        if estimate.active and not np.array_equal(point, estimate.point):
            estimate = problem.strategy.with_uncertainty(problem, estimate.at(point))
    gaps = BeforeAfter(baseline, gap)
    return Outcome(start, params, estimate, gaps, wins or bool(moved), bool(moved), evaluations)


def _beats(
    problem: FitProblem, space: Space, fitted: tuple[Parameters, Gap], start: tuple[Parameters, Gap]
) -> bool:
    """Under the loss and priors asked for, each at the step at which it would be used."""
    new, old = fitted[1].main.rmse, start[1].main.rmse
    if new is None or old is None:
        return new is not None
    train = problem.replayer
    vectors = [train.layout.resolve(parameters) for parameters, _ in (fitted, start)]
    if np.array_equal(vectors[0], vectors[1]) and fitted[1].timestep == start[1].timestep:
        return False
    points = np.array([space.nearest_point(vector) for vector in vectors])
    residual = problem.reference(fitted[1].timestep)
    penalties = problem.objective(space, residual).prior.penalty(points)
    is_other_loss = problem.loss != "rmse" or fitted[1].parts or fitted[1].effort
    if is_other_loss and not problem.strategy.observes:
        objectives, nothing_free = [], np.empty(0)
        for (parameters, _), vector in zip((fitted, start), vectors, strict=True):
            residual = problem.reference(choose_timestep(train, vector, parameters.timestep)[0])
            objectives.append(problem.objective(Space([], vector), residual))
        is_robust = problem.loss == "robust"
        scale = max(objectives[0].median_error(nothing_free), 1e-9) if is_robust else math.inf
        loss = Loss(problem.loss, scale, problem.options.norm)
        new, old = (replace(objective, loss=loss).value(nothing_free) for objective in objectives)
    return bool(new * penalties[0] < old * penalties[1])
