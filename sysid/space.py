"""The parameters that a fit may move, and the scale on which it moves them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats, Ints

# Near zero a range is linear over this share of its width, and logarithmic beyond.
_LINEAR_SHARE = 0.01
_LINEAR_SHARES = {"delay": 0.2, "contact_edge_radius": 0.2}


@dataclass(frozen=True)
class Dimension:
    """One number to find. It sets several parameters at once if they are tied.

    Attributes:
        prior_mean: With `prior_std`, the user's prior. It replaces the default one.
        center: With `spread`, the mean and standard deviation of the default prior.
        pool: A label that like parts share. They differ by about the share `scatter`.
        difference: How many times the usual finite difference it takes.
        has_tails: Whether the default prior is Student's t, as the model's value may be far off.
        proportions: Of each tied parameter to the first, unless they are all equal.
    """

    name: str
    kind: str
    indices: tuple[int, ...]
    low: float
    high: float
    start: float
    prior_mean: float = 0.0
    prior_std: float = math.inf
    center: float = 0.0
    spread: float = math.inf
    pool: int | None = None
    scatter: float = 0.0
    difference: float = 1.0
    has_tails: bool = False
    proportions: tuple[float, ...] = ()

    @property
    def tied_as(self) -> str | None:
        """The glob under which several parameters share one value."""
        return self.name if len(self.indices) > 1 and not self.proportions else None

    @property
    def factors(self) -> dict[int, float]:
        """Each parameter's value over the dimension's, by its place in the vector."""
        return dict(zip(self.indices, self.proportions or [1.0] * len(self.indices), strict=True))

    def value_in(self, vector: Floats) -> float:
        return float(np.median(vector[list(self.indices)] / (self.proportions or 1)))

    @property
    def knee(self) -> float:
        share = _LINEAR_SHARES.get(self.kind, _LINEAR_SHARE)
        return self.low if self.low > 0 else share * max(-self.low, self.high)


class Space:
    """Points are physical values, one a dimension.

    Their unit coordinates run from 0 to 1 along asinh(value / knee), so that an armature of 1e-5
    and a mass of 10 are searched alike, and a range may still include zero.
    """

    def __init__(self, dimensions: Sequence[Dimension], base: Floats) -> None:
        self.dimensions = tuple(dimensions)
        self.base = base
        self.low = np.array([dimension.low for dimension in dimensions])
        self.high = np.array([dimension.high for dimension in dimensions])
        self.start = np.array([dimension.start for dimension in dimensions])
        self.width = self.high - self.low
        self.prior_mean = np.array([dimension.prior_mean for dimension in dimensions])
        self.prior_std = np.array([dimension.prior_std for dimension in dimensions])
        self._knee = np.array([dimension.knee for dimension in dimensions])
        self._floor = np.arcsinh(self.low / self._knee)
        self._span = np.arcsinh(self.high / self._knee) - self._floor

    def __len__(self) -> int:
        return len(self.dimensions)

    def to_unit(self, points: Floats) -> Floats:
        unit: Floats = (np.arcsinh(points / self._knee) - self._floor) / self._span
        return unit

    def from_unit(self, unit: Floats) -> Floats:
        return self.clip(self._knee * np.sinh(self._floor + unit * self._span))

    def moved(self, point: Floats, places: Sequence[int] | Ints, units: Floats) -> Floats:
        """That point with some dimensions set to unit coordinates, once for each row of `units`."""
        points = np.tile(point, (*units.shape[:-1], 1))
        whole = self.to_unit(points)
        whole[..., places] = units
        points[..., places] = self.from_unit(whole)[..., places]
        return points

    def subspace(self, places: Sequence[int]) -> "Space":
        return Space([self.dimensions[place] for place in places], self.base)

    def clip(self, points: Floats) -> Floats:
        return np.clip(points, self.low, self.high)

    def vectors(self, points: Floats) -> Floats:
        """(candidates, dimensions) as whole parameter vectors."""
        vectors = np.tile(self.base, (len(points), 1))
        for dimension, values in zip(self.dimensions, points.T, strict=True):
            vectors[:, dimension.indices] = values[:, None] * (dimension.proportions or 1)
        return vectors

    def nearest_point(self, vector: Floats) -> Floats:
        return self.clip(np.array([item.value_in(vector) for item in self.dimensions]))

    def vector(self, point: Floats) -> Floats:
        vector: Floats = self.vectors(point[None])[0]
        return vector
