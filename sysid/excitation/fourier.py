"""Finite Fourier series that begin and end at rest (Swevers and others, 1997)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Floats

# With fewer, resting at the start leaves nothing to choose.
MIN_HARMONICS = 2


@dataclass(frozen=True)
class FourierSeries:
    """Coefficients are (size, joints), in units of speed. Any of them give a motion whose offset,
    velocity and acceleration are zero at the start of each period."""

    period: float
    harmonics: int

    @property
    def size(self) -> int:
        return 2 * self.harmonics - 2

    def basis(self, time: Floats) -> Floats:
        """(3, rows, size): what takes coefficients to offsets, velocities and accelerations."""
        return self._waves(time) @ self._at_rest

    def grid(self, rows: int) -> Floats:
        """The `basis` at even steps over one period."""
        return self.basis(np.arange(rows) * self.period / rows)

    def random(self, joints: int, random: np.random.Generator) -> Floats:
        """Higher harmonics are weaker, so that acceleration is not the only limit that counts."""
        sizes = np.tile(np.arange(1, self.harmonics + 1), 2) ** -0.5
        coefficients: Floats = self._at_rest.T * sizes @ random.normal(size=(len(sizes), joints))
        return coefficients

    def _waves(self, time: Floats) -> Floats:
        rates = 2 * np.pi / self.period * np.arange(1, self.harmonics + 1)
        sin, cos = np.sin(np.outer(time, rates)), np.cos(np.outer(time, rates))
        pairs = (sin / rates, (1 - cos) / rates), (cos, sin), (-sin * rates, cos * rates)
        return np.array([np.hstack(pair) for pair in pairs])

    @cached_property
    def _at_rest(self) -> Floats:
        from scipy.linalg import null_space

        return np.asarray(null_space(self._waves(np.zeros(1))[1:, 0]))
