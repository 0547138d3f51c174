"""Augmented random search (Mania, Guy and Recht, 2018), with the best half of the directions."""

from collections.abc import Callable

import numpy as np

from laikago_model import Floats

# From the weights, the directions and the round: returns (2, directions), forwards and backwards.
Evaluate = Callable[[Floats, Floats, int], Floats]


def search(
    evaluate: Evaluate, start: Floats, rounds: int, directions: int, size: float, seed: int
) -> Floats:
    """`size` is the spread of the directions. The step shrinks towards the end."""
    random, weights = np.random.default_rng(seed), start.copy()
    for number in range(rounds):
        tried = size * random.normal(size=(directions, *start.shape))
        returns = evaluate(weights, tried, number)
        gains = returns[0] - returns[1]
        # By their difference, as each pair met conditions of its own.
        best = np.argsort(-np.abs(gains))[: max(directions // 2, 1)]
        if spread := np.sqrt(np.mean(gains[best] ** 2)):
            step = 1.5 * (1 - 0.8 * number / rounds)
            weights += step * np.tensordot(gains[best] / spread, tried[best], 1) / len(best)
    return weights
