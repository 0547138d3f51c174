"""What is left after a fit, by joint, frequency and speed, and whether the structure limits it."""

import math
from itertools import pairwise

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.results import Gap, RunTraces
from gapmeter.recordings.steps import usual_step
from gapmeter.sysid.results import Band, JointResidual, Residuals

_BAND_EDGES = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, math.inf)
_SPEED_QUANTILES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_SPEED_HALF_SPAN = 0.02
# An error is structured if it is this many times the noise and this share of the motion.
_OVER_NOISE, _OF_MOTION = 4.0, 0.02


def analyse_residuals(gap: Gap) -> Residuals | None:
    if gap.rmse is None:
        return None
    joints, power, samples = {}, np.zeros(len(_BAND_EDGES) - 1), []
    for name in (channel.removesuffix(".position") for channel in gap.channels):
        series = [_series(run.traces, name) for run in gap.runs if name in run.traces.joints]
        series = [item for item in series if item.shape[1] > 2]
        if not series:
            continue
        joint_power = sum(_band_power(time, error) for time, _, error, _ in series)
        errors = np.concatenate([item[2] for item in series])
        # White noise of deviation s gives second differences of deviation s·√6.
        noise = _rms(np.concatenate([np.diff(item[2], 2) for item in series])) / math.sqrt(6)
        motion = _rms(np.concatenate([item[1] - item[1].mean() for item in series]))
        by_band = _bands(_BAND_EDGES, np.sqrt(joint_power / len(errors)))
        joints[name] = JointResidual(_rms(errors), noise, motion, by_band)
        power += joint_power
        samples += series
    if not joints:
        return None
    _, _, errors, speeds = np.concatenate(samples, axis=1)
    edges = np.quantile(speeds, _SPEED_QUANTILES)
    slow_to_fast = np.array_split(errors[np.argsort(speeds)], len(edges) - 1)
    rmse, noise, motion = (
        _rms(np.array([getattr(joint, name) for joint in joints.values()]))
        for name in ("rmse", "noise", "motion")
    )
    return Residuals(
        joints=joints,
        by_frequency=_bands(_BAND_EDGES, np.sqrt(power / len(errors))),
        by_speed=_bands(tuple(edges), np.array([_rms(part) for part in slow_to_fast])),
        noise=noise,
        motion=motion,
        structured=rmse > _OVER_NOISE * noise and rmse > _OF_MOTION * motion,
    )


def missing_physics(residuals: Residuals, unit: str) -> str:
    name, joint = max(residuals.joints.items(), key=lambda item: item[1].rmse)
    band = max(joint.by_frequency, key=lambda band: band.rms)
    where = (
        f"{band.low:g} to {band.high:g} Hz" if math.isfinite(band.high) else f"over {band.low:g} Hz"
    )
    suspects = "a flexible drive or mounting" if band.low >= 2 else "friction, backlash or a load"
    return (
        "the search has converged, yet "
        f"{name} is off by {joint.rmse:.2g} {unit} RMS against noise of {joint.noise:.1g}, with "
        f"{(band.rms / joint.rmse) ** 2:.0%} of that error's power at {where}. Look for {suspects}"
    )


def _series(traces: RunTraces, joint: str) -> Floats:
    """Time, measured position, error and speed at the rows where the joint was measured."""
    column = traces.joints.index(joint)
    present = ~np.isnan(traces.measured[:, column])
    time, measured = traces.time[present], traces.measured[present, column]
    if len(time) < 3:
        return np.empty((4, 0))
    span = max(_SPEED_HALF_SPAN, usual_step(time))
    ahead, behind = (np.interp(time + side * span, time, measured) for side in (1, -1))
    error = measured - traces.simulated[present, column]
    return np.array([time, measured, error, np.abs(ahead - behind) / (2 * span)])


def _band_power(time: Floats, error: Floats) -> Floats:
    """Shares out the sum of squared errors by frequency."""
    even = np.linspace(time[0], time[-1], len(time))
    power = np.abs(np.fft.fft(np.interp(even, time, error))) ** 2
    frequency = np.abs(np.fft.fftfreq(len(time), even[1] - even[0]))
    bands = np.searchsorted(_BAND_EDGES, frequency, side="right") - 1
    by_band = np.bincount(bands, power, len(_BAND_EDGES) - 1)
    shared: Floats = by_band * float(error @ error) / max(by_band.sum(), 1e-300)
    return shared


def _bands(edges: tuple[float, ...], values: Floats) -> tuple[Band, ...]:
    pairs = zip(pairwise(edges), values, strict=True)
    return tuple(Band(float(low), float(high), float(rms)) for (low, high), rms in pairs)


def _rms(values: Floats) -> float:
    return math.sqrt(float(values @ values) / max(len(values), 1))
