"""Settings of the whole process, which the command may choose but the library must not."""

import atexit
import gc
import os
import sys

# Allocations between collections. Imports make half a million objects that never die.
_COLLECT_AFTER = 20_000


def tune_process() -> None:
    """To be called before NumPy is imported. It saves a fit about a quarter of its CPU time."""
    # Our matrices are small, and after each product OpenBLAS's idle threads spin for 0.1 s.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Nevergrad imports these only if it can. The first would bring scikit-learn and pandas.
    for unused in ("bayes_opt", "pytest"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    gc.set_threshold(_COLLECT_AFTER)
    atexit.register(gc.freeze)  # Spares the last collections, whose memory is freed anyway.
