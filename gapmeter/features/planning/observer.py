"""A skill that leaves the world alone, and narrows the belief."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arguments import finite_numbers
from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.features.planning.belief import Belief
from gapmeter.features.planning.skill import Test, always

# A reading is unexplained if the nearest particle would give one so far off less often than this.
_SURPRISE = 1e-6
# An exact reading counts as one with this much noise.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Observer:
    """A measurement with Gaussian noise.

    Attributes:
        measure: What each particle would read with no noise, as a list with one array for each
            number of the reading. Give an angle as its cosine and sine.
        noise: Each number's standard deviation. It may be zero.
        requires: For each particle, whether the measurement can be made. All must allow it.
    """

    name: str
    measure: Callable[[Belief], Sequence[ArrayLike]]
    noise: Sequence[float]
    requires: Test = always

    def __post_init__(self) -> None:
        noise = finite_numbers(f"{self.name}'s noise", self.noise)
        if noise.ndim != 1 or not len(noise) or noise.min() < 0:
            cure = "Give a list with a standard deviation for each number of a reading"
            raise InputError(f"{self.name}'s noise", f"is {self.noise}", cure)

    def simulate(self, belief: Belief, particles: Ints, random: np.random.Generator) -> Floats:
        """A noisy reading for each of these particles, were it the truth."""
        exact = self._expected(belief)[:, particles].T
        return random.normal(exact, self.noise)

    def checked(self, reading: ArrayLike) -> Floats:
        where, numbers = f"{self.name}'s reading", finite_numbers(self.name, reading).ravel()
        cure = f"Give a list of {len(self.noise)} numbers, in the order of its measure"
        if isinstance(reading, bool | np.bool_):
            raise InputError(where, f"is {reading}, as for a skill that acts", cure)
        if len(numbers) != len(self.noise):
            raise InputError(where, f"has {len(numbers)} numbers", cure)
        return numbers

    def explains(self, belief: Belief, reading: Floats) -> bool:
        from scipy.special import chdtri

        misfits = self._misfits(self._expected(belief), reading)[belief.weights > 0]
        return bool(misfits.min() <= chdtri(len(reading), _SURPRISE))

    def posteriors(self, belief: Belief, readings: Floats) -> list[Belief]:
        expected = self._expected(belief)
        return [belief.given(np.exp(-self._misfits(expected, own) / 2)) for own in readings]

    def _misfits(self, expected: Floats, reading: Floats) -> Floats:
        scaled = (expected - reading[:, None]) / np.maximum(self.noise, _ROUNDING)[:, None]
        return np.asarray(np.einsum("ij,ij->j", scaled, scaled))

    def _expected(self, belief: Belief) -> Floats:
        where, measured = f"{self.name}'s measure", self.measure(belief)
        if not isinstance(measured, list | tuple) or len(measured) != len(self.noise):
            cure = "Return one array for each number of its noise"
            raise InputError(where, f"returns no list of {len(self.noise)}", cure)
        return np.array([belief.per_particle(where, own) for own in measured])
