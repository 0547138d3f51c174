"""What is believed about a robot and its world, as weighted particles."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arguments import finite_numbers
from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.user_code import as_bad_input

MAX_PARTICLES = 1_000_000
# A particle with less than this share of the greatest weight is dropped.
_NEGLIGIBLE = 1e-9


class Belief:
    """Weighted particles over named values. `belief["x"]` has each particle's x.

    Args:
        values: By name, a number for each particle, or one number for all of them.
        weights: By default they are equal. They need not add up to 1.
        exact: The particles list every possibility, and are not random draws.
    """

    def __init__(
        self,
        values: Mapping[str, ArrayLike],
        weights: ArrayLike | None = None,
        *,
        exact: bool = False,
    ) -> None:
        if not isinstance(values, Mapping) or not values:
            raise InputError("the belief", "has no named values", "Give a dict of arrays")
        size = max(finite_numbers(name, own).size for name, own in values.items())
        if not 1 <= size <= MAX_PARTICLES:
            raise InputError("the belief", f"has {size} particles", f"Give 1 to {MAX_PARTICLES}")
        self.exact, self.weights = exact, np.full(size, 1 / size)
        self.values = {name: self.per_particle(name, own) for name, own in values.items()}
        if weights is not None:
            given = self.per_particle("weights", weights)
            if given.min() < 0 or not given.any():
                raise InputError("weights", "are negative, or all zero", "Give likelihoods")
            self.weights = given / given.sum()

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, name: str) -> Floats:
        if name not in self.values:
            raise InputError("the belief", f"has no {name!r}", suggest(name, self.values))
        return self.values[name]

    def __repr__(self) -> str:
        means = ", ".join(f"{name} {self.mean(own):.3g}" for name, own in self.values.items())
        return f"<Belief of {len(self)} particles: {means}>"

    @property
    def effective_size(self) -> float:
        """How many draws of equal weight would tell as much."""
        return float(1 / (self.weights**2).sum())

    def mean(self, values: ArrayLike) -> float:
        """The weighted mean of a number for each particle. That of flags is a probability."""
        return float(self.weights @ self.per_particle("values", values))

    def with_values(self, values: Mapping[str, ArrayLike]) -> Self:
        """The same particles, with some values replaced or added."""
        if not isinstance(values, Mapping):
            problem = f"got a {type(values).__name__}"
            raise InputError("the belief's new values", problem, "Return a dict of arrays")
        new = copy(self)
        new.values = self.values | {n: self.per_particle(n, own) for n, own in values.items()}
        return new

    def given(self, likelihood: ArrayLike) -> Self:
        """The posterior by Bayes' rule, for each particle's likelihood of what happened."""
        weights = self.weights * self.per_particle("likelihood", likelihood)
        if weights.min() < 0 or not weights.any():
            raise InputError("likelihood", "is negative, or rules out every particle", "Widen it")
        kept = np.flatnonzero(weights > _NEGLIGIBLE * weights.max())
        return self._subset(kept, weights[kept])

    def thinned(self, size: int, random: np.random.Generator) -> Self:
        """Much the same belief in at most `size` particles."""
        if len(self) <= size:
            return self
        return self._subset(*np.unique(draw_evenly(self.weights, size, random), return_counts=True))

    def per_particle(self, name: str, given: ArrayLike) -> Floats:
        """Check that there is one number, or one for each particle, and give each its own."""
        numbers = finite_numbers(name, given)
        if numbers.shape not in ((), (1,), (len(self),)):
            cure = f"Give one number, or one for each of the {len(self)} particles"
            raise InputError(name, f"have the shape {numbers.shape}", cure)
        return np.broadcast_to(numbers, len(self))

    def holds(self, name: str, test: Callable[[Self], ArrayLike]) -> Floats:
        """Call a user's test, and give 0 or 1 for each particle."""
        with as_bad_input(name, "Give a function from a belief to a flag for each particle"):
            flags = self.per_particle(f"the flags of {name}", test(self))
        if ((flags != 0) & (flags != 1)).any():
            cure = 'Compare, as in belief["stage"] == 2'
            raise InputError(name, "gives numbers that are not True or False", cure)
        return flags

    def _subset(self, rows: Ints, weights: Floats | Ints) -> Self:
        new = copy(self)
        new.values = {name: own[rows] for name, own in self.values.items()}
        new.weights = weights / weights.sum()
        return new


def draw_evenly(weights: Floats, count: int, random: np.random.Generator) -> Ints:
    """Stratified resampling. One offset for all the strata would alias with a grid of particles."""
    marks = (np.arange(count) + random.random(count)) / count * weights.sum()
    return np.asarray(np.searchsorted(weights.cumsum()[:-1], marks, side="right"))
