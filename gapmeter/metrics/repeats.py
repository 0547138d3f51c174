"""Finds runs that repeat each other's commands, and how far apart they end up."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.aligned_run import AlignedRun, Track
from gapmeter.playback.deviation import body_errors
from gapmeter.recordings.recording import COMMANDED

_MAX_ORIGINALS = 50
_COMMAND_SAMPLES = 499
_LENGTH_SLACK = 0.05
# Repeats differ by under these shares of how much the commands and the positions vary.
_COMMAND_SLACK, _START_SLACK = 0.15, 0.5
# A constant, such as a gain, may differ by its rounding.
_ROUNDING = 1e-4


def find_repeats(runs: Sequence[AlignedRun]) -> list[tuple[int, int, float]]:
    """The first run that each repeats, the repeat, and the RMS difference of their targets."""
    originals: list[int] = []
    pairs = []
    for index, run in enumerate(runs):
        track = run.track
        if not any(track.command(field).values.any() for field in ("kp", "kd", "feedforward")):
            continue
        first = next((other for other in originals if _repeats(runs[other].track, track)), None)
        if first is None:
            originals += [index] * (len(originals) < _MAX_ORIGINALS)
        elif not np.array_equal(runs[first].track.position, track.position, equal_nan=True):
            one, other = _command(runs[first].track, track, "target")
            pairs.append((first, index, _rms(one - other)))
    return pairs


def raw_difference(original: Track, repeat: Track) -> Floats:
    """The original less the repeat, at the repeat's rows and in `deviations`' columns."""
    position = resample_onto(original, original.position, repeat)
    pose = resample_onto(original, original.pose.reshape(len(original.time), -1), repeat)
    bodies = body_errors(repeat.pose, pose.reshape(repeat.pose.shape), repeat.tilt_only)
    return np.hstack([position - repeat.position, bodies.reshape(len(position), -1)])


def resample_onto(track: Track, values: Floats, other: Track) -> Floats:
    """Values at one track's rows, at the same times since the start in another. NaN beyond it."""
    time, wanted = track.time - track.time[0], other.time - other.time[0]
    moved = np.full((len(wanted), values.shape[1]), np.nan)
    for column, signal in enumerate(values.T):
        if (present := ~np.isnan(signal)).any():
            moved[:, column] = np.interp(wanted, time[present], signal[present], np.nan, np.nan)
    return moved


def _repeats(original: Track, track: Track) -> bool:
    shorter, longer = sorted((np.ptp(original.time), np.ptp(track.time)))
    if original.conditioned != track.conditioned or shorter < (1 - _LENGTH_SLACK) * longer:
        return False
    for field in COMMANDED:
        one, other = _command(original, track, field)
        if _rms(one - other) > _COMMAND_SLACK * _variation(one) + _ROUNDING * _rms(one):
            return False
    apart = np.nan_to_num(original.position[0] - track.position[0])
    return _rms(apart) <= _START_SLACK * _variation(original.position)


def _command(first: Track, second: Track, field: str) -> list[Floats]:
    elapsed = np.linspace(0, min(np.ptp(first.time), np.ptp(second.time)), _COMMAND_SAMPLES)
    return [track.command(field).at(track.time[0] + elapsed) for track in (first, second)]


def _variation(values: Floats) -> float:
    measured = values[:, ~np.isnan(values).all(axis=0)]
    return _rms(np.nanstd(measured, axis=0))


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.square(values).sum() / max(values.size, 1)))
