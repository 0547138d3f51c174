"""Replays one batch of lanes in chunks, yielding states at the recorded stamps as they pass."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats, Ints
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.deviation import deviations, is_measured
from gapmeter.playback.segments import Segment
from gapmeter.playback.zero_order_hold import HeldCommands
from gapmeter.simulators.actuators.delay_line import earlier_steps
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.engine import Bodies, Engine, Motion
from gapmeter.simulators.model.mechanism import Mechanism

# Fixed where chunks are summed, so that sums round alike however the lanes are shared out.
CHUNK_STEPS = 200
# Elsewhere, few lanes take longer chunks, of about this many numbers a state.
_CHUNK_NUMBERS = 72_000
# A native actuator's filter starts from this much of its earlier controls.
_CONTROL_SECONDS = 2.0


class Sampled(NamedTuple):
    """Some rows of one segment in its lanes: parts of a `Motion` by name, with rows for steps."""

    lanes: slice
    segment: Segment
    rows: slice
    states: dict[str, Floats]


class Errors(NamedTuple):
    """Likewise, the weighted `deviations`: (lanes, columns, rows), and 0 where unmeasured."""

    lanes: slice
    segment: Segment
    rows: slice
    values: Floats


def step_count(segment: Segment, timestep: float) -> int:
    return max(1, math.ceil(segment.duration / timestep - 1e-6))


def replay_batch(
    simulator: Engine,
    tracks: Sequence[Track],
    segments: Sequence[Segment],
    values: LaneValues,
    timestep: float,
    names: Sequence[str] = ("position", "pose"),
    is_summed: bool = True,
) -> Iterator[Sampled]:
    """`segments` has one entry a lane. Neighbouring lanes of one segment share its commands."""
    groups = lane_groups(tracks, segments, timestep)
    position = np.array([segment.position for segment in segments])
    velocity = np.array([segment.velocity for segment in segments])
    bodies = Bodies(np.array([s.pose for s in segments]), np.array([s.twist for s in segments]))

    def commands(first: int, last: int) -> Commands:
        fields = command_streams(groups, first, last, timestep)
        shape, streams = (last - first, *position.shape), streams_of(groups)
        if len(groups) < len(segments):
            fields = Commands(*(field.take(streams, axis=1) for field in fields))
        return Commands(*(np.broadcast_to(field, shape) for field in fields))

    earlier = commands(-earlier_steps(values, timestep), 0)
    simulator.reset(values, position, velocity, earlier, timestep, bodies)
    total, before = max(group.steps for group in groups), dict[str, Floats]()
    width = position.size + bodies.pose.size
    chunk = CHUNK_STEPS if is_summed else max(CHUNK_STEPS, _CHUNK_NUMBERS // width)
    for first in range(0, total, chunk):
        last = min(first + chunk, total)
        if values["native_on"].any():
            controls = partial(_controls, groups, simulator.mechanism, values, timestep)
            before_start = None if first else controls(-math.ceil(_CONTROL_SECONDS / timestep), 0)
            simulator.control(controls(first, last), before_start)
        motion = simulator.advance(commands(first, last))
        before = before or Motion(position, velocity, motion.effort[0], *bodies)._asdict()
        states = {
            name: np.concatenate([before[name][None], getattr(motion, name)]) for name in names
        }
        if bodies.pose.size:
            states["pose"][..., 3:] = quaternions.continuous(states["pose"][..., 3:])
        before = {name: state[-1] for name, state in states.items()}
        for group in groups:
            if first < group.steps:
                yield group.sample(states, first, last)
        if not np.isnan(simulator.diverged_at).any():
            return


def batch_errors(
    simulator: Engine,
    tracks: Sequence[Track],
    segments: Sequence[Segment],
    values: LaneValues,
    timestep: float,
    weights: Floats,
) -> Iterator[Errors]:
    for lanes, segment, rows, states in replay_batch(simulator, tracks, segments, values, timestep):
        track = tracks[segment.run]
        errors = deviations(track, rows, states["position"], states["pose"]) * weights
        errors = np.where(is_measured(track, rows)[:, None], errors, 0)
        yield Errors(lanes, segment, rows, errors.transpose(1, 2, 0))


class LaneGroup:
    """The lanes of one segment."""

    def __init__(self, track: Track, segment: Segment, lanes: slice, timestep: float) -> None:
        self.track, self.segment, self.lanes = track, segment, lanes
        self.steps = step_count(segment, timestep)
        elapsed = track.time[segment.rows.start : segment.rows.stop] - segment.start
        self._row_steps = np.minimum(elapsed / timestep, self.steps)
        self._rows_done = 0

    def next_rows(self, first: int, last: int) -> tuple[slice, Ints, Floats]:
        """The rows that steps `first` to `last` reach; for each, the step below and the share."""
        begin, end = self._rows_done, int(self._row_steps.searchsorted(last, side="right"))
        self._rows_done, offset = end, self.segment.rows.start
        steps = self._row_steps[begin:end] - first
        below = np.maximum(np.ceil(steps).astype(np.intp) - 1, 0)
        return slice(offset + begin, offset + end), below, steps - below

    def sample(self, states: dict[str, Floats], first: int, last: int) -> Sampled:
        rows, below, share = self.next_rows(first, last)

        def at_rows(state: Floats) -> Floats:
            earlier, later = state[below, self.lanes], state[below + 1, self.lanes]
            return earlier + share.reshape(-1, *[1] * (state.ndim - 1)) * (later - earlier)

        sampled = {name: at_rows(state) for name, state in states.items()}
        return Sampled(self.lanes, self.segment, rows, sampled)


def step_averages(
    held: HeldCommands, start: float, first: int, last: int, timestep: float
) -> Floats:
    return held.averages(start + np.arange(first, last + 1) * timestep)


def command_streams(
    groups: Sequence[LaneGroup],
    first: int,
    last: int,
    timestep: float,
    averages: Callable[[HeldCommands, float, int, int, float], Floats] = step_averages,
    precision: str = "float64",
) -> Commands:
    """(steps, groups, joints), but one step alone of a field that never changes."""
    fields = []
    for each in zip(*(group.track.commands for group in groups), strict=True):
        steps = 1 if all(held.is_constant for held in each) else last - first
        fields.append(np.empty((steps, len(groups), each[0].values.shape[1]), precision))
        for place, (held, group) in enumerate(zip(each, groups, strict=True)):
            span = group.segment.start, first, last, timestep
            fields[-1][:, place] = held.values if held.is_constant else averages(held, *span)
    return Commands(*fields)


def _controls(
    groups: Sequence[LaneGroup],
    mechanism: Mechanism,
    values: LaneValues,
    timestep: float,
    first: int,
    last: int,
) -> Floats:
    """(steps, lanes, natives), each as late as the first joint that its actuator moves."""
    natives = mechanism.native_actuators
    delays = values["delay"][:, [own.joints[0] for own in natives]] + [a.delay for a in natives]
    controls = np.zeros((last - first, *delays.shape))
    for group in groups:
        if (held := group.track.controls) is not None:
            for delay in np.unique(own := delays[group.lanes]):
                late = step_averages(held, group.segment.start - delay, first, last, timestep)
                np.copyto(controls[:, group.lanes], late[:, None], where=own == delay)
    return controls


def streams_of(groups: Sequence[LaneGroup]) -> Ints:
    """Each lane's group."""
    sizes = [group.lanes.stop - group.lanes.start for group in groups]
    return np.repeat(np.arange(len(groups)), sizes)


def lane_groups(
    tracks: Sequence[Track], segments: Sequence[Segment], timestep: float
) -> list[LaneGroup]:
    groups, start = [], 0
    for segment, alike in groupby(segments):
        stop = start + len(list(alike))
        groups.append(LaneGroup(tracks[segment.run], segment, slice(start, stop), timestep))
        start = stop
    return groups
