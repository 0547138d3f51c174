"""A run's torques and motion under one zero-phase filter, with the motion's derivatives."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.start_state import rest_position
from gapmeter.recordings.recording import Channel
from gapmeter.recordings.steps import HOLE_STEPS, usual_step
from gapmeter.simulators.dynamics.torque_model import JointMotion, drive_axes
from gapmeter.simulators.model.assembly import assembler_of
from gapmeter.simulators.model.mechanism import Mechanism

FILTER = "a fourth-order Butterworth filter, run forwards and backwards"
# In Hz. The default is the one nearest to this many times the motion's mean frequency, or a lower
# one if noise demands it. Only noise brings it under the second, at which the motion is measured.
_CUTOFFS, _OVER_MOTION = (2.0, 5.0, 10.0, 20.0, 50.0), 20
# As a share of the acceleration.
_HARMLESS = 0.1
# In rows for each period of the cutoff: the least of a log, those of the result, and those at which
# a joint's direction is taken.
_MIN_ROWS, _KEPT_ROWS, _FINE_ROWS = 4, 10, 25
# So many samples of the noise tell its size.
_NOISE_SAMPLES = 5000
# A shorter hole is interpolated across.
_HOLE_SECONDS = 0.02
# A joint stands while it is slower than this share of its RMS speed plus this many times the noise.
_STANDING_SHARE, _STANDING_NOISES = 0.005, 4


@dataclass(frozen=True, eq=False)
class TorqueTrack:
    """It has a row for `every` so many of the run's.

    Attributes:
        cutoff: In Hz.
        effort: (rows, joints) in the log's unit. NaN where it is not scored, as near an end.
        standing: From 0 to 1, how much of the time around each row a joint stands still.
    """

    every: int
    cutoff: float
    time: Floats
    motion: JointMotion
    effort: Floats
    standing: Floats

    @property
    def scored(self) -> Flags:
        return np.asarray(~np.isnan(self.effort).all(axis=0))


def filtered_track(
    mechanism: Mechanism,
    channels: JointChannels,
    scored: Flags,
    stamps: Floats,
    cutoff: float | None,
    where: str,
) -> TorqueTrack:
    """The efforts of the `scored` joints. Samples beyond `stamps` help at the ends."""
    positions = {j: own["position"] for j, own in enumerate(channels) if "position" in own}
    efforts = {int(joint): channels[joint]["effort"] for joint in np.flatnonzero(scored)}
    step = min(usual_step(positions[joint].time) or math.inf for joint in efforts)
    spans = _whole_spans([*positions.values(), *efforts.values()], stamps[0] - 1, stamps[-1] + 1)
    noise = np.zeros(len(channels))
    for joint, channel in positions.items():
        noise[joint] = _white_noise(channel.between(stamps[0], stamps[-1]))
    sampler = _Sampler(mechanism, positions, step, noise)
    if cutoff is None:
        cutoff = min(sampler.default_cutoff(spans), 1 / (_MIN_ROWS * step))
    elif cutoff >= 0.5 / step:
        problem = f"has {1 / step:.4g} rows a second, too few for a cutoff of {cutoff:g} Hz"
        raise InputError(where, problem, f"Keep {option('cutoff')} under half of that")
    every = max(int(1 / (_KEPT_ROWS * cutoff * usual_step(stamps)) + 1e-3), 1)
    times = stamps[::every]
    states = np.zeros((3, len(times), len(channels)))
    states[0] = sampler.rest
    effort, standing = np.full(states[0].shape, np.nan), np.zeros(states[0].shape)
    direction = np.zeros((len(times), len(drive_axes(mechanism))))
    for start, end in spans:
        rows = slice(*np.searchsorted(times, [start + 1 / cutoff, end - 1 / cutoff]))
        if len(own := times[rows]):
            grid = _grid(start, end, step)
            states[:, rows], direction[rows], standing[rows] = sampler.motion(grid, cutoff, own)
            states[1:, rows] *= direction[rows, : len(channels)].any(axis=0)
            for joint, channel in efforts.items():
                smooth = low_pass(channel.at(grid), grid, cutoff, "even")
                effort[rows, joint] = np.interp(own, grid, smooth)
    if len(covered := np.flatnonzero(~np.isnan(effort).all(axis=1))) < 2:
        raise InputError(
            where,
            f"has no stretch without holes that is long enough to filter at {cutoff:g} Hz",
            f"Give runs of over {3 / cutoff:.2g} s, or raise {option('cutoff')}",
        )
    motion = JointMotion(states[0], states[1], states[2], direction, np.empty((len(times), 0, 0)))
    if mechanism.has_equalities:
        motion = _assembled(mechanism, motion, times, covered, channels)
    return TorqueTrack(every, cutoff, times - times[0], motion, effort, standing)


class _Sampler:
    """`noise` is that of each joint's position from row to row, `step` seconds apart."""

    def __init__(
        self, mechanism: Mechanism, positions: dict[int, Channel], step: float, noise: Floats
    ) -> None:
        self._positions, self._step, self._noise = positions, step, noise
        self._axes = drive_axes(mechanism)
        self.rest = np.array([rest_position(joint) for joint in mechanism.joints])

    def default_cutoff(self, spans: list[tuple[float, float]]) -> float:
        probe, squares, rows = min(_CUTOFFS[1], 1 / (_MIN_ROWS * self._step)), np.zeros(3), 0
        for start, end in spans:
            if len(times := np.arange(start + 1 / probe, end - 1 / probe, 1 / _KEPT_ROWS / probe)):
                states = self.motion(_grid(start, end, self._step), probe, times)[0]
                squares, rows = squares + np.square(states).sum(axis=(1, 2)), rows + len(times)
        _, speed, acceleration = np.sqrt(squares / max(rows, 1)) + 1e-12
        frequency = acceleration / speed / math.tau
        highest = min(_CUTOFFS[1:], key=lambda own: abs(math.log(own / frequency / _OVER_MOTION)))

        def harm(cutoff: float) -> float:
            """The noise that passes, and what is cut off the torque's second harmonic."""
            noise = float(np.linalg.norm(self._noise_of(2, cutoff)))
            return float(noise / acceleration + (2 * frequency / cutoff) ** 4)

        if not rows:  # The run is too short for a low one.
            return _CUTOFFS[-1]
        least_harmful = min(_CUTOFFS, key=harm)
        return min(
            highest,
            least_harmful if harm(_CUTOFFS[1]) > _HARMLESS else max(least_harmful, _CUTOFFS[1]),
        )

    def motion(self, grid: Floats, cutoff: float, times: Floats) -> tuple[Floats, Floats, Floats]:
        """At those times: the three states, the directions, and how much each joint stands."""
        from scipy.interpolate import CubicSpline

        kept = slice(None, None, max(int(1 / (_FINE_ROWS * cutoff * self._step)), 1))
        fine = grid[kept] - grid[0]
        position = np.tile(self.rest, (len(fine), 1))
        for joint, channel in self._positions.items():
            position[:, joint] = low_pass(channel.at(grid), grid, cutoff, "odd")[kept]
        spline, times = CubicSpline(fine, position), times - grid[0]
        speeds = spline(fine, 1) @ self._axes.T
        slow = _STANDING_NOISES * np.abs(self._axes) @ self._noise_of(1, cutoff) + 1e-9
        usual = np.sqrt(np.mean(speeds**2, axis=0))
        slow += _STANDING_SHARE * usual
        speeds *= usual > slow / 2  # Or the noise of a joint at rest would pass for its motion.
        # Friction turns at once, so it is filtered as the torque is that holds it.
        direction = np.clip(speeds / slow, -1, 1)
        both = np.hstack([direction, 1 - np.abs(direction[:, : len(self.rest)])])
        both = CubicSpline(fine, low_pass(both, fine, cutoff, "even"))(times)
        direction, standing = np.hsplit(both, [len(self._axes)])
        return (
            np.array([spline(times, order) for order in range(3)]),
            direction,
            standing.clip(0, 1),
        )

    def _noise_of(self, order: int, cutoff: float) -> Floats:
        """The RMS noise in that derivative of each position, if the positions' own is white."""
        share = math.sqrt(2 * cutoff * self._step / (2 * order + 1))
        return self._noise * share * (math.tau * cutoff) ** order


