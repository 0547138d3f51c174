"""The even grid on which a run is checked, and how each of the run's clocks falls on it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.playback.start_state import is_near
from gapmeter.recordings.steps import usual_step

_FINEST_STEP, _MAX_ROWS = 0.01, 400_000


@dataclass(frozen=True, eq=False)
class Clock:
    """Stamps that several channels may share, so that each of these is worked out once."""

    time: Floats
    grid: Floats

    @cached_property
    def step(self) -> float:
        return usual_step(self.time)

    @cached_property
    def held_rows(self) -> Ints:
        """For each row of the grid, the last sample so far, or else the first."""
        return np.maximum(np.searchsorted(self.time, self.grid, side="right") - 1, 0)

    @cached_property
    def seen(self) -> Flags:
        """The grid's rows that are not in a hole."""
        return is_near(self.time, self.grid, 2 * self.step)

    @cached_property
    def half_steps(self) -> Floats:
        return np.diff(self.time) / 2

    @cached_property
    def _between(self) -> tuple[Ints, Floats]:
        after = np.minimum(self.held_rows + 1, len(self.time) - 1)
        earlier = self.time[self.held_rows]
        spans = np.where(after > self.held_rows, self.time[after] - earlier, np.inf)
        return after, np.maximum(self.grid - earlier, 0) / spans

    def resampled(self, values: Floats) -> Floats:
        """Linearly, onto the grid."""
        (after, share), earlier = self._between, values[self.held_rows]
        return earlier + share * (values[after] - earlier)


@dataclass(frozen=True, eq=False)
class Clocks:
    """One Clock for each distinct series of stamps."""

    grid: Floats
    _distinct: list[Clock] = field(default_factory=list)
    # The array is kept beside its id, which could otherwise be used again.
    _met: dict[int, tuple[Floats, Clock]] = field(default_factory=dict)

    def of(self, time: Floats) -> Clock:
        if id(time) not in self._met:
            equal = (clock for clock in self._distinct if np.array_equal(clock.time, time))
            if (clock := next(equal, None)) is None:
                self._distinct.append(clock := Clock(time, self.grid))
            self._met[id(time)] = time, clock
        return self._met[id(time)][1]


def even_grid(clocks: list[Floats]) -> Floats:
    if not clocks:
        return np.empty(0)
    start, end = min(time[0] for time in clocks), max(time[-1] for time in clocks)
    period, length = usual_step(clocks[0]), end - start
    finest = min(_FINEST_STEP, length / 1000)
    step = period * max(int(finest / period), 1)
    return np.linspace(start, end, int(np.clip(round(length / step) + 1, 3, _MAX_ROWS)))
