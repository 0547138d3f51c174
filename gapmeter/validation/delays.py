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
from gapmeter.validation.expected_loads import ExpectedLoads
from gapmeter.validation.response import Match
from gapmeter.validation.servo_law import ServoLaw
from gapmeter.validation.views import JointView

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
# Gives a law's misfits under what a sound joint may do.
_Sound = Callable[[ServoLaw], Floats]


def delay_findings(joints: list[JointView], expected: ExpectedLoads) -> Iterator[Finding]:
    timings = {joint: joint.response.timing for joint in joints if joint.response}
    if not timings:
        return
    ordinary = max(_ORDINARY, _ORDINARY_ROWS * joints[0].clock("position").step)
    ordinary += max(j.model.drive.delay + j.own_filter if j.model else 0 for j in joints)

    def prompt(law: ServoLaw) -> Floats:
        return law.misfits()[(law.dead_times > -_EARLY) & (law.dead_times <= ordinary)]

    odd = [joint for joint, match in timings.items() if not -_EARLY < match.dead_time <= ordinary]
    dead = {j: law.dead_time for j in odd if (law := _delayed_law(j, timings[j], prompt, expected))}
    if expected.is_on_the_ground and 2 * len(dead) <= len(timings):
        # The ground can move one joint as its target does a stride later, but not most of them.
        dead = {joint: seconds for joint, seconds in dead.items() if 0 < seconds < _STRIDE}
    if early := {joint: seconds for joint, seconds in dead.items() if seconds < 0}:
        yield _finding(early, "moves about {} before its command", _CLOCKS)
    if late := {joint: seconds for joint, seconds in dead.items() if seconds > 0}:
        yield _finding(late, "answers its command about {} late", _CURE)
    rest = {joint: match for joint, match in timings.items() if joint not in dead}
    if behind := _behind(rest, ordinary, expected):
        yield _finding(behind, "answers about {} later than the others", _CURE)


def _behind(
    timings: dict[JointView, Match], ordinary: float, expected: ExpectedLoads
) -> dict[JointView, float]:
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
        law = _delayed_law(joint, timings[joint], partial(_trailing_up_to, most), expected)
        # With no dead time to speak of, it is damping that the model lacks.
        if law and max(least, (law.trail - usual) / 2) < law.dead_time < _GROSS:
            behind[joint] = law.trail - usual
    is_stride = expected.is_on_the_ground and max(behind.values(), default=0) > _STRIDE
    return {} if is_stride else behind


def _trailing_up_to(seconds: float, law: ServoLaw) -> Floats:
    return law.misfits(seconds - law.dead_times)[law.dead_times <= seconds]


def _delayed_law(
    joint: JointView, match: Match, sound: _Sound, expected: ExpectedLoads
) -> ServoLaw | None:
    """The joint's law, unless a sound one fits nearly as well."""
    if match.unexplained > _ROUGH or not joint.moves_both_ways or expected.is_tied(joint):
        return None
    if expected.is_on_the_ground and joint.travel < _MIN_STEP * joint.size:
        return None
    span = min(match.dead_time, 0) - _EARLY, max(match.dead_time + match.lag, 0) + 2 * _EARLY
    # The model's loads are slow to work out, so they are asked second.
    if not _needs_delay(ServoLaw(joint, span), sound):
        return None
    law = ServoLaw(joint, span, expected.load(joint), ~expected.saturated(joint))
    return law if _needs_delay(law, sound) else None


def _needs_delay(law: ServoLaw, sound: _Sound) -> bool:
    if law.seconds < _MIN_SECONDS:
        return False
    best, share = law.misfits().min(), max(np.sqrt(_PROOF_SECONDS / law.seconds), _MIN_SHARE)
    return bool(sound(law).min() ** 2 - best**2 > max(_MIN_MISFIT, share * best) ** 2)


def _finding(delays: dict[JointView, float], text: str, cure: str) -> Finding:
    subject = next(iter(delays)).name if len(delays) == 1 else f"each of {len(delays)} joints"
    size = abs(median(delays.values()))
    channels = tuple(joint.channel("position") for joint in delays)
    message = f"{subject} {text.format(f'{1e3 * size:.0f} ms')}"
    return Finding("delay", channels, message, _CLOCKS if size > _GROSS else cure, size > _GROSS)
