"""The interface through which the optimisers see the runs."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.playback.losses import Loss
from gapmeter.playback.segments import Segment

# A joint's error is taken to be independent of its past after this long.
CORRELATION_SECONDS = 0.5
_BLOCK_SECONDS = 4.0
_MIN_BLOCKS, _MAX_BLOCKS = 12, 80


class Blocks:
    """Long stretches of the runs, whose errors are independent as those of single rows are not.

    Each run is cut into equal blocks. With very many runs, several share a block. `times` has the
    time of each row of each run, and `segments` are all that is fitted on.
    """

    def __init__(self, times: Sequence[Floats], segments: Sequence[Segment]) -> None:
        self._times = times
        reached = np.zeros(len(self._times))
        for segment in segments:
            end = segment.start + segment.duration - self._times[segment.run][0]
            reached[segment.run] = max(reached[segment.run], end)
        length = max(min(_BLOCK_SECONDS, reached.sum() / _MIN_BLOCKS), reached.sum() / _MAX_BLOCKS)
        self._counts = np.maximum(np.round(reached / length), 1).astype(int)
        self._lengths = reached / self._counts
        self._firsts = np.cumsum(self._counts) - self._counts
        self.count = min(int(self._counts.sum()), 2 * _MAX_BLOCKS)
        self.runs = np.repeat(np.arange(len(self._times)), self._counts)[: self.count]

    def of_rows(self, run: int, rows: range) -> Ints:
        time = self._times[run]
        elapsed = time[rows.start : rows.stop : rows.step] - time[0]
        within = np.minimum(elapsed // self._lengths[run], self._counts[run] - 1).astype(np.intp)
        blocks: Ints = (self._firsts[run] + within) % self.count
        return blocks


class Residual(Protocol):
    """Predicted less measured, for some signals at each row of some segments of the runs.

    `vectors` are whole parameter vectors, one row for each candidate.
    """

    @property
    def segments(self) -> Sequence[Segment]: ...

    @property
    def blocks(self) -> Blocks: ...

    @property
    def independent_samples(self) -> float:
        """Roughly how many independent errors the segments hold. Priors are weighed against it."""

    @property
    def resolution(self) -> float:
        """The smallest change in an error that is more than rounding."""

    @property
    def can_tip(self) -> bool:
        """Whether a small change may send a block's errors far, as in a replay."""

    @property
    def key(self) -> str:
        """A hash of everything but the parameters that could change the errors."""

    def on(self, segments: Sequence[Segment]) -> Self:
        """The same comparison on other segments of the same runs."""

    def refined(self) -> Self:
        """The same comparison at half the time step, which halves the integrator's error."""

    def cost(self, segments: Sequence[Segment] | None = None) -> float:
        """Roughly the CPU seconds for one candidate, by default on its own segments."""

    def errors(self, vectors: Floats, stride: int = 1) -> Floats:
        """(candidates, signals, rows) at every `stride`th row. 0 if unmeasured, NaN if diverged."""

    def losses(self, vectors: Floats, loss: Loss) -> Floats:
        """(candidates, segments) totals of the loss. Infinite if diverged."""

    def measured(self, segment: Segment) -> Flags:
        """(rows, signals): where the log has a value."""

    def sparsity(self, groups: Sequence[Sequence[int]]) -> Flags:
        """(groups, signals): the signals that each group of parameter indices can change."""

    def is_feasible(self, vector: Floats) -> bool:
        """Whether the fit may return this candidate. It is slow, so only winners are asked."""
