"""The state from which a run or window starts: the one place where measurements enter."""

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.recordings.recording import Channel
from gapmeter.simulators.mechanism import Joint

# A cubic over this many seconds either side follows motion up to about 10 Hz.
_HALF_SPAN = 0.02


def rest_position(joint: Joint) -> float:
    return float(np.clip(joint.reference, *joint.limits)) if joint.limits else joint.reference


def has_usable_velocity(channels: dict[str, Channel]) -> bool:
    """Drivers that do not measure velocity often log zeros."""
    if "velocity" not in channels:
        return False
    return bool(channels["velocity"].values.any() or np.ptp(channels["position"].values) == 0)


def start_state(joint: Joint, channels: dict[str, Channel], times: Floats) -> tuple[Floats, Floats]:
    """A joint's position and velocity at each of some times on the recording's own clock."""
    if "position" not in channels:
        if "target" in channels:
            return _sample(channels["target"], times), np.zeros(len(times))
        return np.full(len(times), rest_position(joint)), np.zeros(len(times))
    position = channels["position"]
    if has_usable_velocity(channels):
        return _sample(position, times), _sample(channels["velocity"], times)
    return _sample(position, times), estimate_velocity(position, times)


def estimate_velocity(position: Channel, times: Floats) -> Floats:
    """The slope of a cubic through the nearest rows, centred where the log allows."""
    stamps = position.time
    if len(stamps) < 2:
        return np.zeros(len(times))
    period = float(np.median(np.diff(stamps)))
    width = min(2 * int(np.clip(round(_HALF_SPAN / period), 2, 50)) + 1, len(stamps))
    first = np.clip(np.searchsorted(stamps, times) - width // 2, 0, len(stamps) - width)
    rows = first[:, None] + np.arange(width)
    span = width * period
    offsets = (stamps[rows] - times[:, None]) / span
    powers = offsets[:, :, None] ** np.arange(min(4, width))
    slopes: Floats = np.einsum("nr,nr->n", np.linalg.pinv(powers)[:, 1], position.values[rows])
    return slopes / span


def _sample(channel: Channel, times: Floats) -> Floats:
    return np.interp(times, channel.time, channel.values)
