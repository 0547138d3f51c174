"""The norms over a row of joint errors, and the losses that a fit minimises."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats

LOSSES = ("rmse", "robust", "delta")
# Δ has no slope but at its worst row, so steps are aimed by a high power of the norm instead.
_DELTA_POWER = 6
NORMS: dict[str, Callable[[Floats], Floats]] = {
    "l2": lambda errors: np.sqrt(np.einsum("rj,rj->r", errors, errors)),
    "linf": lambda errors: np.abs(errors).max(axis=1),
    "l1": lambda errors: np.abs(errors).sum(axis=1),
    "rms": lambda errors: np.sqrt(np.einsum("rj,rj->r", errors, errors) / errors.shape[1]),
}


@dataclass(frozen=True)
class Loss:
    """`robust` is the RMSE with errors past `scale` counted linearly. `delta` is Δ under `norm`."""

    kind: str = "rmse"
    scale: float = math.inf
    norm: str = "l2"

    def accumulate(self, totals: Floats, errors: Floats) -> Floats:
        """Each lane's total after some more (lanes, joints, rows) errors."""
        lanes, joints, rows = errors.shape
        if self.kind == "delta":
            norms = NORMS[self.norm](errors.mT.reshape(-1, joints)).reshape(lanes, rows)
            largest: Floats = np.maximum(totals, norms.max(axis=1, initial=0))
            return largest
        flat = np.ascontiguousarray(errors).reshape(lanes, joints * rows)
        tamed = flat
        if self.kind == "robust":
            tamed = 2 * flat / (1 + np.sqrt(1 + (flat / self.scale) ** 2))
        sums: Floats = totals + np.vecdot(flat, tamed)
        return sums

    def combine(self, totals: Sequence[float]) -> float:
        """One candidate's totals over its segments."""
        return max(totals) if self.kind == "delta" else sum(totals)

    def value(self, total: Floats, samples: int) -> Floats:
        """In the unit of the errors."""
        return total if self.kind == "delta" else np.sqrt(total / samples)

    def weights(self, errors: Floats) -> Floats:
        """What each of some (joints, rows) errors counts for in a least-squares step."""
        if self.kind == "delta":
            return np.broadcast_to(NORMS[self.norm](errors.T) ** _DELTA_POWER, errors.shape)
        weights: Floats = 1 / np.sqrt(1 + (errors / self.scale) ** 2)
        return weights
