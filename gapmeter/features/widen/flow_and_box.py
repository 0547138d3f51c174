"""Learns a flow and a box from uniform trials, and scores both on fresh trials."""

import math
from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.features.widen.best_box import best_box
from gapmeter.features.widen.box import Box, sobol_points
from gapmeter.features.widen.result import Estimate, FlowAndBox, Outcomes, Performance
from gapmeter.features.widen.training import max_reachable_rate, train_flow
from gapmeter.features.widen.value_function import learn_value
from gapmeter.tasks.intervals import normal_quantile, wilson, wilson_rate

# Values with a row a trial, and the number of the first trial.
RunTrials = Callable[[Floats, int], Flags]

MIN_RUNS, MAX_RUNS = 50, 100_000
_MIN_SUCCESSES, _ENTROPY_DRAWS = 10, 4096


def validation_runs(runs: int) -> int:
    """How many fresh trials score each of the uniform distribution, the flow and the box."""
    return max(runs // 4, MIN_RUNS)


def learn_flow_and_box(
    box: Box,
    run_trials: RunTrials,
    runs: int,
    wanted: float,
    seed: int,
    on_share: Callable[[float], None],
) -> FlowAndBox:
    """Both are fitted to one value function, and neither sees the trials that score it."""
    random, size = np.random.default_rng([abs(seed), 0]), len(box.names)

    def outcomes(values: Floats, first: int) -> Outcomes:
        return Outcomes(values, run_trials(values, first))

    points = sobol_points(runs, size, random)
    training = outcomes(box.values_at(points), 0)
    if training.success.sum() < _MIN_SUCCESSES:
        problem = f"only {training.success.sum()} of {runs} trials succeed, too few to learn from"
        cure = f"Narrow the ranges, or raise {option('trials')}"
        raise InputError(option("vary"), problem, cure)
    value = learn_value(points, training.success, random)
    highest = max(math.floor(100 * max_reachable_rate(value, size, random)), 1) / 100
    aimed_at = min(wanted, highest)
    corners = best_box(value, size, aimed_at, random)
    best = Box(box.names, *box.values_at(corners))
    flow, alpha = train_flow(box, value, aimed_at, random, on_share)

    random, fresh = np.random.default_rng([abs(seed), 1]), validation_runs(runs)
    uniform = outcomes(box.values_at(random.random((fresh, size))), runs)
    of_flow = outcomes(flow.sample(fresh, random), runs + fresh)
    of_box = outcomes(best.values_at(random.random((fresh, size))), runs + fresh)

    hits, volume = uniform.values[uniform.success], math.exp(best.log_volume - box.log_volume)
    is_in_best = ((hits >= best.low) & (hits <= best.high)).all(axis=1)
    flow_density = np.exp(flow.log_density(uniform.values)[uniform.success] + box.log_volume)
    # The region's volume only sets the level for full credit, so all uniform trials may tell it.
    region = float(np.r_[training.success, uniform.success].mean())
    flow_coverage = point_coverage(flow_density, region, aimed_at)
    box_coverage = point_coverage(np.where(is_in_best, 1 / volume, 0), region, aimed_at)
    entropy = -flow.log_density(flow.sample(_ENTROPY_DRAWS, random)).mean()
    predicted = value(box.points_of(uniform.values)) > 0.5
    return FlowAndBox(
        ranges=box.ranges,
        best_box=best.ranges,
        wanted=wanted,
        aimed_at=aimed_at,
        alpha=alpha,
        training_trials=runs,
        whole=wilson_rate(uniform.success.tolist()),
        by_flow=_performance(of_flow, flow_coverage, min(math.exp(entropy - box.log_volume), 1)),
        by_box=_performance(of_box, box_coverage, volume),
        gain=_mean(flow_coverage - box_coverage, -1),
        accuracy=float((predicted == uniform.success).mean()),
        flow=flow,
        value=value,
        trials={"training": training, "uniform": uniform, "flow": of_flow, "box": of_box},
    )


def point_coverage(density: Floats, region: float, success: float) -> Floats:
    """How fully a distribution covers each of some successful points, from 0 to 1.

    The best that one can do at a success rate is to spread that share of its draws evenly over the
    successful region. A point counts in full at that density, and in proportion below it. Densities
    and the region's volume are on the unit cube.
    """
    return np.minimum(density * region / success, 1)


def _performance(fresh: Outcomes, reached: Floats, volume: float) -> Performance:
    return Performance(wilson_rate(fresh.success.tolist()), _mean(reached, 0), volume)


def _mean(values: Floats, lowest: float) -> Estimate | None:
    if len(values) < 2:
        return None
    mean = float(values.mean())
    half = normal_quantile(0.95) * float(values.std(ddof=1)) / math.sqrt(len(values))
    # Values that all agree have no spread, yet this share of the region may differ unseen.
    unseen = wilson(0, len(values))[1]
    below, above = max(half, unseen * (mean - lowest)), max(half, unseen * (1 - mean))
    return Estimate(mean, max(mean - below, lowest), min(mean + above, 1.0))
