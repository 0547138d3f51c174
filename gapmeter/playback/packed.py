"""`play_errors` for the compiled engine, where NumPy's handling would cost more than the physics.

Commands are averaged once for all the lanes of a segment, and errors are taken by a compiled loop.
"""

import weakref
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from gapmeter.arrays import Floats, Ints
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.batch import Errors, command_streams, lane_groups, step_averages, streams_of
from gapmeter.playback.held import Held
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.delay_line import earlier_steps
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.compiled.compiling import compiled
from gapmeter.simulators.compiled.packs import REGISTER_BYTES, like
from gapmeter.simulators.compiled.tables import Table, rows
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
    averages, streams = (
        _averages.setdefault(engine, _Averages(engine.precision)),
        streams_of(groups),
    )
    earlier = earlier_steps(values, timestep)
    earlier += -earlier % _HISTORY_STEPS
    total, chunk = max(group.steps for group in groups), _CHUNK_NUMBERS // len(weights)
    for first in range(0, total, chunk):
        last = min(first + chunk, total)
        commands = command_streams(
            groups, first - earlier, last, timestep, averages, engine.precision
        )
        positions = batch.advance(commands, earlier, last - first, streams, False)[0]
        for group in (group for group in groups if first < group.steps):
            (reached, below, share), lanes = group.next_rows(first, last), group.lanes
            errors = np.empty(
                (lanes.stop - lanes.start, len(weights), len(below)), engine.precision
            )
            measured = group.track.position[reached]
            order = engine.tree.order
            _deviate(positions, lanes.start, order, below, share, measured, weights, errors)
            yield Errors(lanes, group.segment, reached, errors)
        if not np.isnan(batch.diverged_at).any():
            return


class _Averages:
    """`step_averages` with a memory, as a fit asks for the same ones again and again."""

    def __init__(self, precision: type[np.floating]) -> None:
        self._precision, self._bytes = precision, 0
        self._known: dict[tuple[Held, float, int, int, float], Floats] = {}

    def __call__(self, held: Held, start: float, first: int, last: int, timestep: float) -> Floats:
        key = held, start, first, last, timestep
        if key not in self._known:
            if self._bytes > _REMEMBERED_BYTES:
                self._known, self._bytes = {}, 0
            self._known[key] = step_averages(*key).astype(self._precision)
            self._bytes += self._known[key].nbytes
        return self._known[key]


_averages = weakref.WeakKeyDictionary[Engine, _Averages]()


@compiled
def _deviate(
    positions: Table,
    first_lane: int,
    joints: Ints,
    below: Ints,
    share: Floats,
    measured: Floats,
    weights: Floats,
    errors: Floats,
) -> None:
    """Fills `errors` from (packs, steps, links) positions. Link i is on `joints[i]`."""
    (lanes, links, count), width = errors.shape, REGISTER_BYTES // errors.itemsize
    packed = np.empty(count, positions.dtype)
    numbers, packs = packed.view(errors.dtype), rows(packed)
    for pack in range(first_lane // width, (first_lane + lanes - 1) // width + 1):
        path, offset = rows(positions[pack]), pack * width - first_lane
        for link, joint in enumerate(joints):
            for row in range(count):
                earlier = path[below[row] * links + link].position
                later = path[(below[row] + 1) * links + link].position
                error = earlier - measured[row, joint] + share[row] * (later - earlier)
                is_missing = np.isnan(measured[row, joint])
                packs[row].position = like(error, 0) if is_missing else error * weights[joint]
            for lane in range(max(offset, 0), min(offset + width, lanes)):
                own, source = errors[lane, joint], numbers[lane - offset :]
                for row in range(count):
                    own[row] = source[np.uintp(row * width)]
