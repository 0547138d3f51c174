"""Ways to reduce position errors to the one number that a fit minimises."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.playback.norms import NORMS

LOSSES = ("rmse", "robust", "delta")
# Δ has no slope but at its worst row, so steps are aimed by a high power of the norm instead.
_DELTA_POWER = 6


@dataclass(frozen=True)
class Loss:
    """`robust` is the RMSE with errors past `scale` counted linearly. `delta` is Δ under `norm`."""

    kind: str = "rmse"
    scale: float = math.inf
    norm: str = "l2"

    def accumulate(self, totals: Floats, errors: Floats) -> Floats:
        """Each lane's total after some more (rows, lanes, joints) errors."""
        rows, lanes, joints = errors.shape
        if self.kind == "delta":
            norms = NORMS[self.norm](errors.reshape(-1, joints)).reshape(rows, lanes)
            largest: Floats = np.maximum(totals, norms.max(axis=0, initial=0))
            return largest
        squares = np.ascontiguousarray(errors.swapaxes(0, 1)).reshape(lanes, -1) ** 2
        if self.kind == "robust":
            squares = 2 * squares / (1 + np.sqrt(1 + squares / self.scale**2))
        sums: Floats = totals + squares.sum(axis=1)
        return sums

    def combine(self, totals: Sequence[float]) -> float:
        """One candidate's totals over its segments."""
        return max(totals) if self.kind == "delta" else sum(totals)

    def value(self, total: Floats, samples: int) -> Floats:
        """In the unit of the errors."""
        return total if self.kind == "delta" else np.sqrt(total / samples)

    def weights(self, errors: Floats) -> Floats:
        """What each of some (rows, joints) errors counts for in a least-squares step."""
        if self.kind == "delta":
            return np.broadcast_to(NORMS[self.norm](errors)[:, None] ** _DELTA_POWER, errors.shape)
        weights: Floats = 1 / np.sqrt(1 + (errors / self.scale) ** 2)
        return weights
