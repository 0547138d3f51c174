"""The height of a robot that runs or hops, from its foot sensors or its accelerometer.

The legs give the height only while a foot stands. Between two such moments, the base follows its
acceleration: that of gravity if the feet say that it flies, or else the one that was measured.
"""

from collections.abc import Callable

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.names import listing
from gapmeter.playback.body_log import BodyLog
from gapmeter.recordings.recording import ACCELERATION, Channel, split_channel
from gapmeter.simulators.kinematics import robot_shapes
from gapmeter.simulators.model.mechanism import Mechanism

_SIDE = 12
# These end before the observer's lead-in does, so no row after a window's start is read.
_AROUND_SECONDS = 0.02 * np.arange(-_SIDE, _SIDE + 1)
# A foot stands from this share of the usual load on.
_STANCE_LOAD = 0.1
# On average an accelerometer reads gravity, to within this share.
_GRAVITY_SLACK = 0.25


def shows_flight(mechanism: Mechanism, log: BodyLog) -> bool:
    return bool(_feet(mechanism, log)) or _upwards(mechanism, log)[0] is not None


def flight_notes(mechanism: Mechanism, log: BodyLog) -> list[str]:
    feet, (rise, fault) = _feet(mechanism, log), _upwards(mechanism, log)
    notes = [f"the accelerometer is not used, as {fault}"] if fault else []
    if strangers := [name for name in log.feet if name not in feet]:
        notes.append(f"not of a link or shape that collides, so left out: {listing(strangers)}")
    if feet or rise is not None:
        source = f"foot sensors ({listing(feet)})" if feet else "accelerometer"
        notes.append(f"the base's height in flight is taken from the {source}")
    return notes


def vertical_motion(
    mechanism: Mechanism,
    log: BodyLog,
    times: Floats,
    span: tuple[float, float],
    on_legs: Callable[[Floats], tuple[Floats, Ints]],
) -> tuple[Floats, Floats]:
    """The base's heights and upward speeds, from the rows within `span`.

    `on_legs` gives its heights with the lowest corner on the ground, and which corner that is.
    """
    around = np.clip(times[:, None] + _AROUND_SECONDS, *span)
    ahead = around - times[:, None]
    heights, lowest = on_legs(around.ravel())
    heights, lowest = heights.reshape(around.shape), lowest.reshape(around.shape)
    if feet := _feet(mechanism, log):
        stands = ~_is_airborne(mechanism, feet, around, lowest)
        flies = ~stands[:, _SIDE]
        rise, speed = flies[:, None] * mechanism.gravity[2] / 2 * ahead**2, np.zeros(len(times))
        stands[:, [0, -1]] = True  # A longer flight comes out too low, but never under the ground.
        # The stances on either side of a flight, or else the neighbours within this stance.
        back, on = (
            np.where(flies, side.argmax(axis=1), side[:, 1])
            for side in (stands[:, _SIDE::-1], stands[:, _SIDE:])
        )
        first, last = _SIDE - back, _SIDE + on
    else:
        measured = _upwards(mechanism, log)[0]
        assert measured is not None
        speeds = _integral(measured)
        rise, speed = _integral(speeds).at(around), speeds.at(times)
        # No foot is ever under the ground, so the highest path is the one between two stances.
        before, after = np.mgrid[:_SIDE, _SIDE + 1 : len(_AROUND_SECONDS)].reshape(2, 1, -1)
        best = _chords(ahead, heights - rise, before, after)[0].argmax(axis=1)
        first, last, flies = before[0, best], after[0, best], np.ones(len(times), bool)
    level, slope = _chords(ahead, heights - rise, first[:, None], last[:, None])
    above = (level[:, 0] + rise[:, _SIDE] - heights[:, _SIDE]).clip(0)
    return heights[:, _SIDE] + flies * above, slope[:, 0] + speed


def _chords(ahead: Floats, values: Floats, first: Ints, last: Ints) -> tuple[Floats, Floats]:
    """The value now and the slope, of the lines between those columns."""
    (t0, t1), (v0, v1) = (
        [np.take_along_axis(part, end, axis=1) for end in (first, last)] for part in (ahead, values)
    )
    slope = (v1 - v0) / np.where(t1 > t0, t1 - t0, np.inf)
    return v0 - slope * t0, slope


def _integral(channel: Channel) -> Channel:
    steps = np.diff(channel.time) * (channel.values[1:] + channel.values[:-1]) / 2
    return Channel(channel.time, np.r_[0, steps.cumsum()])


def _upwards(mechanism: Mechanism, log: BodyLog) -> tuple[Channel | None, str]:
    """The base's measured acceleration upwards, or else what is wrong with it."""
    parts = [log.channels[name] for name in ACCELERATION if name in log.channels]
    if len(parts) < len(ACCELERATION) or not len(log.time):
        return None, "it needs base.ax, .ay and .az, and the base's tilt" * bool(parts)
    time, gravity = parts[0].time, -mechanism.gravity[2]
    force = np.column_stack([part.at(time) for part in parts])
    up = quaternions.rotate(log.orientation_at(time), force)[:, 2]
    if abs(up.mean() - gravity) > _GRAVITY_SLACK * gravity:
        return None, (
            f"it reads {up.mean():.2g} upwards on average, and not {gravity:.2g}; give it in m/s², "
            "with gravity in it, along the base's axes"
        )
    return Channel(time, up - gravity), ""


def _feet(mechanism: Mechanism, log: BodyLog) -> dict[str, Channel]:
    return {name: own for name, own in log.feet.items() if _shapes_of(mechanism, name).any()}


def _shapes_of(mechanism: Mechanism, channel: str) -> Flags:
    owner = split_channel(channel)[0].casefold()
    return np.array([owner in map(str.casefold, own.names) for own in robot_shapes(mechanism)])


def _is_airborne(
    mechanism: Mechanism, feet: dict[str, Channel], times: Floats, lowest: Ints
) -> Flags:
    """No foot stands, and the lowest corner is on one whose sensor has been seen to work."""
    counts = [len(shape.corners()) for shape in robot_shapes(mechanism)]
    any_stands, is_sensed = np.zeros((2, *times.shape), bool)
    for name, own in feet.items():
        alike = [other for key, other in feet.items() if key.endswith(split_channel(name)[1])]
        stands = _stands(own, alike)
        any_stands |= Channel(own.time, stands).held(times) > 0
        works = times >= own.time[stands > 0].min(initial=np.inf)
        is_sensed |= works & _shapes_of(mechanism, name).repeat(counts)[lowest]
    return np.asarray(is_sensed & ~any_stands)


def _stands(foot: Channel, feet: list[Channel]) -> Floats:
    """A sensor's counts have a zero and a scale of their own, which the rows so far show."""
    most = np.max([own.held(foot.time) for own in feet], axis=0)
    load = most.cumsum() / np.arange(1, len(most) + 1)
    zero = np.minimum(np.minimum.accumulate(foot.values), load / 2)
    return np.asarray(foot.values > zero + _STANCE_LOAD * (load - zero), float)
