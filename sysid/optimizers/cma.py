"""Nevergrad's CMA-ES, seeded and quiet, asked and told one whole generation at a time."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats


def import_nevergrad() -> Any:
    """It takes seconds, so only a search pays for it. It also draws from NumPy's global state."""
    state = np.random.get_state()  # noqa: NPY002
    import nevergrad

    np.random.set_state(state)  # noqa: NPY002
    return nevergrad


class Evolution:
    """It has no bounds: callers mirror or clip its points, and keep the best one themselves."""

    def __init__(self, start: Floats, step: float, population: int, seed: int) -> None:
        nevergrad = import_nevergrad()
        array = nevergrad.p.Array(init=start)
        array.set_mutation(sigma=step)
        array.random_state = np.random.RandomState(seed % 2**32)
        family: Any = nevergrad.families.ParametrizedCMA(popsize=population)
        if len(start) == 1:  # CMA-ES needs two dimensions.
            family = nevergrad.optimizers.OnePlusOne
        self._optimizer, self._population = family(array, num_workers=population), population

    def ask(self) -> list[Floats]:
        with warnings.catch_warnings(action="ignore"):
            self._asked = [self._optimizer.ask() for _ in range(self._population)]
        return [candidate.value for candidate in self._asked]

    def tell(self, losses: Iterable[float]) -> None:
        """One for each point of the last `ask`, in its order."""
        with warnings.catch_warnings(action="ignore"):
            for candidate, loss in zip(self._asked, losses, strict=True):
                self._optimizer.tell(candidate, float(loss))
