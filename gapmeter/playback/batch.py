"""Replays one batch of lanes in chunks, yielding states at the recorded stamps as they pass."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gapmeter import quaternions
from gapmeter.arrays import Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.chain import earlier_steps
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.simulator import Bodies, Motion, Simulator

# Fixed, so that sums round alike however the lanes are shared out.
CHUNK_STEPS = 200


class Sampled(NamedTuple):
    """Some rows of one segment, in the lanes that replay it: (rows, lanes, joints) each."""

    lanes: slice
    segment: Segment
    rows: slice
    motion: Motion


def step_count(segment: Segment, timestep: float) -> int:
    return max(1, math.ceil(segment.duration / timestep - 1e-6))


def play(
    simulator: Simulator,
    tracks: Sequence[Track],
    segments: Sequence[Segment],
    values: LaneValues,
    timestep: float,
) -> Iterator[Sampled]:
    """`segments` has one entry a lane. Neighbouring lanes of one segment share its commands."""
    groups = [
        _Group(tracks[segment.run], segment, lanes, timestep)
        for segment, lanes in _runs_of(segments)
    ]
    position = np.array([segment.position for segment in segments])
    velocity = np.array([segment.velocity for segment in segments])
    bodies = Bodies(np.array([s.pose for s in segments]), np.array([s.twist for s in segments]))

    def commands(first: int, last: int) -> Commands:
        fields = np.empty((len(Commands._fields), last - first, *position.shape))
        for group in groups if position.size else ():
            edges = group.segment.start + np.arange(first, last + 1) * timestep
            for field, held in zip(fields, group.track.commands, strict=True):
                field[:, group.lanes] = held.averages(edges)[:, None]
        return Commands(*fields)

    earlier = commands(-earlier_steps(values, timestep), 0)
    simulator.reset(values, position, velocity, earlier, timestep, bodies)
    total = max(group.steps for group in groups)
    before: list[Floats] = []
    for first in range(0, total, CHUNK_STEPS):
        last = min(first + CHUNK_STEPS, total)
        motion = simulator.advance(commands(first, last))
        before = before or [position, velocity, motion.effort[0], *bodies]
        states = [np.concatenate([old[None], new]) for old, new in zip(before, motion, strict=True)]
        if bodies.pose.size:
            states[3][..., 3:] = quaternions.continuous(states[3][..., 3:])
        before = [state[-1] for state in states]
        for group in groups:
            if first < group.steps:
                yield group.sample(states, first, last)
        if not np.isnan(simulator.diverged_at).any():
            return


def _runs_of(segments: Sequence[Segment]) -> Iterator[tuple[Segment, slice]]:
    start = 0
    for segment, alike in groupby(segments):
        stop = start + len(list(alike))
        yield segment, slice(start, stop)
        start = stop


class _Group:
    """The lanes of one segment."""

    def __init__(self, track: Track, segment: Segment, lanes: slice, timestep: float) -> None:
        self.track, self.segment, self.lanes = track, segment, lanes
        self.steps = step_count(segment, timestep)
        elapsed = track.time[segment.rows.start : segment.rows.stop] - segment.start
        self._row_steps = np.minimum(elapsed / timestep, self.steps)
        self._rows_done = 0

    def sample(self, states: list[Floats], first: int, last: int) -> Sampled:
        """Interpolate the states at steps `first` to `last` onto the rows that they reach."""
        begin, end = self._rows_done, int(np.searchsorted(self._row_steps, last, side="right"))
        self._rows_done = end
        steps = self._row_steps[begin:end] - first
        below = np.maximum(np.ceil(steps).astype(np.intp) - 1, 0)
        lanes, offset = self.lanes, self.segment.rows.start

        def at_rows(state: Floats) -> Floats:
            share = (steps - below).reshape(-1, *[1] * (state.ndim - 1))
            earlier = state[below, lanes]
            between: Floats = earlier + share * (state[below + 1, lanes] - earlier)
            return between

        motion = Motion(*map(at_rows, states))
        return Sampled(lanes, self.segment, slice(offset + begin, offset + end), motion)
