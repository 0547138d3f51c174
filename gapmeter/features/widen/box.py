"""A range for each varied condition, and the unit cube that stands for them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError

MAX_NAMES = 12
Ranges = Mapping[str, Sequence[float]]


@dataclass(frozen=True, eq=False)
class Box:
    names: tuple[str, ...]
    low: Floats
    high: Floats

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        ends = zip(self.low.tolist(), self.high.tolist(), strict=True)
        return dict(zip(self.names, ends, strict=True))

    @property
    def log_volume(self) -> float:
        return float(np.log(self.high - self.low).sum())

    def values_at(self, points: Floats) -> Floats:
        return np.clip(self.low + points * (self.high - self.low), self.low, self.high)

    def points_of(self, values: Floats) -> Floats:
        return (values - self.low) / (self.high - self.low)


def as_box(ranges: Ranges, where: object) -> Box:
    if not isinstance(ranges, Mapping) or not 0 < len(ranges) <= MAX_NAMES:
        problem = f"must name from 1 to {MAX_NAMES} ranges"
        raise InputError(
            where, problem, "Give each a name and two ends, such as latency, 0 and 0.04"
        )
    pairs = []
    for name, ends in ranges.items():
        try:
            low, high = map(float, () if isinstance(ends, str) else ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not 0 < high - low < math.inf:
            problem = f"{name} has no range of finite numbers"
            raise InputError(where, problem, "Give it a low end and a higher one")
        pairs.append((low, high))
    lows, highs = np.array(pairs).T
    return Box(tuple(map(str, ranges)), lows, highs)


def sobol_points(count: int, size: int, random: np.random.Generator) -> Floats:
    """Quasi-random points that cover the unit cube evenly."""
    from scipy.stats import qmc

    points: Floats = qmc.Sobol(size, seed=random).random_base2(math.ceil(math.log2(count)))
    return points[:count]
