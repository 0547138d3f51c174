"""Readings that leap away for a row or two and come straight back, which a filter would smear."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.names import count, listing
from gapmeter.recordings.recording import Channel
from gapmeter.validation.bad_samples import BadSamples
from gapmeter.validation.series import bounds
from gapmeter.validation.views import MIN_ROWS, JointView, RunView

# A spike is this many times the uneven steps around it, within so many rows either side.
_LEAP, _AROUND = 10, 10
# The steps of two spikes, which say nothing of the usual ones.
_OWN_STEPS = 4
# A reading that is late by under this many rows is the clock's fault.
_LATE_ROWS = 3
# In radians: many steps of the coarsest encoder.
_LEAST_POSITION = 0.02
# A joint felt a torque if its acceleration rose to this many times that of the rows before.
_FELT = 4


def spike_finding(run: RunView) -> BadSamples | None:
    """One for the run, as a garbled row often spoils many channels."""
    found = {name: own for joint in run.joints for name, own in _spikes(joint)}
    if not found:
        return None
    times = np.unique(np.concatenate([own.time for own in found.values()]))
    firsts = (
        f"{name} ({own.values[0]:.4g} at {own.time[0] - run.origin:.4g} s)"
        for name, own in found.items()
    )
    return BadSamples(
        "dropout",
        tuple(found),
        f"a reading leaps away and straight back in {count(len(times), 'row')}: {listing(firsts)}",
        "Those readings are left out. If there are many, check the sensor and its cable",
        spans=tuple(zip(np.nextafter(times, -np.inf), times, strict=True)),
    )


def _spikes(joint: JointView) -> list[tuple[str, Channel]]:
    position, effort = joint.logged["position"], joint.logged.get("effort")
    if len(position.time) < MIN_ROWS:
        return []
    rows = _lone_rows(position.values, _LEAST_POSITION * joint.size)
    found = [(joint.channel("position"), position, rows)]
    if effort is not None and len(effort.time) >= MIN_ROWS:
        steps = np.abs(np.diff(effort.values))
        noise = np.median(steps[steps > 0]) if steps.any() else 0.0
        least = max(_LEAP * noise, np.ptp(_median(effort.values)) / 2)
        leaps = _lone_rows(effort.values, least)
        sound = Channel(np.delete(position.time, rows), np.delete(position.values, rows))
        found.append((joint.channel("effort"), effort, leaps[~_is_felt(sound, effort.time[leaps])]))
    return [(name, Channel(own.time[at], own.values[at])) for name, own, at in found if len(at)]


def _lone_rows(values: Floats, least: float) -> Ints:
    trend = np.append(0, _median(np.diff(values), 7))
    level = values - np.cumsum(trend)  # Or a spike could hide in a fast motion.
    leaps = np.abs(level - _median(level))
    travel = _LATE_ROWS * bounds(np.abs(trend), _AROUND)[1]
    rows = np.flatnonzero(leaps > np.maximum(least, travel))
    usual = np.sort(_around(np.abs(np.diff(level)), rows))[:, -_OWN_STEPS - 1]
    return np.asarray(rows[leaps[rows] > _LEAP * usual])


def _is_felt(position: Channel, times: Floats) -> Flags:
    """A stiff servo's answer to a step is as brief as a spike, but it moves the joint."""
    speeds = np.diff(position.values) / np.diff(position.time)
    kinks = _around(np.abs(np.diff(speeds)), np.searchsorted(position.time[1:-1], times))
    before, during = kinks[:, : _AROUND - 2], kinks[:, _AROUND - 2 : _AROUND + 3]
    return np.asarray(during.max(axis=1) > _FELT * before.max(axis=1))


def _median(values: Floats, rows: int = 5) -> Floats:
    from scipy.ndimage import median_filter

    middle: Floats = median_filter(values, rows, mode="mirror")
    return middle


def _around(values: Floats, rows: Ints) -> Floats:
    return sliding_window_view(np.pad(values, _AROUND, "reflect"), 2 * _AROUND)[rows]
