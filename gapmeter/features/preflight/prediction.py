"""Predicts a policy's success under a posterior. Points are in the unit cube."""

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.features.widen.box import sobol_points
from gapmeter.features.widen.store import TrainedFlow

# A point is outside the flow under this share of the density that its own draws have on average.
_MIN_DENSITY = 0.1
_PROBES, _FEW_DRAWS, _UNSEEN_DRAWS, _BINS, _CURVE_POINTS = 2048, 256, 32, 10, 21


class Prediction:
    """`chance` is the mean of the value function, taken as zero outside the flow."""

    def __init__(self, trained: TrainedFlow, draws: Floats, random: np.random.Generator) -> None:
        self._learnt, self._draws, self._random = trained, draws, random
        self._probes = sobol_points(_PROBES, draws.shape[1], random)
        self._density = self._density_at(self._probes)
        self._min_density = _MIN_DENSITY * (self._density**2).sum() / self._density.sum()
        self._chances = self._chances_at(draws)
        self.chance = float(self._chances.mean())
        self.in_flow = float((self._chances > 0).mean())

    def chance_of_go(self, replayed: Flags, needed: float) -> float:
        """The chance of a go if every condition that a replay shows were known exactly."""
        points = np.repeat(self._draws[:_FEW_DRAWS], 1 if replayed.all() else _UNSEEN_DRAWS, 0)
        unseen = np.resize(self._probes[:_UNSEEN_DRAWS], points.shape)
        chances = self._chances_at(np.where(replayed, points, unseen)).reshape(_FEW_DRAWS, -1)
        return float((chances.mean(axis=1) >= needed).mean())

    def variance_explained(self) -> Floats:
        """For each axis, the variance of the success chance that knowing its value removes."""
        return np.array(
            [
                np.var([part.mean() for part in np.array_split(self._chances[order], _BINS)])
                for order in np.argsort(self._draws, axis=0).T
            ]
        )

    def chances_if_typical(self) -> Floats:
        """For each axis, the success chance if it alone were drawn from the flow."""
        shares = self._density / self._density.sum()
        usual = self._random.choice(self._probes, _FEW_DRAWS, p=shares)
        return np.array([self._mean_with(axis, own) for axis, own in enumerate(usual.T)])

    def curve(self, axis: int) -> Floats:
        """The success chance at even steps along one axis."""
        return np.array([self._mean_with(axis, at) for at in np.linspace(0, 1, _CURVE_POINTS)])

    def _mean_with(self, axis: int, values: Floats | float) -> float:
        points = self._draws[:_FEW_DRAWS].copy()
        points[:, axis] = values
        return float(self._learnt.value(points).mean())

    def _chances_at(self, points: Floats) -> Floats:
        return np.where(
            self._density_at(points) >= self._min_density, self._learnt.value(points), 0
        )

    def _density_at(self, points: Floats) -> Floats:
        box = self._learnt.box
        return np.exp(self._learnt.flow.log_density(box.values_at(points)) + box.log_volume)
