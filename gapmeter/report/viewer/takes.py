"""What there is to watch. A take only refers to a run's arrays, and copies none of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.aligned_run import TIME_SLACK

Role = Literal["real", "target", "simulated"]
# The quantity and the unit of a joint's effort, by whether it slides.
EFFORTS = {False: ("torque", "N·m"), True: ("force", "N")}
_MIN_CLOSE_UP_SECONDS, _CLOSE_UP_SWINGS = 2.0, 4
_BLOWN_UP = 10


@dataclass(frozen=True, eq=False)
class Line:
    """A signal whose clock is `origin` ahead of the take's. A simulated one has a `variant`."""

    role: Role
    time: Floats
    values: Floats
    variant: str = ""
    origin: float = 0.0

    def at(self, times: Floats) -> Floats:
        """A target holds until the next. Any other line is NaN beyond its ends."""
        own = times + self.origin
        if self.role == "target":
            return self.values.take(self.time.searchsorted(own + TIME_SLACK) - 1, mode="clip")
        is_inside = (self.time[0] - TIME_SLACK <= own) & (own <= self.time[-1] + TIME_SLACK)
        return np.where(is_inside, np.interp(own, self.time, self.values), np.nan)


@dataclass(frozen=True, eq=False)
class Chart:
    """One quantity of a joint or a body. If it `colours`, its error is that joint's colour."""

    owner: str
    quantity: str
    unit: str
    lines: Sequence[Line]
    colours: bool = False

    @property
    def title(self) -> str:
        return f"{self.owner} {self.quantity}".strip()

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Far beyond the first line. A replay that blows up is cut off there."""
        values = self.lines[0].values
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        margin = _BLOWN_UP * max(high - low, abs(low), abs(high), 1)
        return low - margin, high + margin


class Poses(NamedTuple):
    """The joints' positions (rows, joints), and the floating bodies' poses (rows, bodies, 7)."""

    joints: Floats
    bodies: Floats


@dataclass(frozen=True, eq=False)
class Take:
    """One run, which opens at `moment`.

    Attributes:
        event: What happens at that moment, in a word or two.
        groups: Charts that belong side by side. What matters most comes first.
        poses: For some times, by variant: the simulated robot's, and the real one's if any.
        real: What the logged lines and the real robot are called.
        has_scene: False if the robot touched nothing, whatever its model holds.
    """

    name: str
    time: Floats
    moment: float
    event: str
    groups: Sequence[Sequence[Chart]]
    poses: Callable[[Floats], Mapping[str, Sequence[Poses]]]
    remark: str = ""
    real: str = "real"
    has_scene: bool = True

    @property
    def charts(self) -> list[Chart]:
        return [chart for group in self.groups for chart in group]

    @property
    def close_up(self) -> tuple[float, float]:
        """The times around the moment in which the first line swings a few times."""
        start, end = float(self.time[0]), float(self.time[-1])
        values = self.charts[0].lines[0].values if self.groups else np.zeros(1)
        crossings = int(np.diff(values > values.mean()).sum())
        period = 2 * (end - start) / max(crossings, 1)
        seconds = max(_CLOSE_UP_SWINGS * period, _MIN_CLOSE_UP_SECONDS)
        first = max(min(self.moment - seconds / 2, end - seconds), start)
        return first, min(first + seconds, end)
