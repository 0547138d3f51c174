"""The 90% band of a distribution's replays, and how many windows it holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.sysid.randomization.likelihood import log_likelihood
from gapmeter.sysid.randomization.linearization import errors_by_window
from gapmeter.sysid.randomization.results import Coverage, SignalBand
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual

LEVEL = 0.9
# With the log they make 40, of which the band holds the nearest 36.
DRAWS = 39
_WINDOWS_AT_ONCE = 16
# Epsilon's deviation, in RMS errors of each signal.
_FACTORS = np.geomspace(0.01, 4, 60)
_TINY = 1e-9
_BODY_AXES = (("x", "m"), ("y", "m"), ("z", "m"), *((f"turn_{a}", "rad") for a in "xyz"))


@dataclass(frozen=True, eq=False)
class EndErrors:
    """(windows, draws, signals): replay less log, at the last row that each signal has.

    NaN for a signal that a window lacks, and for a draw that diverged.
    """

    replayer: Replayer
    windows: Sequence[Segment]
    errors: Floats
    diverged: float

    @property
    def misses(self) -> Floats:
        """Each signal's RMS distance from the log to the mean of the draws."""
        return np.sqrt(_mean(_mean(self.errors, 1) ** 2, 0))


def replay_ends(
    replayer: Replayer, folds: Sequence[Floats], windows: Sequence[Segment], timestep: float
) -> EndErrors:
    """The runs take the folds' draws in turn, and all the windows of a fold meet the same ones."""
    ends, diverged, signals = [], [], np.arange(len(replayer.weights))
    replayed: list[Segment] = []
    for fold, vectors in enumerate(folds):
        own = [window for window in windows if window.run % len(folds) == fold]
        residual = TrajectoryResidual(replayer, own, timestep)
        replayed += own
        for window, errors in zip(
            own, errors_by_window(residual, vectors, _WINDOWS_AT_ONCE), strict=True
        ):
            known = residual.measured(window) & (replayer.weights > 0)
            last = errors[:, signals, len(known) - 1 - known[::-1].argmax(axis=0)]
            diverged.append(np.isnan(last).any(axis=1))
            is_known = known.any(axis=0) & ~np.isnan(last).any(axis=1, keepdims=True)
            ends.append(np.where(is_known, last / replayer.weights.clip(_TINY), np.nan))
    return EndErrors(replayer, replayed, np.array(ends, float), float(np.mean(diverged)))


def ranks(errors: Floats, epsilon: Floats, seed: int) -> Floats:
    """For each window, the share of the noisy draws that are nearer the middle than the log.

    The log counts as one more draw in the middle and the deviations, so if it is one, its rank is
    uniform, whatever the shape of the distribution.
    """
    noisy = errors + epsilon * np.random.default_rng(seed % 2**32).normal(size=errors.shape)
    is_known = ~np.isnan(errors)
    logged = np.where(is_known.any(axis=1, keepdims=True), 0.0, np.nan)
    points = np.concatenate([logged, noisy], axis=1)
    squares = (points - _mean(points, 1)[:, None]) ** 2
    distances = np.nansum(squares / (_mean(squares, 1)[:, None] + _TINY**2), axis=2)
    is_finite = np.asarray(is_known.any(axis=2))
    farther = ((distances[:, 1:] >= distances[:, :1]) & is_finite).sum(axis=1)
    shares: Floats = 1 - (farther + 1) / (is_finite.sum(axis=1) + 1)
    return np.where(is_finite.any(axis=1), shares, 1.0)


def share_in_band(window_ranks: Floats) -> float:
    return float(np.mean(window_ranks < LEVEL - _TINY))


def calibrate(train: EndErrors, seed: int) -> Floats:
    """The least noise, in proportion to each signal's error, at which the band holds its share."""
    misses = np.nan_to_num(train.misses)
    enough = (f for f in _FACTORS if share_in_band(ranks(train.errors, f * misses, seed)) >= LEVEL)
    epsilon: Floats = np.maximum(next(enough, _FACTORS[-1]) * misses, _TINY)
    return epsilon


def coverage(ends: EndErrors, epsilon: Floats, train: EndErrors, seed: int) -> Coverage:
    replayer, errors, misses = ends.replayer, ends.errors, ends.misses
    spreads = np.sqrt(_mean(_mean((errors - _mean(errors, 1)[:, None]) ** 2, 1), 0))
    signals = {
        name: SignalBand(float(misses[n]), float(spreads[n]), float(epsilon[n]), unit)
        for n, (name, unit) in enumerate(signal_units(replayer).items())
        if np.isfinite(misses[n])
    }
    shares = [s.parameters**2 / (s.parameters**2 + s.epsilon**2) for s in signals.values()]
    with_noise, alone = (ranks(errors, noise, seed + 1) for noise in (epsilon, 0 * epsilon))
    usual = np.nan_to_num(train.misses).clip(_TINY)
    best = max(_FACTORS[::3], key=lambda factor: _likelihood(train.errors, factor * usual))
    names = (replayer.runs[window.run].recording.name for window in ends.windows)
    return Coverage(
        runs=tuple(dict.fromkeys(names)),
        windows=len(errors),
        held=share_in_band(with_noise),
        held_by_parameters=share_in_band(alone),
        parameter_share=float(np.mean(shares or [0])),
        likelihood=_likelihood(errors, best * usual),
        fixed_likelihood=_likelihood(_mean(errors, 1)[:, None], usual),
        signals=signals,
        diverged=ends.diverged,
        ranks=tuple(with_noise.tolist()),
        ranks_by_parameters=tuple(alone.tolist()),
    )


def _likelihood(errors: Floats, epsilon: Floats) -> float:
    values = []
    for window in errors:
        is_known = ~np.isnan(window)
        signals = is_known.any(axis=0)
        if signals.any():
            ensemble = window[is_known.any(axis=1)][:, signals]
            values.append(log_likelihood(ensemble, 0 * ensemble[0], epsilon[signals] ** 2))
    return float(np.mean(values or [-np.inf]))


def _mean(values: Floats, axis: int) -> Floats:
    """Of what is not NaN, with no warning where all is."""
    counts = (~np.isnan(values)).sum(axis=axis)
    mean: Floats = np.nansum(values, axis=axis) / np.where(counts, counts, np.nan)
    return mean


def signal_units(replayer: Replayer) -> dict[str, str]:
    mechanism = replayer.mechanism
    units = {joint.name: joint.unit for joint in mechanism.joints}
    return units | {
        f"{body}.{axis}": unit for body in mechanism.bodies for axis, unit in _BODY_AXES
    }
