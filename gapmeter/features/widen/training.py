"""Learns a flow and a box from uniform trials, and scores both on fresh trials."""

import math
from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.features.widen.best_box import Value, best_box
from gapmeter.features.widen.flow import Flow
from gapmeter.features.widen.result import Estimate, FlowAndBox, Outcomes, Performance
from gapmeter.features.widen.value_function import learn_value
from gapmeter.rollout.box import Box, sobol_points
from gapmeter.tasks.intervals import normal_quantile, wilson

# Values with a row a trial, and the number of the first trial.
RunTrials = Callable[[Floats, int], Flags]

MIN_RUNS, MAX_RUNS = 50, 100_000
_MIN_SUCCESSES, _ENTROPY_DRAWS = 10, 4096
_STEPS, _DRAWS, _POOL, _LEARNING_RATE = 300, 512, 32768, 5e-3
_MIN_ALPHA, _MAX_ALPHA, _ALPHA_GAIN = 0.01, 100.0, 0.1
# A flow is not asked to do better than this share of the box does at its best.
_BEST_SHARE = 0.01
# Of the trials beside a given flow, this share is spread over all the ranges.
_EVEN_SHARE = 0.25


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
    given: Flow | None = None,
) -> FlowAndBox:
    """Both are fitted to one value function, and neither sees the trials that score it.

    A `given` flow is kept, and the value function is learnt mostly where it has its mass.
    """
    random, size = np.random.default_rng([abs(seed), 0]), len(box.names)

    def outcomes(values: Floats, first: int) -> Outcomes:
        return Outcomes(values, run_trials(values, first))

    points, even = sobol_points(runs, size, random), runs
    if given:
        even = int(_EVEN_SHARE * runs)
        points[even:] = box.points_of(given.sample(runs - even, random))
    training = outcomes(box.values_at(points), 0)
    if training.success.sum() < _MIN_SUCCESSES:
        problem = f"only {training.success.sum()} of {runs} trials succeed, too few to learn from"
        cure = f"Narrow the ranges, or raise {option('trials')}"
        raise InputError(option("vary"), problem, cure)
    value = learn_value(points, training.success, random)
    reachable = np.sort(value(sobol_points(_POOL, size, random)))[
        -int(_BEST_SHARE * _POOL) :
    ].mean()
    aimed_at = min(wanted, max(math.floor(100 * reachable), 1) / 100)
    corners = best_box(value, size, aimed_at, random)
    best = Box(box.names, *box.values_at(corners))
    flow, alpha = (given, None) if given else _train_flow(box, value, aimed_at, random, on_share)

    random, fresh = np.random.default_rng([abs(seed), 1]), validation_runs(runs)
    uniform = outcomes(box.values_at(random.random((fresh, size))), runs)
    of_flow = outcomes(flow.sample(fresh, random), runs + fresh)
    of_box = outcomes(best.values_at(random.random((fresh, size))), runs + fresh)

    hits, volume = uniform.values[uniform.success], math.exp(best.log_volume - box.log_volume)
    is_in_best = ((hits >= best.low) & (hits <= best.high)).all(axis=1)
    flow_density = np.exp(flow.log_density(uniform.values)[uniform.success] + box.log_volume)
    # The region's volume only sets the level for full credit, so all uniform trials may tell it.
    region = float(np.r_[training.success[:even], uniform.success].mean())
    flow_coverage = point_coverage(flow_density, region, aimed_at)
    box_coverage = point_coverage(np.where(is_in_best, 1 / volume, 0), region, aimed_at)
    entropy = -flow.log_density(flow.sample(_ENTROPY_DRAWS, random)).mean()
    flow_volume = min(math.exp(entropy - box.log_volume), 1)
    predicted = value(box.points_of(uniform.values)) > 0.5
    return FlowAndBox(
        ranges=box.ranges,
        best_box=best.ranges,
        wanted=wanted,
        aimed_at=aimed_at,
        alpha=alpha,
        is_given=given is not None,
        training_trials=runs,
        whole=uniform.rate,
        by_flow=Performance(of_flow.rate, _mean(flow_coverage, 0), flow_volume),
        by_box=Performance(of_box.rate, _mean(box_coverage, 0), volume),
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


def _mean(values: Floats, lowest: float) -> Estimate | None:
    if len(values) < 2:
        return None
    mean = float(values.mean())
    half = normal_quantile(0.95) * float(values.std(ddof=1)) / math.sqrt(len(values))
    # Values that all agree have no spread, yet this share of the region may differ unseen.
    unseen = wilson(0, len(values))[1]
    below, above = max(half, unseen * (mean - lowest)), max(half, unseen * (1 - mean))
    return Estimate(mean, max(mean - below, lowest), min(mean + above, 1.0))


def _train_flow(
    box: Box,
    value: Value,
    success: float,
    random: np.random.Generator,
    on_share: Callable[[float], None],
) -> tuple[Flow, float | None]:
    """Return the flow and its alpha, which is None if the uniform flow succeeds often enough.

    At the optimum the density goes as exp(value / alpha), which gives the first alpha. A flow falls
    a little short of that optimum, so alpha is then steered by the flow's own rate.
    """
    from scipy.optimize import brentq

    flow = Flow(box.ranges, seed=int(random.integers(2**62)))
    pool = sobol_points(_POOL, len(box.names), random)
    chances, values = value(pool), box.values_at(pool)

    def surplus(alpha: float) -> float:
        return _weighted(chances, chances / alpha) - success

    if surplus(_MAX_ALPHA) >= 0:
        return flow, None
    alpha = brentq(surplus, _MIN_ALPHA, _MAX_ALPHA) if surplus(_MIN_ALPHA) > 0 else _MIN_ALPHA
    # Most draws go where the optimum has its mass, lest a small region get too few.
    ideal = np.exp((chances - chances.max()) / alpha)
    share = (ideal / ideal.sum() + 1 / _POOL) / 2
    drawn_at = np.log(share * _POOL) - box.log_volume
    for step, rows in enumerate(random.choice(_POOL, (_STEPS, _DRAWS), p=share), 1):
        flow.update(
            values[rows],
            chances[rows],
            alpha=alpha,
            steps=1,
            learning_rate=_LEARNING_RATE * min(step / 20, 1, 2 * (1.01 - step / _STEPS)),
            standardize=False,
            drawn_at=drawn_at[rows],
        )
        if step > _STEPS / 3 and step % 3 == 0:
            rate = _weighted(chances[rows], flow.log_density(values[rows]) - drawn_at[rows])
            miss = np.clip((rate - success) / (1 - success), -1, 1)
            alpha = float(np.clip(alpha * math.exp(_ALPHA_GAIN * miss), _MIN_ALPHA, _MAX_ALPHA))
        on_share(step / _STEPS)
    return flow, alpha


def _weighted(values: Floats, log_weights: Floats) -> float:
    return float(np.average(values, weights=np.exp(log_weights - log_weights.max())))
