"""`Batch.errors` for the compiled engine, where NumPy's handling would cost more than the physics.

Commands are averaged once for all the lanes of a segment, and errors are taken by a compiled loop.
"""

import weakref
from collections.abc import Iterator
from typing import cast

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.batch import (
    Batch,
    LaneGroup,
    step_averages,
)
from gapmeter.playback.zero_order_hold import HeldCommands
from gapmeter.simulators.actuators.delay_line import earlier_steps
from gapmeter.simulators.engine import Engine
from gapmeter.simulators.engines.compiled.engine import CompiledEngine
from gapmeter.simulators.engines.compiled.sampling import Samples

# Steps times joints. A SIMD group's chunk then fits in the processor's second cache.
_CHUNK_NUMBERS = 6000
# The history before a chunk is a multiple of this, so that most delays share their averages.
_HISTORY_STEPS = 32
_REMEMBERED_BYTES = 64 * 2**20


def compiled_errors(
    batch: Batch, weights: Floats, condensed: bool
) -> Iterator[tuple[LaneGroup, slice, Floats]]:
    """If `condensed`, a chunk's rows come as one: the root of their sum of squares."""
    engine = cast(CompiledEngine, batch.simulator)
    lanes = engine.start(batch.values, batch.position, batch.velocity, batch.timestep)
    averages = _averages.setdefault(engine, _Averages(engine.precision))
    earlier = earlier_steps(batch.values, batch.timestep)
    earlier += -earlier % _HISTORY_STEPS
    for first, last, groups in batch.chunks(_CHUNK_NUMBERS // len(weights)):
        commands = batch.commands(first - earlier, last, averages, engine.precision)
        moved, _ = lanes.advance(commands, earlier, last - first, batch.streams, with_rates=False)
        for group in groups:
            rows, below, share = group.next_rows(first, last)
            samples = Samples(below, share, group.track.position[rows], weights)
            yield group, rows, lanes.errors(moved, group.lanes, samples, condensed)
        if not np.isnan(lanes.diverged_at).any():
            return


class _Averages:
    """`step_averages` with a memory, as a fit asks for the same ones again and again."""

    def __init__(self, precision: str) -> None:
        self._precision, self._bytes = precision, 0
        self._known: dict[tuple[HeldCommands, float, int, int, float], Floats] = {}

    def __call__(
        self, held: HeldCommands, start: float, first: int, last: int, timestep: float
    ) -> Floats:
        key = held, start, first, last, timestep
        if key not in self._known:
            if self._bytes > _REMEMBERED_BYTES:
                self._known, self._bytes = {}, 0
            self._known[key] = step_averages(*key).astype(self._precision)
            self._bytes += self._known[key].nbytes
        return self._known[key]


_averages = weakref.WeakKeyDictionary[Engine, _Averages]()
