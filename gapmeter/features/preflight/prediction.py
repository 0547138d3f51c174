"""From a posterior in the unit cube to a policy's chance of success, and a verdict."""

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.features.preflight.posterior import Posterior
from gapmeter.features.preflight.result import GO, NO_GO, RECORD_MORE, Marginal
from gapmeter.features.widen.store import TrainedFlow
from gapmeter.rollout.box import Box, sobol_points
from gapmeter.rollout.conditions import LOADS, is_replayable

# A point is outside the flow under this share of the density that its own draws have on average.
_MIN_DENSITY = 0.1
_PROBES, _FEW_DRAWS, _UNSEEN_DRAWS, _BINS = 2048, 256, 32, 10
_CURVE_POINTS = np.linspace(0, 1, 21)
# A posterior piles up if this share of it lies in this outer share of the range.
_EDGE_MASS, _EDGE_WIDTH = 0.1, 0.01
# Its optimum must also lie past that end: at a load of zero, by this share of the range.
_MIN_OVERSHOOT = 0.05
# The least chance that more runs would give a go, for them to be asked for.
_MIN_CHANCE_OF_GO = 0.1
# Half the variance of the uniform prior.
_INFORMED_VARIANCE = 1 / 24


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

    def marginal(self, name: str, is_replayed: bool, edge: str | None) -> Marginal:
        box = self._learnt.box
        axis = box.names.index(name)
        values = box.values_at(self._draws)[:, axis]
        value, low, high = np.quantile(values, [0.5, 0.025, 0.975]).tolist()
        return Marginal(
            value=value,
            low=low,
            high=high,
            unit=self._learnt.units[name],
            range=box.ranges[name],
            replayed=is_replayed,
            informed=bool(self._draws[:, axis].var() < _INFORMED_VARIANCE),
            edge=edge,
            draws=values,
            chances=np.array([self._mean_with(axis, at) for at in _CURVE_POINTS]),
        )

    def verdict(
        self, parameters: dict[str, Marginal], at_edge: str | None, needed: float
    ) -> tuple[str, str, str | None]:
        """The verdict, its reason, and the condition to blame or to record more about."""
        names, replayed = list(parameters), np.array([own.replayed for own in parameters.values()])
        if not any(own.informed for own in parameters.values()):
            return RECORD_MORE, "uninformed", names[self._most_telling(replayed)]
        if at_edge:
            return NO_GO, "edge", at_edge
        if self.chance >= needed:
            return GO, "likely", None
        # Another kind of run may show more, such as one on the ground; but none shows a push.
        showable = np.array([is_replayable(name) for name in names])
        for known, wanted in ((replayed, replayed), (showable, showable & ~replayed)):
            if wanted.any() and self._chance_of_go(known, needed) >= _MIN_CHANCE_OF_GO:
                return RECORD_MORE, "uncertain", names[self._most_telling(wanted)]
        return NO_GO, "unlikely", names[self._most_at_fault()]

    def _chance_of_go(self, known: Flags, needed: float) -> float:
        """The chance of a go if some conditions were known exactly."""
        points = np.repeat(self._draws[:_FEW_DRAWS], 1 if known.all() else _UNSEEN_DRAWS, 0)
        unseen = np.resize(self._probes[:_UNSEEN_DRAWS], points.shape)
        chances = self._chances_at(np.where(known, points, unseen)).reshape(_FEW_DRAWS, -1)
        return float((chances.mean(axis=1) >= needed).mean())

    def _most_telling(self, among: Flags) -> int:
        """The axis whose value, if known, removes the most variance from the success chance."""
        variances = [
            np.var([part.mean() for part in np.array_split(self._chances[order], _BINS)])
            for order in np.argsort(self._draws, axis=0).T
        ]
        return int(np.where(among, variances, -np.inf).argmax())

    def _most_at_fault(self) -> int:
        """The axis that raises the success chance most, if it alone is drawn from the flow."""
        usual = self._random.choice(self._probes, _FEW_DRAWS, p=self._density / self._density.sum())
        return int(np.argmax([self._mean_with(axis, own) for axis, own in enumerate(usual.T)]))

    def _mean_with(self, axis: int, values: Floats | float) -> float:
        points = self._draws[:_FEW_DRAWS].copy()
        points[:, axis] = values
        return float(self._learnt.value(points).mean())

    def _chances_at(self, points: Floats) -> Floats:
        is_in_flow = self._density_at(points) >= self._min_density
        return np.where(is_in_flow, self._learnt.value(points), 0)

    def _density_at(self, points: Floats) -> Floats:
        box = self._learnt.box
        return np.exp(self._learnt.flow.log_density(box.values_at(points)) + box.log_volume)


def edges_reached(box: Box, posterior: Posterior) -> dict[str, str]:
    """The ends at which the posterior piles up, with the largest overshoot first."""
    found = []
    for axis, name in enumerate(box.names):
        draws, unbounded = posterior.draws_without_nuisance[:, axis], posterior.unbounded[axis]
        ends = ("low", draws, -unbounded), ("high", 1 - draws, unbounded - 1)
        for end, gaps, overshoot in ends:
            # The plain robot has no added load, and no range can reach below that.
            is_floor = end == "low" and name in LOADS and box.low[axis] == 0
            if (gaps < _EDGE_WIDTH).mean() > _EDGE_MASS and overshoot > _MIN_OVERSHOOT * is_floor:
                found.append((overshoot, name, end))
    return {name: end for _, name, end in sorted(found, reverse=True)}
