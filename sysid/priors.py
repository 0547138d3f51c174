"""What is believed of the parameters before the runs are seen.

Each value is drawn towards the model's, and like parts towards each other. Both pulls are weak
beside runs that the model explains well, and settle only what those leave open.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.sysid.space import Space

# A model's errors repeat from run to run, so more data is not more evidence against a default
# prior. Each scored joint counts as this many independent errors, however long the logs are.
SAMPLES_A_JOINT = 25
# Like parts scatter as Student's t, whose heavy tails let one worn joint leave its mates.
_DEGREES_OF_FREEDOM = 3


class Quadratic(NamedTuple):
    """A prior near one point, per whole range of each dimension and per unit of squared error.

    `scatter` is the covariance of `gradient` if the truth were drawn from the prior.
    """

    gradient: Floats
    hessian: Floats
    scatter: Floats


class Prior:
    """Rows of standardised deviations, each linear in the point.

    Args:
        samples: The independent errors in the runs, against which a user's priors are weighed.
        joints: How many are scored. With none, only the user's priors apply.
        pooled_at: The point that sets the scale of each pool. With none, nothing is pooled.
    """

    def __init__(self, space: Space, samples: float, joints: int, pooled_at: Floats | None) -> None:
        self._width, dimensions = space.width, space.dimensions
        is_stated = np.isfinite(space.prior_std)
        spread = np.array([item.spread if joints else np.inf for item in dimensions])
        center = np.where(is_stated, space.prior_mean, [item.center for item in dimensions])
        deviation = np.where(is_stated, space.prior_std, spread)
        center = np.where(np.isfinite(deviation), center, 0)
        pooled = _pool_rows(space, pooled_at) if joints and pooled_at is not None else []
        self._rows = np.vstack([np.diag(1 / deviation), *pooled])
        self._origin = self._rows @ center
        self._has_tails = np.ones(len(self._rows), bool)
        self._has_tails[: len(dimensions)] = [item.has_tails for item in dimensions]
        self._weights = np.full(len(self._rows), 1 / (SAMPLES_A_JOINT * max(joints, 1)))
        self._weights[: len(dimensions)][is_stated] = 1 / samples
        unavoidable = ((space.clip(center) - center) / deviation) ** 2
        self._floor = unavoidable @ self._weights[: len(dimensions)]

    def penalty(self, points: Floats) -> Floats:
        """The factor by which it raises each point's loss."""
        squares, nu = (points @ self._rows.T - self._origin) ** 2, _DEGREES_OF_FREEDOM
        squares = np.where(self._has_tails, (nu + 1) * np.log1p(squares / nu), squares)
        penalty: Floats = np.exp(np.minimum((squares @ self._weights - self._floor) / 2, 100))
        return penalty

    def near(self, point: Floats, free: list[int]) -> Quadratic:
        deviations, nu = self._rows @ point - self._origin, _DEGREES_OF_FREEDOM
        weights = self._weights * np.where(self._has_tails, (nu + 1) / (nu + deviations**2), 1)
        rows = (self._rows * self._width)[:, free]
        weighted = rows.T * weights
        return Quadratic(weighted @ deviations, weighted @ rows, weighted * self._weights @ rows)


def _pool_rows(space: Space, point: Floats) -> list[Floats]:
    """For each member of a pool, its distance from the pool's mean."""
    pools = defaultdict(list)
    for place, item in enumerate(space.dimensions):
        if item.pool is not None:
            pools[item.kind, item.pool].append(place)
    blocks = []
    for places in (places for places in pools.values() if len(places) > 1):
        # The scatter is a share of the mean value, down to where the range turns linear.
        value = max(
            np.abs(point[places]).mean(), np.mean([space.dimensions[p].knee for p in places])
        )
        block = np.eye(len(space))[places]
        blocks.append((block - block.mean(axis=0)) / (space.dimensions[places[0]].scatter * value))
    return blocks
