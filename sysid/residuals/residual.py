"""The interface through which the optimisers see the runs."""

from collections.abc import Sequence
from typing import Protocol, Self

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.losses import Loss
from gapmeter.playback.segments import Segment
from gapmeter.sysid.residuals.blocks import Blocks


class Residual(Protocol):
    """Predicted less measured, for some signals at each row of some segments of the runs.

    `vectors` are whole parameter vectors, one row for each candidate.
    """

    @property
    def segments(self) -> Sequence[Segment]: ...

    @property
    def blocks(self) -> Blocks:
        """The stretches of the runs whose errors are taken to be independent."""

    @property
    def independent_samples(self) -> float:
        """Roughly how many independent errors the segments hold. Priors are weighed against it."""

    @property
    def resolution(self) -> float:
        """The smallest change in an error that is more than rounding."""

    @property
    def key(self) -> str:
        """A hash of everything but the parameters that could change the errors."""

    def on(self, segments: Sequence[Segment]) -> Self:
        """The same comparison on other segments of the same runs."""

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
