"""The usual residual: replayed positions less logged ones, also called the output error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.playback.deviation import is_measured
from gapmeter.playback.losses import Loss
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.timestep import choose_timestep
from gapmeter.sysid.checkpoint import digest
from gapmeter.sysid.residuals.blocks import Blocks

# A joint's error is taken to be independent of its past after this long.
_CORRELATION_SECONDS = 0.5


def stable_timestep(replayer: Replayer, vector: Floats, preferred: float | None) -> float:
    """Zero for a candidate that is too stiff for any step."""
    try:
        return choose_timestep(replayer, vector, preferred)[0]
    except InputError:
        return 0.0


def measured(replayer: Replayer, segment: Segment) -> Flags:
    """(rows, signals): where the log has a value."""
    rows = slice(segment.rows.start, segment.rows.stop)
    return is_measured(replayer.runs[segment.run].track, rows)


@dataclass(frozen=True, eq=False)
class TrajectoryResidual:
    """A `Residual` whose signals are the joints, and then six for each floating body.

    Attributes:
        min_timestep: A candidate that is stable only at a shorter step is not feasible.
        fingerprint: Of the model and the runs. Only a fit with a checkpoint needs one.
    """

    replayer: Replayer
    segments: Sequence[Segment]
    timestep: float
    min_timestep: float = 0.0
    fingerprint: str = ""

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.replayer)

    @cached_property
    def independent_samples(self) -> float:
        runs = self.replayer.runs
        seconds = sum(part.duration * runs[part.run].scored.sum() for part in self.segments)
        return max(float(seconds) / _CORRELATION_SECONDS, 1.0)

    @property
    def resolution(self) -> float:
        return self.replayer.engine.resolution

    @property
    def key(self) -> str:
        places = [(part.run, part.start, part.rows) for part in self.segments]
        starts = [np.r_[part.position, part.velocity, part.twist.ravel()] for part in self.segments]
        engine = self.replayer.engine.__name__
        return digest(self.fingerprint, engine, self.timestep, places, np.array(starts))

    def on(self, segments: Sequence[Segment]) -> Self:
        return replace(self, segments=segments)

    def cost(self, segments: Sequence[Segment] | None = None) -> float:
        seconds = sum(part.duration for part in segments or self.segments)
        return self.replayer.cost(seconds / self.timestep)

    def errors(self, vectors: Floats, stride: int = 1) -> Floats:
        return self.replayer.errors(vectors, self.segments, self.timestep, stride)

    def losses(self, vectors: Floats, loss: Loss) -> Floats:
        return self.replayer.lane_losses(vectors, self.segments, self.timestep, loss)

    def measured(self, segment: Segment) -> Flags:
        return measured(self.replayer, segment)

    def sparsity(self, groups: Sequence[Sequence[int]]) -> Flags:
        """Limbs on a fixed base cannot affect each other. A floating body is affected by all."""
        limbs, parameters = np.array(self.replayer.mechanism.limbs), self.replayer.layout.parameters
        limbs = np.append(limbs, [0] * (len(self.replayer.weights) - len(limbs)))
        joints = ([parameters[index].joint for index in group] for group in groups)
        return np.array([np.isin(limbs, limbs[own] if min(own) >= 0 else limbs) for own in joints])

    def is_feasible(self, vector: Floats) -> bool:
        """Friction or a torque limit can keep a candidate from diverging though it is unstable."""
        step = stable_timestep(self.replayer, vector, self.timestep)
        return step > 0 and step >= self.min_timestep
