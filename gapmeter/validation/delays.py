"""Joints that answer their commands late, or before they were sent.

Damping, friction, inertia and loads all make a sound joint trail. A delay is named only if the
servo's law, with any amount of those, fits the log far worse without it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.findings import Finding
from gapmeter.validation import expected
from gapmeter.validation.response import Match, most_active_rows
from gapmeter.validation.series import last_direction, low_pass, smoothed
from gapmeter.validation.views import JointView, channels_of

# A dead time is ordinary up to the longer of these seconds and these rows.
_ORDINARY, _ORDINARY_ROWS = 0.035, 6
# In seconds: how far a joint may lead its command, and how much later than the others it may be.
_EARLY, _APART = 0.04, 0.025
# Shares of a speed left unexplained, up to which its timing is sure, and is roughly known.
_SURE, _ROUGH = 0.12, 0.45
# What only a delay explains must be this many seconds, and a share of what nothing does. The share
# is 1 in a log of the second length, and falls in a longer one.
_MIN_MISFIT, _MIN_SHARE = 0.013, 0.25
_MIN_SECONDS, _PROOF_SECONDS = 2.0, 4.0
# In radians: a leg's joint that travels less is moved mostly by the ground.
_MIN_STEP = 0.3
# In seconds: from here on a delay looks like a part of a stride; and no control loop takes this.
_STRIDE, _GROSS = 0.25, 0.6
_SHIFT = "shift that column's `time` by an `offset` under [log] in robot.toml"
_CLOCKS = f"The two clocks probably disagree, which no fit can correct: {_SHIFT}"
_CURE = (
    "A fit takes this up as actuator.*.delay, or as damping, which looks alike; "
    f"if only the log is late, {_SHIFT}"
)
_SMOOTHING_SECONDS = 0.04
# Of the largest: a combination of terms that is smaller is rounding.
_NO_RANK = 1e-6


class ServoLaw:
    """A servo's equation of motion, fitted to one joint at each dead time near its match's.

    target(t - dead time) - position = lag × speed + inertia, friction, spring and load terms.
    Misfits are in seconds: the RMS error that is left, over the RMS speed.
    """

    def __init__(self, joint: JointView, match: Match, with_loads: bool) -> None:
        valid = joint.tracked & ~expected.saturated(joint) if with_loads else joint.tracked
        part, step = most_active_rows(joint.target, valid), joint.step
        width = max(joint.rows(_SMOOTHING_SECONDS), 3)
        load = expected.load(joint) if with_loads else joint.position
        signals = [signal[part] for signal in (joint.position, _equivalent_target(joint), load)]
        signals.append(last_direction(smoothed(np.gradient(signals[0], step), 3) / joint.size))
        position, target, load, direction = low_pass(np.array(signals), width)
        first = joint.rows(min(match.dead_time, 0) - _EARLY)
        last = joint.rows(max(match.dead_time + match.lag, 0) + 2 * _EARLY)
        shifts, rows = np.arange(first, last + 1), np.flatnonzero(valid[part])[:: width // 2]
        rows = rows[(rows > last + width) & (rows < len(target) + first - width - 1)]
        self.dead_times, self.seconds = shifts * step, len(rows) * (width // 2) * step
        speed = np.gradient(position, step)
        self._size = float(speed[rows] @ speed[rows]) or np.inf
        others = [np.ones(len(target)), position, np.gradient(speed, step), direction, load]
        terms = np.array(others)[:, rows]
        terms = np.nan_to_num(terms / (np.linalg.norm(terms, axis=1, keepdims=True) + 1e-300))
        both = np.vstack([speed[rows], target[rows - shifts[:, None]] - position[rows]])
        both -= both @ np.linalg.pinv(terms, _NO_RANK) @ terms
        self._squares, self._products = np.vecdot(both[1:], both[1:]), both[1:] @ both[0]
        self._speeds = float(both[0] @ both[0]) + 1e-300

    def misfits(self, max_lag: Floats | float = np.inf) -> Floats:
        """At each dead time, with the lag that suits it between 0 and `max_lag`."""
        lags = np.clip(self._products / self._speeds, 0, np.maximum(max_lag, 0))
        left = self._squares - 2 * lags * self._products + lags**2 * self._speeds
        misfits: Floats = np.sqrt(np.maximum(left, 0) / self._size)
        return misfits

    @property
    def dead_time(self) -> float:
        return float(self.dead_times[self.misfits().argmin()])

    @property
    def trail(self) -> float:
        """The dead time and the lag together, which slow motion shows better than either."""
        lag = self._products[self.misfits().argmin()] / self._speeds
        return self.dead_time + max(float(lag), 0)


# Gives a law's misfits under what a sound joint may do.
_Sound = Callable[[ServoLaw], Floats]


def _equivalent_target(joint: JointView) -> Floats:
    """The target that would ask for the same torque with no other command beside it."""
    push = joint.gain("kd") * joint.command("target_velocity") + joint.command("feedforward")
    return joint.clipped_target + joint.deflection(push * joint.tracked * joint.has_stiffness)


def delay_findings(joints: list[JointView]) -> Iterator[Finding]:
    timings = {joint: joint.response.timing for joint in joints if joint.response}
    if not timings:
        return
    ordinary = max(_ORDINARY, _ORDINARY_ROWS * joints[0].clock("position").step)
    ordinary += max(j.model.drive.delay + j.own_filter if j.model else 0 for j in joints)

    def prompt(law: ServoLaw) -> Floats:
        return law.misfits()[(law.dead_times > -_EARLY) & (law.dead_times <= ordinary)]

    odd = [joint for joint, match in timings.items() if not -_EARLY < match.dead_time <= ordinary]
    dead = {j: law.dead_time for j in odd if (law := _delayed_law(j, timings[j], prompt))}
    is_on_the_ground = joints[0].run.is_on_the_ground
    if is_on_the_ground and 2 * len(dead) <= len(timings):
        # The ground can move one joint as its target does a stride later, but not most of them.
        dead = {joint: seconds for joint, seconds in dead.items() if 0 < seconds < _STRIDE}
    if early := {joint: seconds for joint, seconds in dead.items() if seconds < 0}:
        yield _finding(early, "moves about {} before its command", _CLOCKS)
    if late := {joint: seconds for joint, seconds in dead.items() if seconds > 0}:
        yield _finding(late, "answers its command about {} late", _CURE)
    rest = {joint: match for joint, match in timings.items() if joint not in dead}
    behind = _behind(rest, ordinary)
    if behind and not (is_on_the_ground and max(behind.values()) > _STRIDE):
        yield _finding(behind, "answers about {} later than the others", _CURE)


def _behind(timings: dict[JointView, Match], ordinary: float) -> dict[JointView, float]:
    """Slow motion shows only the sum of dead time and lag, so the other joints must bound it."""
    natural = {joint: joint.natural_lag for joint in timings if joint.natural_lag is not None}
    trails = {joint: timings[joint].dead_time + timings[joint].lag for joint in natural}
    behind, least = {}, max(2 * _ORDINARY, 0.75 * ordinary)
    for joint in natural if len(natural) > 2 else ():
        others = [other for other in natural if other is not joint]
        sure = [other for other in others if timings[other].unexplained < _SURE]
        others = sure if len(sure) > 1 else others
        usual = max(natural[joint] + median(trails[other] - natural[other] for other in others), 0)
        # The stated gains may all be off by one factor.
        most = usual + abs(natural[joint] - median(natural[other] for other in others)) / 2 + _APART
        if trails[joint] <= most:
            continue
        law = _delayed_law(joint, timings[joint], partial(_trailing_up_to, most))
        # With no dead time to speak of, it is damping that the model lacks.
        if law and max(least, (law.trail - usual) / 2) < law.dead_time < _GROSS:
            behind[joint] = law.trail - usual
    return behind


def _trailing_up_to(seconds: float, law: ServoLaw) -> Floats:
    return law.misfits(seconds - law.dead_times)[law.dead_times <= seconds]


def _delayed_law(joint: JointView, match: Match, sound: _Sound) -> ServoLaw | None:
    """The joint's law, unless a sound one fits nearly as well."""
    if match.unexplained > _ROUGH or not joint.moves_both_ways or joint.is_tied:
        return None
    if joint.run.is_on_the_ground and joint.travel < _MIN_STEP * joint.size:
        return None
    for with_loads in (False, True):  # The model's loads are slow to work out, so they come second.
        law = ServoLaw(joint, match, with_loads)
        if law.seconds < _MIN_SECONDS:
            return None
        best, share = law.misfits().min(), max(np.sqrt(_PROOF_SECONDS / law.seconds), _MIN_SHARE)
        if not sound(law).min() ** 2 - best**2 > max(_MIN_MISFIT, share * best) ** 2:
            return None
    return law


def _finding(delays: dict[JointView, float], text: str, cure: str) -> Finding:
    subject = next(iter(delays)).name if len(delays) == 1 else f"each of {len(delays)} joints"
    size = abs(median(delays.values()))
    message = f"{subject} {text.format(f'{1e3 * size:.0f} ms')}"
    cure = _CLOCKS if size > _GROSS else cure
    return Finding("delay", channels_of(delays, "position"), message, cure, size > _GROSS)
