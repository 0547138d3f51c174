"""The norms that reduce a row of joint errors to one number."""

from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Floats

NORMS: dict[str, Callable[[Floats], Floats]] = {
    "l2": lambda errors: np.sqrt(np.einsum("rj,rj->r", errors, errors)),
    "linf": lambda errors: np.abs(errors).max(axis=1),
    "l1": lambda errors: np.abs(errors).sum(axis=1),
    "rms": lambda errors: np.sqrt(np.einsum("rj,rj->r", errors, errors) / errors.shape[1]),
}


def fill_missing(errors: Floats) -> Floats:
    """A joint with no sample on a row keeps its latest error, so the norm spans all joints."""
    missing = np.isnan(errors)
    if not missing.any():
        return errors
    latest = np.maximum.accumulate(np.where(missing, 0, np.arange(len(errors))[:, None]))
    return np.nan_to_num(np.take_along_axis(errors, latest, axis=0))
