"""Why a skill is not safe under a belief, and which of its conditions is in the way."""

from collections.abc import Collection

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.planning.belief import Belief, draw_evenly
from gapmeter.features.planning.skill import Skill

# Finding out more is worth a step if it leads to a go at least this often.
MIN_CHANCE_OF_GO = 0.1
_DRAWS, _FEW_DRAWS, _BINS = 2000, 256, 10


class Diagnosis:
    """A skill's chances at draws of equal weight from a belief."""

    def __init__(self, skill: Skill, belief: Belief, random: np.random.Generator) -> None:
        self._skill, self._names = skill, list(skill.flow.ranges)
        drawn = random.permutation(draw_evenly(belief.weights, _DRAWS, random))
        self._rows: Floats = skill.rows(belief)[drawn]
        self._chances = skill.chances_at(self._rows)

    @property
    def in_flow(self) -> float:
        return float(self._skill.is_trained_at(self._rows).mean())

    def reason_and_blame(self, confidence: float) -> tuple[str, str]:
        if (self._chances >= confidence).mean() >= MIN_CHANCE_OF_GO and np.ptp(self._chances):
            return "uncertain", self.most_telling(self._names)
        return "untrained" if self.in_flow < 0.5 else "unlikely", self.most_at_fault()

    def most_telling(self, among: Collection[str]) -> str:
        """The condition whose value, if known, removes the most variance from the chance."""

        def variance(name: str) -> float:
            order = np.argsort(self._rows[:, self._names.index(name)], kind="stable")
            return float(
                np.var([own.mean() for own in np.array_split(self._chances[order], _BINS)])
            )

        return max(among, key=variance)

    def most_at_fault(self) -> str:
        """The condition that helps most, if it alone is drawn from the flow."""

        def gain(name: str) -> tuple[float, float]:
            rows = self._with(name, self._skill.usual_rows[:_FEW_DRAWS, self._names.index(name)])
            # With two conditions outside the flow, no one change gives any chance.
            return self._skill.chances_at(rows).mean(), float(np.mean(self._skill.value(rows)))

        return max(self._names, key=gain)

    def value_along(self, name: str, places: Floats) -> Floats:
        """The mean value at some values of one condition, with the others as believed."""
        return np.array([np.mean(self._skill.value(self._with(name, at))) for at in places])

    def _with(self, name: str, values: Floats | float) -> Floats:
        rows = self._rows[:_FEW_DRAWS].copy()
        rows[:, self._names.index(name)] = values
        return rows
