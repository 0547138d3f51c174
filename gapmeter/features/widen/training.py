"""Trains a flow on a value function, at the temperature that gives a wanted success rate."""

import math
from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.widen.best_box import Value
from gapmeter.features.widen.box import Box, sobol_points
from gapmeter.features.widen.flow import Flow

_STEPS, _DRAWS, _POOL, _LEARNING_RATE = 300, 512, 32768, 5e-3
_MIN_ALPHA, _MAX_ALPHA, _ALPHA_GAIN = 0.01, 100.0, 0.1
# A flow is not asked to do better than this share of the box does at its best.
_BEST_SHARE = 0.01


def max_reachable_rate(value: Value, size: int, random: np.random.Generator) -> float:
    """The success rate in the best hundredth of the box."""
    chances = np.sort(value(sobol_points(_POOL, size, random)))
    return float(chances[-int(_BEST_SHARE * _POOL) :].mean())


def train_flow(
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
