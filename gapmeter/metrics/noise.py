"""How far a sensor's readings are from the truth, judged from the readings alone."""

import math

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.playback.aligned_run import Track

# A difference over this many rows removes any quintic, and so nearly all smooth motion.
_STENCIL = 7
_MAX_STENCILS = 4000
# Beyond this many robust deviations, roughness is an impact rather than noise.
_CLIP = 4.0
_MEDIAN_OF_NORMAL = 0.6745
_LEAP = 1.5
_MIN_STEPS = 10


def noise_level(time: Floats, values: Floats) -> float:
    """One signal's deviation, with its quantisation and without its stale rows."""
    fresh = ~stale_rows(values[:, None])
    return max(_roughness(time[fresh], values[fresh]), encoder_resolution(values) / math.sqrt(12))


def encoder_resolution(values: Floats) -> float:
    """The encoder's step if all readings lie on a grid, and otherwise zero."""
    gaps = np.diff(np.unique(values))
    if len(gaps) < _MIN_STEPS or not (np.diff(values) == 0).any():
        return 0.0
    step = float(np.quantile(gaps, 0.1))
    return step if np.quantile(np.abs(gaps / step - np.round(gaps / step)), 0.9) < 0.1 else 0.0


def stale_rows(values: Floats) -> Flags:
    """Rows that repeat the one before and end in a leap. A robot at rest moves off gently."""
    moves = np.abs(np.diff(np.nan_to_num(values), axis=0)).max(axis=1, initial=0.0)
    changes = np.flatnonzero(moves)
    stale = np.zeros(len(values), bool)
    if len(changes) > 1:
        leaps = np.append(moves[changes[:-1]] > _LEAP * moves[changes[1:]], [False, False])
        stale[1:] = (moves == 0) & leaps[np.searchsorted(changes, np.arange(len(moves)))]
    return stale


def sensor_errors(track: Track, rows: slice, random: np.random.Generator) -> Floats:
    """A draw of what even a perfect model would miss those rows by, in `deviations`' columns."""
    groups = [track.position[rows]]
    for pose in track.pose[rows].swapaxes(0, 1):
        groups += [pose[:, :3], _turned(pose[:, 3:])]
    return np.hstack([_group_errors(track.time[rows], values, random) for values in groups])


def _group_errors(time: Floats, values: Floats, random: np.random.Generator) -> Floats:
    errors, stale = np.zeros(values.shape), stale_rows(values)
    for column, signal in enumerate(values.T):
        present = ~np.isnan(signal)
        fresh, held = present & ~stale, present & stale
        if not fresh.any():
            continue
        step = encoder_resolution(signal[present])
        white = math.sqrt(max(_roughness(time[fresh], signal[fresh]) ** 2 - step**2 / 12, 0))
        drawn = white * random.normal(size=len(time)) + step * random.uniform(-0.5, 0.5, len(time))
        drawn[held] += np.interp(time[held], time[fresh], signal[fresh]) - signal[held]
        errors[:, column] = drawn
    return errors


def _turned(orientation: Floats) -> Floats:
    """The sum of the turns from row to row: three signals as rough as the orientation."""
    present = ~np.isnan(orientation[:, 0])
    turned, known = np.full((len(orientation), 3), np.nan), orientation[present]
    if len(known):
        turns = quaternions.rotation_between(known[:-1], known[1:])
        turned[present] = np.vstack([np.zeros(3), np.cumsum(turns, axis=0)])
    return turned


def _roughness(time: Floats, values: Floats) -> float:
    if len(time) < _STENCIL:
        return 0.0
    rows = evenly_spaced_indices(len(time) - _STENCIL + 1, _MAX_STENCILS)[:, None] + np.arange(
        _STENCIL
    )
    stamps = time[rows] - time[rows[:, :1]]
    stamps /= stamps[:, -1:]
    # Divided differences, scaled so that white noise keeps its deviation at any spacing.
    weights = 1 / (stamps[:, :, None] - stamps[:, None] + np.eye(_STENCIL)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    sizes = np.abs((weights * (values[rows] - values[rows[:, :1]])).sum(axis=1))
    clipped = np.minimum(sizes, _CLIP * np.median(sizes) / _MEDIAN_OF_NORMAL)
    return math.sqrt(np.square(clipped).mean())


def evenly_spaced_indices(length: int, most: int) -> Ints:
    """At most so many indices, evenly from the first to the last."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.intp)
