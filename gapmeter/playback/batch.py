"""Replays one batch of lanes in chunks, yielding states at the recorded stamps as they pass."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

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

# Fixed where chunks are summed, so that sums round alike however the lanes are shared out.
CHUNK_STEPS = 200
# Elsewhere, few lanes take longer chunks, of about this many numbers a state.
_CHUNK_NUMBERS = 72_000
# A native actuator's filter starts from this much of its earlier controls.
_CONTROL_SECONDS = 2.0


def step_count(segment: Segment, timestep: float) -> int:
    return max(1, math.ceil(segment.duration / timestep - 1e-6))


def step_averages(
    held: HeldCommands, start: float, first: int, last: int, timestep: float
) -> Floats:
    return held.averages(start + np.arange(first, last + 1) * timestep)


class LaneGroup:
    """The lanes of one segment, which share its commands."""

    def __init__(self, track: Track, segment: Segment, lanes: slice, timestep: float) -> None:
        self.track, self.segment, self.lanes = track, segment, lanes
        self.steps = step_count(segment, timestep)
        elapsed = track.time[segment.span] - segment.start
        self._row_steps = np.minimum(elapsed / timestep, self.steps)
        self._rows_done = 0

    def next_rows(self, first: int, last: int) -> tuple[slice, Ints, Floats]:
        """The rows that steps `first` to `last` reach; for each, the step below and the share."""
        begin, end = self._rows_done, int(self._row_steps.searchsorted(last, side="right"))
        self._rows_done, offset = end, self.segment.rows.start
        steps = self._row_steps[begin:end] - first
        below = np.maximum(np.ceil(steps).astype(np.intp) - 1, 0)
        return slice(offset + begin, offset + end), below, steps - below

    def between_steps(self, state: Floats, below: Ints, share: Floats) -> Floats:
        earlier, later = state[below, self.lanes], state[below + 1, self.lanes]
        return earlier + share.reshape(-1, *[1] * (state.ndim - 1)) * (later - earlier)


class Batch:
    """Lanes that step together, once. `segments` has one for each lane."""

    def __init__(
        self,
        simulator: Engine,
        tracks: Sequence[Track],
        segments: Sequence[Segment],
        values: LaneValues,
        timestep: float,
    ) -> None:
        self.simulator, self.segments = simulator, segments
        self.values, self.timestep = values, timestep
        self.position = np.array([segment.position for segment in segments])
        self.velocity = np.array([segment.velocity for segment in segments])
        self.groups, start = list[LaneGroup](), 0
        self.streams = np.empty(len(segments), np.intp)  # Each lane's group.
        for segment, alike in groupby(segments):
            lanes = slice(start, start + len(list(alike)))
            self.streams[lanes], start = len(self.groups), lanes.stop
            self.groups.append(LaneGroup(tracks[segment.run], segment, lanes, timestep))

    def chunks(self, steps: int) -> Iterator[tuple[int, int, list[LaneGroup]]]:
        """The first and last step of each, and the groups that have not ended before it."""
        total = max(group.steps for group in self.groups)
        for first in range(0, total, steps):
            yield first, min(first + steps, total), [g for g in self.groups if first < g.steps]

    def states(
        self, names: Sequence[str] = ("position", "pose"), is_summed: bool = True
    ) -> Iterator[tuple[LaneGroup, slice, dict[str, Floats]]]:
        """Some rows of one group at a time: parts of a `Motion` by name, with rows for steps."""
        simulator, timestep, start = self.simulator, self.timestep, (self.position, self.velocity)
        poses, twists = [s.pose for s in self.segments], [s.twist for s in self.segments]
        bodies, before = Bodies(np.array(poses), np.array(twists)), dict[str, Floats]()
        earlier = self._lane_commands(-earlier_steps(self.values, timestep), 0)
        simulator.reset(self.values, *start, earlier, timestep, bodies)
        longer = _CHUNK_NUMBERS // (self.position.size + bodies.pose.size)
        for first, last, groups in self.chunks(max(CHUNK_STEPS, 0 if is_summed else longer)):
            if self.values["native_on"].any():
                lead = math.ceil(_CONTROL_SECONDS / timestep)
                before_start = None if first else self._controls(-lead, 0)
                simulator.control(self._controls(first, last), before_start)
            if self.values["swings"].any():
                simulator.carry(self._base_paths(first, last))
            motion = simulator.advance(self._lane_commands(first, last))
            before = before or Motion(*start, motion.effort[0], *bodies)._asdict()
            states = {n: np.concatenate([before[n][None], getattr(motion, n)]) for n in names}
            if bodies.pose.size:
                states["pose"][..., 3:] = quaternions.continuous(states["pose"][..., 3:])
            before = {name: state[-1] for name, state in states.items()}
            for group in groups:
                rows, below, share = group.next_rows(first, last)
                yield group, rows, {n: group.between_steps(states[n], below, share) for n in names}
            if not np.isnan(simulator.diverged_at).any():
                return

    def errors(
        self, weights: Floats, may_condense: bool = False
    ) -> Iterator[tuple[LaneGroup, slice, Floats]]:
        """Likewise, the weighted `deviations`: (lanes, columns, rows), and 0 where unmeasured."""
        if self.simulator.is_compiled:
            from gapmeter.playback.compiled_errors import compiled_errors  # Imports numba.

            yield from compiled_errors(self, weights, may_condense)
            return
        for group, rows, states in self.states():
            errors = deviations(group.track, rows, states["position"], states["pose"]) * weights
            errors = np.where(is_measured(group.track, rows)[:, None], errors, 0)
            yield group, rows, errors.transpose(1, 2, 0)

    def divergences(self) -> list[float | None]:
        """A lane runs on past its segment's end while others finish; what happens there is moot."""
        return [
            float(after) if after < (self.groups[group].steps + 0.5) * self.timestep else None
            for after, group in zip(self.simulator.diverged_at, self.streams, strict=True)
        ]

    def commands(
        self,
        first: int,
        last: int,
        averages: Callable[[HeldCommands, float, int, int, float], Floats] = step_averages,
        precision: str = "float64",
    ) -> Commands:
        """(steps, groups, joints), but one step alone of a field that never changes."""
        fields, groups = [], self.groups
        for each in zip(*(group.track.applied for group in groups), strict=True):
            steps = 1 if all(held.is_constant for held in each) else last - first
            fields.append(np.empty((steps, len(groups), each[0].values.shape[1]), precision))
            for place, (held, group) in enumerate(zip(each, groups, strict=True)):
                span = group.segment.start, first, last, self.timestep
                fields[-1][:, place] = held.values if held.is_constant else averages(held, *span)
        return Commands(*fields)

    def _lane_commands(self, first: int, last: int) -> Commands:
        fields, shape = self.commands(first, last), (last - first, *self.position.shape)
        if len(self.groups) < len(self.segments):
            fields = Commands(*(field.take(self.streams, axis=1) for field in fields))
        return Commands(*(np.broadcast_to(field, shape) for field in fields))

    def _base_paths(self, first: int, last: int) -> Bodies:
        elapsed = np.arange(first, last + 1) * self.timestep
        paths = [g.track.swing.at(g.segment.start + elapsed) for g in self.groups if g.track.swing]
        return Bodies(*(np.stack(own, axis=1)[:, self.streams] for own in zip(*paths, strict=True)))

    def _controls(self, first: int, last: int) -> Floats:
        """(steps, lanes, natives), each as late as the first joint that its actuator moves."""
        natives, step = self.simulator.mechanism.native_actuators, self.timestep
        of_joints = self.values["delay"][:, [own.joints[0] for own in natives]]
        delays = of_joints + [own.delay for own in natives]
        controls = np.zeros((last - first, *delays.shape))
        for group in self.groups:
            if (held := group.track.controls) is not None:
                for delay in np.unique(own := delays[group.lanes]):
                    late = step_averages(held, group.segment.start - delay, first, last, step)
                    np.copyto(controls[:, group.lanes], late[:, None], where=own == delay)
        return controls
