"""Whether the logged velocities are the rates of change of the logged positions."""

import math
from collections.abc import Iterator

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.importing.clock import TRUE_RATE
from gapmeter.validation.bad_samples import THROUGHOUT, BadSamples
from gapmeter.validation.units import DEGREES, SPEED_UNITS, is_about, mapping_cure, unit_setting
from gapmeter.validation.views import MIN_TRAVEL, SPAN_SECONDS, JointView, channels_of

_ALIKE = 0.9
# Ratios past which a clock is wrong, if enough joints agree on it, and a velocity's scale is.
_CLOCK_RATIO, _UNIT_RATIO = 1.13, 1.25
_AGREEMENT, _MIN_AGREEING = 1.15, 3
# A start velocity this many times off spoils a replay.
_GROSS_RATIO = 5
# A position from 0 to 1 may be a share of a travel of between these radians.
_SHARE_RATIOS = (1.5, 7)
_LEFT_OUT = ", so a replay does without it"


def speed_ratio(joint: JointView) -> float | None:
    """Logged velocity over the position's own; None unless the two have one shape."""
    if joint.travel < MIN_TRAVEL * joint.size / 50 or (pair := joint.distances) is None:
        return None
    if joint.clock("velocity").step > SPAN_SECONDS and _persistence(joint) < 0.6:
        return None  # Speeds sampled once or twice a move do not add up to the distance.
    first, second = pair
    sizes = math.sqrt(first @ first), math.sqrt(second @ second)
    likeness = float(first @ second) / (sizes[0] * sizes[1])
    return math.copysign(sizes[1] / sizes[0], likeness) if abs(likeness) > _ALIKE else None


def _persistence(joint: JointView) -> float:
    """How much of its velocity is left a row later."""
    speeds = joint.logged["velocity"].values
    return float(speeds[1:] @ speeds[:-1] / (speeds @ speeds + 1e-300))


def ripple(joint: JointView) -> float:
    """The share by which a sound joint's sampled velocity may differ from its mean over a row.

    A target moves in steps. A servo that is quick beside the rows dashes after each step and
    slows again, and every sample catches it at the same point of that.
    """
    abrupt = 4 * (1 - _persistence(joint)) ** 2
    if not joint.is_servoed:
        return abrupt
    period, errors = joint.clock("velocity").step, joint.error[joint.tracked]
    closed = period * joint.speed[joint.tracked].std() / (errors.std() + 1e-12)
    closed *= (1 + closed) / 2  # From the share of its error that it closes in a row.
    if joint.has_known_loads:
        by_inertia = period**2 * joint.gain("kp").max() / joint.run.least_inertias[joint.place] / 6
        closed = min(closed, by_inertia, period / (joint.natural_lag or 1e-12))
    return float(max(closed, abrupt))


def speed_findings(joints: list[JointView]) -> Iterator[Finding]:
    ratios = {joint: ratio for joint in joints if (ratio := speed_ratio(joint))}
    if all(ratio > 0 and _apart(ratio) < _CLOCK_RATIO for ratio in ratios.values()):
        return
    ripples = {joint: ripple(joint) for joint in ratios}
    # A wrong clock scales every joint alike, which one joint of many cannot show.
    informative = [joint for joint in ratios if ripples[joint] < 1]
    common = float(np.median([abs(ratios[joint]) for joint in informative] or 1))
    alike = [joint for joint in informative if _apart(ratios[joint] / common) < _AGREEMENT]
    proven = [j for j in alike if _is_beyond(common, ripples[j], _CLOCK_RATIO)]
    if (
        len(proven) >= min(_MIN_AGREEING, len(joints[0].run.joints))
        and len(alike) > 0.7 * len(informative)
        and _apart(common) < _GROSS_RATIO
    ):
        yield _clock_finding(alike, common)
        return
    for joint, ratio in ratios.items():
        if ratio < 0 and (ripples[joint] < 1 or _apart(ratio) < _AGREEMENT):
            yield BadSamples(
                "sign",
                (joint.channel("velocity"),),
                f"{joint.name}'s velocity points against the way that its position moves"
                + _LEFT_OUT,
                mapping_cure(joint.channel("velocity"), "scale = -1"),
                spans=THROUGHOUT,
            )
        if _is_beyond(abs(ratio), ripples[joint], _UNIT_RATIO):
            yield _unit_finding(joint, abs(ratio))


def _is_beyond(ratio: float, ripple: float, factor: float) -> bool:
    return not (1 - ripple) / factor < ratio < min(1 + ripple, _GROSS_RATIO) * factor


def _clock_finding(joints: list[JointView], ratio: float) -> Finding:
    rate = ratio / joints[0].clock("position").step
    return Finding(
        "clock",
        channels_of(joints, "position"),
        f"by the stamps the positions change {1 / ratio:.3g} times as fast as the velocities say, "
        f"so the loop probably ran at {rate:.4g} Hz",
        f"Check that, and {TRUE_RATE}; or else give the velocities a `scale`",
        stops=True,
    )


def _unit_finding(joint: JointView, ratio: float) -> Finding:
    message = f"{joint.name}'s velocity is {ratio:.3g} times its position's rate of change"
    is_share = joint.travel > 0.3 and could_be_normalised(joint.position, ratio)
    if ratio > 1 / _GROSS_RATIO and not is_share:
        unit = next((name for name, size in SPEED_UNITS.items() if is_about(ratio, *size)), None)
        cure = mapping_cure(joint.channel("velocity"), unit_setting(unit, ratio))
        channels, stops = joint.channels("velocity"), ratio > _GROSS_RATIO
        message += _LEFT_OUT * (not stops)
        return BadSamples("units", channels, message, cure, stops, spans=THROUGHOUT)
    unit = "deg" if is_about(ratio, DEGREES) else None
    cure = (
        f"If the velocity is in SI, give the position and target `{unit_setting(unit, 1 / ratio)}` "
        "under [log.channels] in robot.toml"
    )
    return Finding("units", joint.channels("position", "target"), message, cure, bool(unit))


def could_be_normalised(positions: Floats, ratio: float) -> bool:
    """Whether the positions may run from 0 to 1 over the travel, beside a velocity in SI."""
    low, high = _SHARE_RATIOS
    return bool(low < ratio < high and positions.min() >= 0 and positions.max() <= 1)


def _apart(ratio: float) -> float:
    return max(abs(ratio), 1 / abs(ratio))
