"""Weighs down the errors that a window's start could cause.

If shifts of the start have the effects S, and all else is white noise of variance v, the errors
have the covariance v·I + SᵀS. Whitening them by it gives the same fit as eliminating each window's
start from the normal equations.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats

# The noise is what the filters leave, so it is found by repeating.
_PASSES = 4


class StartFilter(NamedTuple):
    """Takes away these shares of a window's errors along some orthonormal directions."""

    directions: Floats
    shares: Floats

    def __call__(self, errors: Floats) -> Floats:
        """They are (…, signals, rows)."""
        flat = errors.reshape(*errors.shape[:-2], self.directions.shape[1])
        taken: Floats = (flat @ self.directions.T * self.shares) @ self.directions
        return errors - taken.reshape(errors.shape)


def start_filters(effects: Sequence[Floats], errors: Sequence[Floats]) -> list[StartFilter]:
    """For each window, from its effects (shifts, signals, rows) and its errors (signals, rows)."""
    flat = (own.reshape(len(own), error.size) for own, error in zip(effects, errors, strict=True))
    spectra = [np.linalg.svd(own, full_matrices=False)[1:] for own in flat]
    left = errors
    for _ in range(_PASSES):
        variance = np.median(
            [np.mean(own[own.any(axis=1)] ** 2) for own in left if own.any()] or [np.float64(1)]
        )
        filters = [
            StartFilter(directions, 1 - 1 / np.sqrt(1 + sizes**2 / variance))
            for sizes, directions in spectra
        ]
        left = [own(error) for own, error in zip(filters, errors, strict=True)]
    return filters
