"""The windows, and their errors as a linear function of the parameters, in place of an ensemble."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment, cut
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual
from gapmeter.sysid.space import Space
from gapmeter.sysid.strategies import Contact, Impacts, Smooth, Strategy
from gapmeter.sysid.windows import shortest_window

_MAX_VALUES = 10_000_000
# A start is moved by this share of the motion, and by that in a tenth of a second.
_START_STEP, _START_RATE = 0.005, 10.0
# It may be wrong by this many such steps.
_START_ERROR = 20.0
_ENOUGH_WINDOWS = 16
# Replays that stray by more than this share of the motion are no longer linear in the parameters.
_STRAY = 0.25
_TRIAL_SECONDS = 1.0
_MIN_MOTION = 1e-3


@dataclass(frozen=True)
class LinearizationScheme:
    """How one of the fit's strategies linearises the errors.

    Attributes:
        window_lengths: Those to choose from, in seconds.
        stretches: A window's errors are averaged over this many. An impact's error lasts.
        step: For finite differences, in unit coordinates.
        rounds: How many times the errors are linearised.
        is_rough: Differences are central and span the spread, and hold only that far.
    """

    window_lengths: tuple[float, ...]
    stretches: int
    step: float
    rounds: int
    is_rough: bool


SCHEMES: dict[type[Strategy], LinearizationScheme] = {
    Smooth: LinearizationScheme(
        (1.0, 0.5, 0.25, 0.125), stretches=20, step=0.004, rounds=5, is_rough=False
    ),
    Impacts: LinearizationScheme(
        (0.5, 0.25, 0.125), stretches=4, step=0.04, rounds=2, is_rough=True
    ),
}
SCHEMES[Contact] = SCHEMES[Impacts]


class Linearization(NamedTuple):
    """The errors at each window's anchor, (windows, stretches, signals), and their Jacobian."""

    anchors: Floats
    errors: Floats
    jacobian: Floats

    def update(self, other: Self, windows: Flags) -> None:
        for own, new in zip(self, other, strict=True):
            own[windows] = new[windows]


