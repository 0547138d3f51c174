"""How each window's errors answer to the parameters: a linear stand-in for an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.sysid.randomization.signals import motion
from gapmeter.sysid.randomization.windows import measured
from gapmeter.sysid.space import Space

# A window's errors are averaged over this many stretches. An impact's error lasts, so it has fewer.
_STRETCHES, _STRETCHES_UNDER_CONTACT = 20, 4
# In unit coordinates. Under contact it spans the roughness that impacts make.
_STEP, STEP_UNDER_CONTACT = 0.004, 0.04
_MAX_VALUES = 10_000_000
# A start is moved by this share of the motion, and by that in a tenth of a second.
_START_STEP, _START_RATE = 0.005, 10.0
# It may be wrong by this many such steps.
_START_ERROR = 20.0


@dataclass(frozen=True, eq=False)
class Responses:
    """Each window's errors at its `anchors`, (windows, stretches, signals), and their `slopes`."""

    anchors: Floats
    errors: Floats
    slopes: Floats

    def where(self, keep: Flags, other: "Responses") -> "Responses":
        return Responses(
            np.where(keep[:, None], self.anchors, other.anchors),
            np.where(keep[:, None, None], self.errors, other.errors),
            np.where(keep[:, None, None, None], self.slopes, other.slopes),
        )


class Prober:
    """Replays some windows. A replay that diverges gives NaN."""

    def __init__(
        self, replayer: Replayer, space: Space, windows: Sequence[Segment], timestep: float
    ) -> None:
        self.replayer, self.space, self.windows, self.timestep = replayer, space, windows, timestep
        self.is_rough = bool(replayer.mechanism.shapes)
        self.runs = np.unique([window.run for window in windows], return_inverse=True)[1]
        stretches = _STRETCHES_UNDER_CONTACT if self.is_rough else _STRETCHES
        self._stretches = min(stretches, max(len(window.rows) for window in windows))
        self._rows = -(-max(len(window.rows) for window in windows) // self._stretches)
        self._counts = np.array([self._sums(measured(replayer, w).T) for w in windows])
        self.measured: Flags = self._counts > 0

    def responses(self, anchors: Floats, spread: Floats) -> Responses:
        """Around one point for each run. Rough slopes are taken across the spread."""
        errors = np.empty(self._counts.shape)
        slopes = np.empty((*errors.shape, len(self.space)))
        points, owners = np.unique(anchors, axis=0, return_inverse=True)
        for number, anchor in enumerate(points):
            places = np.flatnonzero(owners.ravel()[self.runs] == number)
            upper, lower = self._ends(anchor, spread)
            moved = [np.where(np.eye(len(anchor)), end, anchor) for end in (upper, lower)]
            tried = np.vstack([anchor, *moved[: 1 + self.is_rough]])
            found = self._errors(tried, [self.windows[place] for place in places.tolist()], places)
            ahead, behind = found[1 : 1 + len(anchor)], found[1 + len(anchor) :]
            change = np.moveaxis(ahead - (behind if self.is_rough else found[0]), 0, -1)
            errors[places], slopes[places] = found[0], np.nan_to_num(change / (upper - lower))
        return Responses(anchors[self.runs], errors, slopes)

    def start_errors(self, point: Floats) -> Floats:
        """What a wrong start in each joint's position and speed would do, along the last axis."""
        joints = () if self.is_rough else np.flatnonzero(self.replayer.scored)
        step, places = _START_STEP * motion(self.replayer), np.arange(len(self.windows))
        changes = np.zeros((*self._counts.shape, 2 * len(joints)))
        base = self._errors(point[None], self.windows, places)[0] if len(joints) else 0.0
        for number, shift in enumerate(step * np.eye(len(self.replayer.scored))[list(joints)]):
            placed = [replace(w, position=w.position + shift) for w in self.windows]
            pushed = [replace(w, velocity=w.velocity + _START_RATE * shift) for w in self.windows]
            for column, windows in enumerate((placed, pushed), 2 * number):
                changes[..., column] = self._errors(point[None], windows, places)[0] - base
        return _START_ERROR * np.nan_to_num(changes)

    def _ends(self, anchor: Floats, spread: Floats) -> tuple[Floats, Floats]:
        space, unit = self.space, self.space.to_unit(anchor)
        if not self.is_rough:
            return space.from_unit(unit + np.where(unit < 0.9, _STEP, -_STEP)), anchor
        upper = np.maximum(space.from_unit(unit + STEP_UNDER_CONTACT), anchor + spread)
        lower = np.minimum(space.from_unit(unit - STEP_UNDER_CONTACT), anchor - spread)
        return space.clip(upper), space.clip(lower)

    def _errors(self, points: Floats, windows: Sequence[Segment], places: np.ndarray) -> Floats:
        """(points, windows, stretches, signals), scaled so that white noise keeps its size."""
        vectors, sums = self.space.vectors(points), []
        at_once = max(_MAX_VALUES // (len(points) * self._rows * self._counts[0].size), 1)
        for first in range(0, len(windows), at_once):
            piece = windows[first : first + at_once]
            errors = self.replayer.errors(vectors, piece, self.timestep)
            edges = np.cumsum([len(window.rows) for window in piece])[:-1]
            sums += [self._sums(part) for part in np.split(errors, edges, axis=-1)]
        scaled: Floats = np.stack(sums, axis=1) / np.sqrt(self._counts[places].clip(1))
        return scaled

    def _sums(self, values: np.ndarray) -> Floats:
        """From (…, signals, rows) to (…, stretches, signals)."""
        starts = np.arange(0, values.shape[-1], self._rows)
        sums = np.zeros((*values.shape[:-1], self._stretches))
        sums[..., : len(starts)] = np.add.reduceat(values, starts, axis=-1, dtype=float)
        return sums.swapaxes(-1, -2)
