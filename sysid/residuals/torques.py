"""The residuals with torques in them: alone, also called the equation error, or with positions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.losses import Loss
from gapmeter.playback.segments import Segment
from gapmeter.sysid.checkpoint import digest
from gapmeter.sysid.residuals.residual import CORRELATION_SECONDS, Blocks
from gapmeter.sysid.residuals.torque_errors import TorqueErrors
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual

_SECONDS_A_VALUE = 2e-8
# A change under this share of the torques is rounding.
_RESOLUTION = 1e-9


@dataclass(frozen=True, eq=False)
class TorqueResidual:
    """A `Residual` whose signals are the joints' torques, times `weight`. Nothing is simulated."""

    torques: TorqueErrors
    segments: Sequence[Segment]
    fingerprint: str = ""
    weight: float = 1.0
    can_tip = False

    @classmethod
    def of_whole_runs(cls, torques: TorqueErrors, fingerprint: str, weight: float) -> Self:
        """Windows and horizons are for replays."""
        runs, whole = torques.replayer.runs, []
        for run, segment in {own.run: own for own in torques.replayer.segments}.items():
            time = runs[run].track.time
            span = float(time[0]), float(time[-1] - time[0]), range(len(time))
            whole.append(replace(segment, start=span[0], duration=span[1], rows=span[2]))
        return cls(torques, [*map(torques.thinned, whole)], fingerprint, weight)

    @cached_property
    def blocks(self) -> Blocks:
        times = [run.track.time for run in self.torques.replayer.runs]
        return Blocks(times, self.of_whole_runs(self.torques, "", 1).segments)

    @cached_property
    def independent_samples(self) -> float:
        seconds = sum(part.duration for part in self.segments)
        joints = self.torques.replayer.scored_efforts.sum()
        return max(float(seconds * joints) / CORRELATION_SECONDS, 1.0)

    @property
    def resolution(self) -> float:
        return _RESOLUTION * self.weight * self.torques.spread

    @property
    def key(self) -> str:
        places = [(part.run, part.rows) for part in self.segments]
        torques = self.torques
        return digest(self.fingerprint, self.weight, places, torques.effort, torques.weights)

    def on(self, segments: Sequence[Segment]) -> Self:
        return replace(self, segments=[*map(self.torques.thinned, segments)])

    def refined(self) -> Self:
        return self

    def cost(self, segments: Sequence[Segment] | None = None) -> float:
        steps = self.torques.steps
        rows = sum(len(s.rows) * s.rows.step / steps[s.run] for s in segments or self.segments)
        return _SECONDS_A_VALUE * rows * len(self.torques.weights)

    def errors(self, vectors: Floats, stride: int = 1) -> Floats:
        places = np.concatenate([self.torques.places(part, stride) for part in self.segments])
        errors = self.torques.errors(vectors, places)
        return errors if self.weight == 1 else self.weight * errors

    def losses(self, vectors: Floats, loss: Loss) -> Floats:
        ends = np.cumsum([len(part.rows) for part in self.segments])
        by_segment = np.split(self.errors(vectors), ends[:-1], axis=2)
        return np.transpose([loss.accumulate(np.zeros(len(vectors)), own) for own in by_segment])

    def measured(self, segment: Segment) -> Flags:
        return self.torques.weights[:, self.torques.places(segment)].T > 0

    def sparsity(self, groups: Sequence[Sequence[int]]) -> Flags:
        return self.torques.sparsity(groups)

    def is_feasible(self, vector: Floats) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class CombinedResidual:
    """A `Residual` with the signals of both. Each row has the torques of the nearest kept one."""

    positions: TrajectoryResidual
    torques: TorqueResidual
    can_tip = True

    @property
    def segments(self) -> Sequence[Segment]:
        return self.positions.segments

    @property
    def blocks(self) -> Blocks:
        return self.positions.blocks

    @property
    def independent_samples(self) -> float:
        return self.positions.independent_samples + self._thinned.independent_samples

    @property
    def resolution(self) -> float:
        return self.positions.resolution

    @property
    def key(self) -> str:
        return digest(self.positions.key, self.torques.key)

    def on(self, segments: Sequence[Segment]) -> Self:
        return replace(self, positions=self.positions.on(segments))

    def refined(self) -> Self:
        return replace(self, positions=self.positions.refined())

    def cost(self, segments: Sequence[Segment] | None = None) -> float:
        return self.positions.cost(segments) + self.torques.cost(segments or self.segments)

    def errors(self, vectors: Floats, stride: int = 1) -> Floats:
        kept = self.torques.torques
        places = np.concatenate([kept.places(part, stride) for part in self.segments])
        distinct, repeats = np.unique(places, return_inverse=True)
        torques = (self.torques.weight * kept.errors(vectors, distinct))[..., repeats]
        return np.concatenate([self.positions.errors(vectors, stride), torques], axis=1)

    def losses(self, vectors: Floats, loss: Loss) -> Floats:
        steps = [self.torques.torques.steps[part.run] for part in self.segments]
        of_torques: Floats = self._thinned.losses(vectors, loss) * steps
        return self.positions.losses(vectors, loss) + of_torques

    def measured(self, segment: Segment) -> Flags:
        return np.hstack([self.positions.measured(segment), self.torques.measured(segment)])

    def sparsity(self, groups: Sequence[Sequence[int]]) -> Flags:
        return np.hstack([self.positions.sparsity(groups), self.torques.sparsity(groups)])

    def is_feasible(self, vector: Floats) -> bool:
        return self.positions.is_feasible(vector)

    @cached_property
    def _thinned(self) -> TorqueResidual:
        return self.torques.on(self.segments)
