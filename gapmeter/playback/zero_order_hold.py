"""Commands that hold from one time stamp to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.recording import Channel


@dataclass(frozen=True, eq=False)
class HeldCommands:
    """One command field for all joints, (stamps, joints). The first row also stood before."""

    time: Floats
    values: Floats

    @property
    def is_constant(self) -> bool:
        return len(self.time) == 1

    def at(self, time: Floats) -> Floats:
        rows = np.maximum(np.searchsorted(self.time, time, side="right") - 1, 0)
        return self.values.take(rows, axis=0)

    def averages(self, edges: Floats) -> Floats:
        """The exact mean between each pair of edges.

        Each mean uses only its own interval, so it is the same however the steps are chunked.
        """
        means = self.at(edges[:-1])
        first = max(int(np.searchsorted(self.time, edges[0], side="right")), 1)
        changes = np.arange(first, np.searchsorted(self.time, edges[-1]))
        step = np.searchsorted(edges, self.time[changes]) - 1
        share = (edges[step + 1] - self.time[changes]) / (edges[step + 1] - edges[step])
        jumps = share[:, None] * np.diff(self.values[first - 1 : first + len(changes)], axis=0)
        firsts = np.flatnonzero(np.diff(step, prepend=-1))
        means[step[firsts]] += jumps if len(firsts) == len(step) else np.add.reduceat(jumps, firsts)
        return means


def zero_order_hold(sources: Sequence[Channel | float], origin: float) -> HeldCommands:
    """One source a joint, on the union of their clocks counted from `origin`."""
    varying = [item for item in sources if isinstance(item, Channel) and np.ptp(item.values) > 0]
    time = merged_clock(varying) if varying else np.array([origin])
    values = np.empty((len(time), len(sources)))
    for joint, source in enumerate(sources):
        if not isinstance(source, Channel):
            values[:, joint] = source
        elif _is_same(source.time, time):
            values[:, joint] = source.values
        else:
            values[:, joint] = source.held(time)
    return HeldCommands(time - origin, values)


def _is_same(clock: Floats, other: Floats) -> bool:
    return clock is other or np.array_equal(clock, other)


def merged_clock(channels: Sequence[Channel]) -> Floats:
    time = channels[0].time
    for channel in channels[1:]:
        if not _is_same(time, channel.time):
            time = np.union1d(time, channel.time)
    return time
