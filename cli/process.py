"""Settings of the whole process, which the command may choose but the library must not."""

import atexit
import gc
import os

# Allocations between collections, and collections between those of older objects. Imports make
# half a million objects that never die.
_COLLECT_AFTER = 20_000, 50


def tune_process() -> None:
    """To be called before NumPy is imported."""
    # Our matrices are small, and after each product OpenBLAS's idle threads spin for 0.1 s.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(*_COLLECT_AFTER)
    atexit.register(gc.freeze)  # Spares the last collections, whose memory is freed anyway.
