"""How much a fit may spend."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """An evaluation is one candidate replayed. Time is checked between batches of them."""

    def __init__(
        self, max_evaluations: int | None = None, max_seconds: float | None = None
    ) -> None:
        self.evaluations = 0
        self.ran_out = False
        self._last_evaluation = max_evaluations or math.inf
        self._deadline = time.monotonic() + (max_seconds or math.inf)

    @property
    def is_limited(self) -> bool:
        return math.isfinite(min(self._last_evaluation, self._deadline))

    def allows(self, evaluations: int) -> bool:
        enough = self.evaluations + evaluations <= self._last_evaluation
        allowed = enough and time.monotonic() < self._deadline
        self.ran_out |= not allowed
        return allowed

    @contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Within this block, only that share of what is left can be spent."""
        whole, now = (self._last_evaluation, self._deadline), time.monotonic()
        self._last_evaluation = self.evaluations + fraction * (whole[0] - self.evaluations)
        self._deadline = now + fraction * (whole[1] - now)
        try:
            yield
        finally:
            self._last_evaluation, self._deadline = whole
            self.ran_out = False  # The later stages say whether the fit as a whole converged.

    @contextmanager
    def optional(self) -> Iterator[None]:
        """A refusal within this block does not count as running out before the fit converged."""
        ran_out = self.ran_out
        yield
        self.ran_out = ran_out
