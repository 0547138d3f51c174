"""Replays of a physical fit under candidate networks, and what those networks see in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators import network
from gapmeter.simulators.actuators.law import Commands
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.windows import all_blocks, subsample

# Rows are evenly thinned once the errors of a batch would pass this many numbers.
_MAX_VALUES = 20_000_000
_SAMPLED_BLOCKS = 48


@dataclass(frozen=True, eq=False)
class Replays:
    """`candidates` are (candidates, joints, numbers): a row of `network` for each joint."""

    replayer: Replayer
    physical: Floats
    timestep: float
    budget: Budget

    def errors(self, candidates: Floats, segments: Sequence[Segment]) -> Floats:
        """(candidates, joints, rows), and NaN once a candidate has diverged."""
        self.budget.evaluations += len(candidates)
        joints, rows = candidates.shape[1], sum(len(segment.rows) for segment in segments)
        stride = -(-len(candidates) * joints * rows // _MAX_VALUES)
        errors = self.replayer.errors(self._vectors(candidates), segments, self.timestep, stride)
        return errors[:, :joints]

    def seconds(self, segments: Sequence[Segment]) -> float:
        """Roughly the CPU time of one candidate."""
        return self.replayer.cost(sum(part.duration for part in segments) / self.timestep)

    def inputs(self, rows: Floats) -> Floats:
        """What these networks see in a sample of the runs: (samples, joints, inputs)."""
        blocks = subsample(self.replayer, all_blocks(self.replayer), _SAMPLED_BLOCKS)
        (traces,) = self.replayer.traces(self._vectors(rows[None]), blocks, self.timestep, True)
        inputs = np.concatenate([self._inputs(trace) for trace in traces])
        sound: Floats = inputs[np.isfinite(inputs).all(axis=(1, 2))]
        return sound

    def _inputs(self, trace: Trace) -> Floats:
        """The networks' filters run here at the rate of the log, which changes them little."""
        assert trace.velocity is not None
        assert trace.effort is not None
        track = self.replayer.runs[trace.segment.run].track
        time, period = track.time[trace.segment.span], trace.segment.duration / len(trace.position)
        delay = self.physical[self.replayer.layout.of_kind["delay"]].mean()
        fields = [held.at(time - delay) for held in track.commands]
        commands = map(Commands._make, zip(*fields, strict=True))
        memory = dict.fromkeys(network.MEMORY, np.zeros(trace.position.shape[1]))
        steps = zip(commands, trace.position, trace.velocity, trace.effort, strict=True)
        return np.array([network.signals(*step, memory, period) for step in steps]).swapaxes(1, 2)

    def _vectors(self, candidates: Floats) -> Floats:
        physical = np.tile(self.physical, (len(candidates), 1))
        return np.hstack([physical, candidates.reshape(len(candidates), -1)])