def _white_noise(channel: Channel) -> float:
    """The RMS of what no cubic through five rows explains, however they are spaced."""
    count = len(channel.time) - 4
    if count < 2:
        return 0.0
    rows = np.arange(0, count, math.ceil(count / _NOISE_SAMPLES))[:, None] + np.arange(5)
    time = channel.time[rows]
    weights = 1 / (time[:, :, None] - time[:, None] + np.eye(5)).prod(axis=2)
    return float((np.vecdot(weights, channel.values[rows]) / np.linalg.norm(weights, axis=1)).std())


def _whole_spans(
    channels: Iterable[Channel], first: float, last: float
) -> list[tuple[float, float]]:
    """From `first` to `last`, the stretches of time in which no channel has a hole."""
    holes = [(last, math.inf)]
    for time in {id(own.time): own.time for own in channels if len(own.time) > 1}.values():
        rows = np.flatnonzero(np.diff(time) > max(HOLE_STEPS * usual_step(time), _HOLE_SECONDS))
        holes += zip(
            [-math.inf, *time[rows], time[-1]], [time[0], *time[rows + 1], math.inf], strict=True
        )
    spans = []
    for start, end in sorted(holes):
        spans += [(first, start)] * int(start > first)
        first = max(first, end)
    return spans


def _grid(start: float, end: float, step: float) -> Floats:
    return np.linspace(start, end, round((end - start) / step) + 1)


def low_pass(values: Floats, grid: Floats, cutoff: float, mirror: str) -> Floats:
    from scipy.signal import butter, sosfiltfilt

    rate = (len(grid) - 1) / (grid[-1] - grid[0])
    sections = butter(4, min(cutoff, 0.499 * rate), fs=rate, output="sos")
    padding = min(math.ceil(4 * rate / cutoff), len(grid) - 1)
    smooth: Floats = sosfiltfilt(sections, values, axis=0, padtype=mirror, padlen=padding)
    return smooth


def _assembled(
    mechanism: Mechanism, motion: JointMotion, times: Floats, rows: Ints, channels: JointChannels
) -> JointMotion:
    """With the joints that loops and mimics move, in those rows."""
    is_measured = np.array(["position" in logged for logged in channels])
    is_driven = is_measured & ["effort" in logged for logged in channels]
    is_driven[list(mechanism.couplings)] = False
    position, velocity, acceleration, direction = motion[:4]
    transfer = np.zeros((*position.shape, len(channels)))
    closed = assembler_of(mechanism).along(position[rows], is_driven, is_measured)
    position[rows], transfer[rows] = closed
    moved = np.ix_(rows, np.flatnonzero(~is_measured))
    velocity[moved] = np.matvec(transfer, velocity)[moved]
    acceleration[moved] = np.gradient(velocity[moved], times[rows], axis=0)
    direction[moved] = np.sign(np.round(velocity[moved], 6))
    return motion._replace(transfer=transfer)
