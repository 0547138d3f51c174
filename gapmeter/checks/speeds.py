"""Whether the logged velocities are the rates of change of the logged positions."""

import math
from collections.abc import Iterator

import numpy as np

from gapmeter.checks.unit_guess import named_factor
from gapmeter.checks.views import LEAST_TRAVEL, SPAN_SECONDS, JointView
from gapmeter.recordings.clock import TRUE_RATE
from gapmeter.recordings.findings import Finding

_ALIKE = 0.9
# Ratios past which a clock is wrong, with several joints to agree and with one; and a unit.
_CLOCK_RATIO, _LONE_CLOCK_RATIO, _UNIT_RATIO = 1.13, 1.25, 1.5
_AGREEMENT = 1.25
# A start velocity this many times off spoils a replay.
_GROSS_RATIO = 5


def speed_ratio(joint: JointView) -> float | None:
    """Logged velocity over the position's own; None unless the two have one shape."""
    if joint.travel < LEAST_TRAVEL * joint.size / 50 or (pair := joint.distances) is None:
        return None
    if _is_undersampled(joint):
        return None
    first, second = pair
    sizes = math.sqrt(first @ first), math.sqrt(second @ second)
    likeness = float(first @ second) / (sizes[0] * sizes[1])
    return math.copysign(sizes[1] / sizes[0], likeness) if abs(likeness) > _ALIKE else None


def _is_undersampled(joint: JointView) -> bool:
    """Speeds sampled once or twice a move do not add up to the distance."""
    speeds = joint.logged["velocity"].values
    is_slow = joint.clock("velocity").step > SPAN_SECONDS
    return bool(is_slow and speeds[1:] @ speeds[:-1] < 0.6 * (speeds @ speeds))


def speed_findings(joints: list[JointView]) -> Iterator[Finding]:
    ratios = {joint: ratio for joint in joints if (ratio := speed_ratio(joint))}
    if not ratios:
        return
    common = float(np.median(np.abs(list(ratios.values()))))
    agree = np.mean([_apart(ratio / common) < _AGREEMENT for ratio in ratios.values()]) > 0.7
    is_off = _apart(common) > (_CLOCK_RATIO if len(ratios) > 2 else _LONE_CLOCK_RATIO)
    if agree and is_off and not named_factor(common, "velocity"):
        yield _clock_finding(list(ratios), common)
    else:
        common = 1.0
    for joint, ratio in ratios.items():
        if ratio < 0:
            yield Finding(
                "sign",
                (joint.channel("velocity"),),
                f"{joint.name}'s velocity points against the way that its position moves",
                f'Put "{joint.channel("velocity")}" = {{ scale = -1 }} under [log.channels] in '
                "robot.toml",
            )
        if _apart(ratio / common) > _UNIT_RATIO:
            yield _unit_finding(joint, abs(ratio / common))


def _clock_finding(joints: list[JointView], ratio: float) -> Finding:
    rate = ratio / joints[0].clock("position").step
    return Finding(
        "clock",
        tuple(joint.channel("position") for joint in joints),
        f"by the stamps the positions change {1 / ratio:.3g} times as fast as the velocities say, "
        f"so the loop probably ran at {rate:.4g} Hz",
        f"Check that, and {TRUE_RATE}; or else give the velocities a `scale`",
        stops=True,
    )


def _unit_finding(joint: JointView, ratio: float) -> Finding:
    message = f"{joint.name}'s velocity is {ratio:.3g} times its position's rate of change"
    where = "under [log.channels] in robot.toml"
    is_share = joint.position.min() >= 0 and joint.position.max() <= 1 and ratio < 7
    if ratio > 1 and not is_share:
        unit = named_factor(ratio, "velocity")
        setting = f'unit = "{unit}"' if unit else f"scale = {1 / ratio:.3g}"
        cure = f'Put "{joint.channel("velocity")}" = {{ {setting} }} {where}'
        return Finding("units", joint.channels("velocity"), message, cure, ratio > _GROSS_RATIO)
    unit = named_factor(1 / ratio, "position")
    setting = f'unit = "{unit}"' if unit else f"scale = {ratio:.3g}"
    cure = f"If the velocity is in SI, give the position and target `{setting}` {where}"
    return Finding("units", joint.channels("position", "target"), message, cure, bool(unit))


def _apart(ratio: float) -> float:
    return max(abs(ratio), 1 / abs(ratio))
