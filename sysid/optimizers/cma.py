"""Nevergrad's CMA-ES, seeded and quiet, behind an ask-and-tell interface of plain arrays."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.sysid.optimizers.nevergrad_import import import_nevergrad


class CMA:
    """It has no bounds: callers mirror or clip its points, and keep the best one themselves.

    Each `ask` gives `batch` points, by default a whole generation.
    """

    def __init__(
        self, start: Floats, step: float, population: int, seed: int, batch: int | None = None
    ) -> None:
        nevergrad = import_nevergrad()
        array = nevergrad.p.Array(init=start)
        array.set_mutation(sigma=step)
        array.random_state = np.random.RandomState(seed % 2**32)
        family: Any = nevergrad.families.ParametrizedCMA(popsize=population)
        if len(start) == 1:  # CMA-ES needs two dimensions.
            family = nevergrad.optimizers.OnePlusOne
        self._batch = batch or population
        self._optimizer = family(array, num_workers=self._batch)

    def ask(self) -> list[Floats]:
        with warnings.catch_warnings(action="ignore"):
            self._asked = [self._optimizer.ask() for _ in range(self._batch)]
        return [candidate.value for candidate in self._asked]

    def tell(self, losses: Iterable[float], tried: Iterable[Floats] | None = None) -> None:
        """One loss for each point of the last `ask`, or of `tried` if those took their place."""
        if tried is not None:
            parent = self._optimizer.parametrization
            self._asked = [parent.spawn_child(new_value=point) for point in tried]
        with warnings.catch_warnings(action="ignore"):
            for candidate, loss in zip(self._asked, losses, strict=True):
                self._optimizer.tell(candidate, float(loss))


def mirrored(coordinates: Floats) -> Floats:
    """Reflected into 0 to 1. Clipping would leave flat ground outside, where a search drifts."""
    inside: Floats = 1 - np.abs(1 - np.mod(coordinates, 2))
    return inside
