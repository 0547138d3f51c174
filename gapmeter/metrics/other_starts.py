"""The other start states that a log allows: within its noise, or corrected where it is plainly off.

Both change the log's channels and take the start from them as every replay does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats, Ints
from gapmeter.metrics.noise import evenly_spaced_indices, noise_level
from gapmeter.playback.aligned_run import TIME_SLACK, AlignedRun
from gapmeter.playback.body_log import BodyLog
from gapmeter.playback.body_start import before_impact
from gapmeter.playback.segments import Segment, started_in, states_at
from gapmeter.playback.start_state import has_usable_velocity
from gapmeter.recordings.recording import ANGULAR, LINEAR, POSITION, Channel
from gapmeter.simulators.model.robot import Robot

_FOLLOWING_ROWS = 6
_MAX_PROBES = 400
# A start is plainly off if it misses the rows after it by this many times what 95% of rows do.
_PLAINLY = 4.0
_ROUNDING = 1e-9
_RATES = {"velocity": "position", **dict(zip(LINEAR, POSITION, strict=True))}
_STATE = ("position", "velocity", *POSITION, *LINEAR, *ANGULAR)

_Channels = dict[str, Channel]


def corrected_starts(robot: Robot, run: AlignedRun, segments: Sequence[Segment]) -> list[Segment]:
    """Each segment itself, or a copy that starts where the rows after its start point back to."""
    stamps = _start_stamps(run, segments)

    def correct(channels: _Channels) -> _Channels:
        corrected = {name: _corrected(channel, stamps) for name, channel in channels.items()}
        for rate in _RATES.keys() & corrected.keys():
            if _RATES[rate] in corrected:
                corrected[rate] = _agreeing_with(corrected[_RATES[rate]], corrected[rate], stamps)
        return corrected

    plain = states_at(robot.mechanism, _edited(run, dict), stamps)
    starts = _moved(segments, plain, states_at(robot.mechanism, _edited(run, correct), stamps))
    return [old if _is_same(old, new) else new for old, new in zip(segments, starts, strict=True)]


def drawn_starts(
    robot: Robot, run: AlignedRun, segments: Sequence[Segment], random: np.random.Generator
) -> Iterator[list[Segment]]:
    """Endless draws: each start, moved by as much as another helping of noise moves it."""
    mechanism, stamps, levels = robot.mechanism, _start_stamps(run, segments), list[float]()

    def measure(channels: _Channels) -> _Channels:
        levels.extend(noise_level(item.time, item.values) for item in channels.values())
        return channels

    def shake(channels: _Channels) -> _Channels:
        return {
            name: replace(item, values=random.normal(item.values, next(level)))
            for name, item in channels.items()
        }

    plain = states_at(mechanism, _edited(run, measure), stamps)
    level = cycle(levels)
    while True:
        noisy = _edited(run, shake)
        if robot.starts_at_impact:
            flight = before_impact(mechanism, noisy.bodies, robot.start_lag, run.recording.name)[1]
            noisy = replace(noisy, bodies=[flight, *noisy.bodies[1:]])
        yield _moved(segments, plain, states_at(mechanism, noisy, stamps))


def _moved(segments: Sequence[Segment], before: list[Floats], after: list[Floats]) -> list[Segment]:
    """By as much as the states that the log alone gives have moved."""
    given = map(np.array, zip(*map(_state, segments), strict=True))
    states = [own + new - old for own, new, old in zip(given, after, before, strict=True)]
    states[2][..., 3:] = quaternions.normalised(states[2][..., 3:])
    return started_in(segments, states)


def _edited(run: AlignedRun, edit: Callable[[_Channels], _Channels]) -> AlignedRun:
    def state(channels: _Channels) -> _Channels:
        own = {name: item for name, item in channels.items() if name in _STATE}
        if "position" in own and not has_usable_velocity(own):
            own.pop("velocity", None)
        return channels | edit(own)

    def body(log: BodyLog) -> BodyLog:
        orientation = log.orientation
        if len(log.time):
            parts = edit({str(n): Channel(log.time, part) for n, part in enumerate(orientation.T)})
            orientation = quaternions.normalised(np.array([p.values for p in parts.values()]).T)
        return replace(log, channels=state(log.channels), orientation=orientation)

    return replace(run, channels=[*map(state, run.channels)], bodies=[*map(body, run.bodies)])


def _start_stamps(run: AlignedRun, segments: Sequence[Segment]) -> Floats:
    return run.stamps[np.searchsorted(run.track.time, [segment.start for segment in segments])]


def _state(segment: Segment) -> tuple[Floats, ...]:
    return segment.position, segment.velocity, segment.pose, segment.twist


def _is_same(first: Segment, second: Segment) -> bool:
    pairs = zip(_state(first), _state(second), strict=True)
    return all(np.allclose(one, other, rtol=0, atol=_ROUNDING) for one, other in pairs)


def _corrected(channel: Channel, stamps: Floats) -> Channel:
    rows, probes = _rows_at(channel, stamps), _probes(channel)
    if not len(rows):
        return channel
    usual = _look_back(channel, probes)[0] - channel.values[probes]
    return _without_outliers(channel, rows, _look_back(channel, rows)[0], usual)


def _agreeing_with(position: Channel, rate: Channel, stamps: Floats) -> Channel:
    """The slope's own scatter is the measure, so a rate that is wrong throughout is caught too."""
    rows, probes = _rows_at(position, stamps), _probes(position)
    if not len(rows) or not np.array_equal(position.time, rate.time):
        return rate
    probes = probes[probes > 0]
    central = np.gradient(position.values, position.time)[probes]
    usual = _look_back(position, probes)[1] - central
    return _without_outliers(rate, rows, _look_back(position, rows)[1], usual)


def _without_outliers(channel: Channel, rows: Ints, expected: Floats, usual: Floats) -> Channel:
    limit = _PLAINLY * np.quantile(np.abs(usual), 0.95) + _ROUNDING
    off, values = np.abs(expected - channel.values[rows]) > limit, channel.values.copy()
    values[rows[off]] = expected[off]
    return replace(channel, values=values)


def _rows_at(channel: Channel, stamps: Floats) -> Ints:
    """None in a log too short to show what is usual."""
    rows = np.maximum(np.searchsorted(channel.time, stamps + TIME_SLACK) - 1, 0)
    usable = len(channel.time) - _FOLLOWING_ROWS
    return rows[(rows < usable) & (usable > 3 * _FOLLOWING_ROWS)]


def _probes(channel: Channel) -> Ints:
    return evenly_spaced_indices(max(len(channel.time) - _FOLLOWING_ROWS, 0), _MAX_PROBES)


def _look_back(channel: Channel, rows: Ints) -> tuple[Floats, Floats]:
    """The value and slope at each row, of a cubic through the rows that follow it."""
    following = rows[:, None] + 1 + np.arange(_FOLLOWING_ROWS)
    offsets = channel.time[following] - channel.time[rows, None]
    powers = (offsets / offsets[:, -1:])[:, :, None] ** np.arange(4)
    cubic = np.einsum("ncr,nr->cn", np.linalg.pinv(powers), channel.values[following])
    return cubic[0], cubic[1] / offsets[:, -1]