class Linearizer:
    """Replays the windows that are the residual's segments. A replay that diverges gives NaN."""

    def __init__(
        self, residual: TrajectoryResidual, space: Space, scheme: LinearizationScheme
    ) -> None:
        self._residual, self.space, self.scheme = residual, space, scheme
        self.replayer, self.windows = residual.replayer, residual.segments
        windows = self.windows
        self.runs = np.unique([window.run for window in windows], return_inverse=True)[1]
        self._stretches = min(scheme.stretches, max(len(window.rows) for window in windows))
        self._rows = -(-max(len(window.rows) for window in windows) // self._stretches)
        self._counts = np.array([self._sums(residual.measured(w).T) for w in windows])
        self.measured: Flags = self._counts > 0

    def linearize(self, anchors: Floats, spread: Floats) -> Linearization:
        """Around one point for each run. Rough differences are taken across the spread."""
        errors = np.empty(self._counts.shape)
        jacobian = np.empty((*errors.shape, len(self.space)))
        points, owners = np.unique(anchors, axis=0, return_inverse=True)
        for number, anchor in enumerate(points):
            places = np.flatnonzero(owners.ravel()[self.runs] == number)
            upper, lower = self._ends(anchor, spread)
            moved = [np.where(np.eye(len(anchor)), end, anchor) for end in (upper, lower)]
            tried = np.vstack([anchor, *moved[: 1 + self.scheme.is_rough]])
            found = self._errors(tried, [self.windows[place] for place in places.tolist()], places)
            ahead, behind = found[1 : 1 + len(anchor)], found[1 + len(anchor) :]
            change = np.moveaxis(ahead - (behind if self.scheme.is_rough else found[0]), 0, -1)
            errors[places], jacobian[places] = found[0], np.nan_to_num(change / (upper - lower))
        return Linearization(anchors[self.runs], errors, jacobian)

    def start_errors(self, point: Floats) -> Floats:
        """What a wrong start in each joint's position and speed would do, along the last axis."""
        joints = () if self.scheme.is_rough else np.flatnonzero(self.replayer.scored)
        step, places = _START_STEP * weighted_motion(self.replayer), np.arange(len(self.windows))
        changes = np.zeros((*self._counts.shape, 2 * len(joints)))
        base = self._errors(point[None], self.windows, places)[0] if len(joints) else 0.0
        for number, shift in enumerate(step * np.eye(len(self.replayer.scored))[list(joints)]):
            placed = [replace(w, position=w.position + shift) for w in self.windows]
            pushed = [replace(w, velocity=w.velocity + _START_RATE * shift) for w in self.windows]
            for column, windows in enumerate((placed, pushed), 2 * number):
                changes[..., column] = self._errors(point[None], windows, places)[0] - base
        return _START_ERROR * np.nan_to_num(changes)

    def _ends(self, anchor: Floats, spread: Floats) -> tuple[Floats, Floats]:
        space, unit, step = self.space, self.space.to_unit(anchor), self.scheme.step
        if not self.scheme.is_rough:
            return space.from_unit(unit + np.where(unit < 0.9, step, -step)), anchor
        upper = np.maximum(space.from_unit(unit + step), anchor + spread)
        lower = np.minimum(space.from_unit(unit - step), anchor - spread)
        return space.clip(upper), space.clip(lower)

    def _errors(self, points: Floats, windows: Sequence[Segment], places: np.ndarray) -> Floats:
        """(points, windows, stretches, signals), scaled so that white noise keeps its size."""
        at_once = max(_MAX_VALUES // (len(points) * self._rows * self._counts[0].size), 1)
        each = errors_by_window(self._residual.on(windows), self.space.vectors(points), at_once)
        sums = [self._sums(errors) for errors in each]
        scaled: Floats = np.stack(sums, axis=1) / np.sqrt(self._counts[places].clip(1))
        return scaled

    def _sums(self, values: np.ndarray) -> Floats:
        """From (…, signals, rows) to (…, stretches, signals)."""
        starts = np.arange(0, values.shape[-1], self._rows)
        sums = np.zeros((*values.shape[:-1], self._stretches))
        sums[..., : len(starts)] = np.add.reduceat(values, starts, axis=-1, dtype=float)
        return sums.swapaxes(-1, -2)


def choose_window(
    replayer: Replayer, vector: Floats, timestep: float, lengths: Sequence[float]
) -> float | None:
    """The longest that leaves enough windows, in which replays stay near. None is whole runs."""
    options = replayer.options
    if options.window or options.horizon or replayer.robot.starts_at_impact:
        return options.window
    shortest = shortest_window(replayer)
    lengths = [max(length, shortest) for length in lengths]
    for length in lengths[:-1]:
        windows = cut_windows(replayer, length)
        if len(windows) >= _ENOUGH_WINDOWS:
            whole = TrajectoryResidual(replayer, windows, timestep)
            sample = random_sample(whole, _TRIAL_SECONDS, 4 * _ENOUGH_WINDOWS)
            errors = sample.errors(vector[None])[0].astype(float)
            if np.sqrt(np.square(errors).mean(axis=1).sum()) <= _STRAY * weighted_motion(replayer):
                return length
    return lengths[-1]


def cut_windows(replayer: Replayer, length: float | None) -> list[Segment]:
    """Without the stubs at the ends of runs."""
    if length is None:
        return replayer.segments
    windows = cut(replayer.runs, replayer.mechanism, length, replayer.options.horizon)
    usual = np.median([window.duration for window in windows])
    return [window for window in windows if window.duration >= usual / 2]


def random_sample(residual: TrajectoryResidual, seconds: float, limit: int) -> TrajectoryResidual:
    """On as many of its windows as take about those CPU seconds, drawn from all over the runs."""
    windows = residual.segments
    duration = float(np.mean([window.duration for window in windows]))
    each = residual.replayer.cost(duration / residual.timestep)
    count = int(np.clip(seconds / each, _ENOUGH_WINDOWS, limit))
    # Drawn, since a stride could follow a cycle in the motion.
    drawn = np.random.default_rng(0).permutation(len(windows))[:count]
    return residual.on([windows[index] for index in np.sort(drawn)])


def errors_by_window(
    residual: TrajectoryResidual, vectors: Floats, at_once: int
) -> Iterator[Floats]:
    """(candidates, signals, rows) for each window. Only so many are held in memory at once."""
    for first in range(0, len(residual.segments), at_once):
        windows = residual.segments[first : first + at_once]
        edges = np.cumsum([len(window.rows) for window in windows])[:-1]
        yield from np.split(residual.on(windows).errors(vectors), edges, axis=-1)


def weighted_motion(replayer: Replayer) -> float:
    """The scored joints' RMS distance from their means, weighted as errors are; else a radian."""
    weights = replayer.weights[: len(replayer.mechanism.joints)]
    squares = [
        np.nanvar((run.track.position * weights)[:, run.scored], axis=0).sum()
        for run in replayer.runs
        if run.scored.any()
    ]
    return max(float(np.sqrt(np.mean(squares or [1]))), _MIN_MOTION)
