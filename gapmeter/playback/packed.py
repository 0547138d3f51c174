"""`play_errors` for the compiled engine, where NumPy's handling would cost more than the physics.

Commands are averaged once for all the lanes of a segment, and errors are taken by a compiled loop.
"""

import weakref
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from gapmeter.arrays import Floats, Ints
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.batch import Errors, LaneGroup, lane_groups
from gapmeter.playback.held import Held
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.delay_line import earlier_steps
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.compiled.compiling import compiled
from gapmeter.simulators.engine import Engine
from gapmeter.simulators.engines.compiled_engine import CompiledEngine

# Steps times joints. A pack's chunk then stays in the processor's second cache.
_CHUNK_NUMBERS = 8000
# The history before a chunk is a multiple of this, so that most delays share their averages.
_HISTORY_STEPS = 32
_REMEMBERED_BYTES = 64 * 2**20


def play_packed(
    simulator: Engine,
    tracks: Sequence[Track],
    segments: Sequence[Segment],
    values: LaneValues,
    timestep: float,
    weights: Floats,
) -> Iterator[Errors]:
    engine, groups = cast(CompiledEngine, simulator), lane_groups(tracks, segments, timestep)
    position = np.array([segment.position for segment in segments])
    velocity = np.array([segment.velocity for segment in segments])
    batch = engine.start(values, position, velocity, timestep)
    if engine not in _streams:
        _streams[engine] = _Streams(engine.precision)
    streams = np.repeat(np.arange(len(groups)), [len(segments[group.lanes]) for group in groups])
    earlier = earlier_steps(values, timestep)
    earlier += -earlier % _HISTORY_STEPS
    total, chunk = max(group.steps for group in groups), _CHUNK_NUMBERS // len(weights)
    for first in range(0, total, chunk):
        last = min(first + chunk, total)
        commands = _streams[engine].commands(groups, first - earlier, last, timestep)
        positions = batch.advance(commands, earlier, last - first, streams, False)[0]["position"]
        for group in (group for group in groups if first < group.steps):
            (rows, below, share), lanes = group.next_rows(first, last), group.lanes
            errors = np.empty((lanes.stop - lanes.start, len(weights), len(below)), positions.dtype)
            measured = group.track.position[rows]
            order = engine.tree.order
            _deviate(positions, lanes.start, order, below, share, measured, weights, errors)
            yield Errors(lanes, group.segment, rows, errors)
        if not np.isnan(batch.diverged_at).any():
            return


class _Streams:
    """Averages commands over steps. A fit asks for the same ones again and again."""

    def __init__(self, precision: type[np.floating]) -> None:
        self._precision, self._bytes = precision, 0
        self._known: dict[tuple[Held, float, int, int, float], Floats] = {}

    def commands(self, groups: list[LaneGroup], first: int, last: int, timestep: float) -> Commands:
        """A stream a group, as `PackedBatch.advance` takes them."""
        fields = []
        for held in zip(*(group.track.commands for group in groups), strict=True):
            steps = 1 if all(one.is_constant for one in held) else last - first
            field = np.empty((steps, len(groups), held[0].values.shape[1]), self._precision)
            for place, (one, group) in enumerate(zip(held, groups, strict=True)):
                key = one, group.segment.start, first, last, timestep
                field[:, place] = one.values if one.is_constant else self._averages(key)
            fields.append(field)
        return Commands(*fields)

    def _averages(self, key: tuple[Held, float, int, int, float]) -> Floats:
        if key not in self._known:
            if self._bytes > _REMEMBERED_BYTES:
                self._known, self._bytes = {}, 0
            held, start, first, last, timestep = key
            averages = held.averages(start + np.arange(first, last + 1) * timestep)
            self._known[key] = averages.astype(self._precision)
            self._bytes += self._known[key].nbytes
        return self._known[key]


_streams = weakref.WeakKeyDictionary[Engine, _Streams]()


@compiled
def _deviate(
    positions: Floats,
    first_lane: int,
    joints: Ints,
    below: Ints,
    share: Floats,
    measured: Floats,
    weights: Floats,
    errors: Floats,
) -> None:
    """Fills `errors` from (packs, steps, links, lanes) positions. Link i is on `joints[i]`."""
    for lane in range(len(errors)):
        pack, place = divmod(first_lane + lane, positions.shape[3])
        for link, joint in enumerate(joints):
            path, real, weight = positions[pack, :, link, place], measured[:, joint], weights[joint]
            own = errors[lane, joint]
            for row in range(len(own)):
                step = np.uintp(below[row])  # Unsigned, so that numba does not check its sign.
                earlier, later = path[step], path[step + np.uintp(1)]
                error = (earlier + share[row] * (later - earlier) - real[row]) * weight
                own[row] = 0 if np.isnan(real[row]) else error
