"""A position that follows its own target, but reversed, rescaled or shifted."""

import math

import numpy as np

from gapmeter.recordings.findings import Finding
from gapmeter.validation.expected_loads import ExpectedLoads
from gapmeter.validation.ranges import is_too_large
from gapmeter.validation.response import Match
from gapmeter.validation.series import quantiles
from gapmeter.validation.unit_guess import named_factor, position_unit
from gapmeter.validation.views import MIN_TRAVEL, JointView

_WELL_EXPLAINED = 0.35
# No load or resonance gives a steady gain beyond the first two. The last is only suspicious.
_HIGH_GAIN, _LOW_GAIN, _ODD_GAIN = 4.0, 0.04, 1.6
# In radians: more than a load's sag, and more than a fit's encoder offset could take up.
_OFFSET, _GROSS_OFFSET = 0.12, 0.5
# A joint that starts away from its target may take this long to follow it.
_SETTLE_SECONDS = 2.0
# No start or load gives a position this many times the size of its target, or the reverse.
_CERTAIN_FACTOR = 20
_WHERE = "under [log.channels] in robot.toml"


def gain_finding(joint: JointView, expected: ExpectedLoads) -> Finding | None:
    match = _match(joint)
    if match is None:
        return None
    gain = abs(match.gain)
    is_gross = gain > _HIGH_GAIN or (gain < _LOW_GAIN and _moves_freely(joint, match))
    is_wide = joint.travel > 2 * _OFFSET * joint.size  # Or friction could make it so.
    if not (is_gross or (gain > _ODD_GAIN and match.unexplained < 0.03 and is_wide)):
        return None
    is_sure = is_gross and _is_certain(joint)
    if not is_sure and (_is_brief(joint) or _only_settles(joint, gain) or expected.explain(joint)):
        return None
    return _scale_finding(joint, gain, is_gross)


def _is_brief(joint: JointView) -> bool:
    return joint.seconds < _SETTLE_SECONDS


def _only_settles(joint: JointView, gain: float) -> bool:
    """Whether its wide motion is all in the way from where it started."""
    rows = np.flatnonzero(joint.tracked)[round(_SETTLE_SECONDS / 2 / joint.step) :]
    moved, asked = np.ptp(joint.position[rows]), np.ptp(joint.target[rows])
    return bool(gain > 1 and (moved < MIN_TRAVEL * joint.size or moved < gain * asked / 2))


def _is_certain(joint: JointView) -> bool:
    if joint.keeps_to_its_stops:
        return False
    sizes = [np.abs(values[joint.tracked]).max() for values in (joint.position, joint.target)]
    return bool(max(sizes) > _CERTAIN_FACTOR * min(sizes) and max(sizes) > joint.size)


def _scale_finding(joint: JointView, gain: float, stops: bool) -> Finding:
    quantity = "position" if gain > 1 or not _is_target_large(joint) else "target"
    factor = gain if quantity == "position" else 1 / gain
    unit = position_unit(factor, joint.is_slider)
    setting = f'unit = "{unit}"' if unit else f"scale = {1 / factor:.3g}"
    return Finding(
        "units",
        joint.channels(quantity),
        f"{joint.name}'s position moves {gain:.3g} times as far as its target"
        + (f", as if the {quantity} were in {unit}" if unit else ""),
        f'Put "{joint.channel(quantity)}" = {{ {setting} }} {_WHERE}'
        + ("" if unit else ", with the exact factor in place of this estimate"),
        stops,
    )


def still_gain_finding(joint: JointView) -> Finding | None:
    """A joint that is held still shows a unit only by where it stands."""
    if not joint.is_servoed or _match(joint) is not None:
        return None
    position, target = joint.centres
    if min(abs(position), abs(target)) < 0.02 or position * target < 0:
        return None
    if not named_factor(position / target, "position"):
        return None
    quantity = "position" if abs(position) > abs(target) else "target"
    return Finding(
        "units",
        joint.channels(quantity),
        f"{joint.name} stands at {position:.3g} with its target at {target:.3g}, as if the "
        f"{quantity} were in degrees",
        f'Put "{joint.channel(quantity)}" = {{ unit = "deg" }} {_WHERE}',
        stops=True,
    )


def sign_finding(joint: JointView, expected: ExpectedLoads) -> Finding | None:
    if not joint.is_servoed:
        return None
    match, (position, target) = _match(joint), joint.centres
    is_mirrored = abs(target) > 0.2 * joint.size and abs(position + target) < 0.3 * abs(target)
    if match is not None and match.gain < 0:
        message = f"{joint.name} moves against its target"
    elif is_mirrored and _fits_reversed_too(joint):
        message = f"{joint.name} stays near {position:.3g} with its target near {target:.3g}"
    else:
        return None
    if _is_brief(joint) or expected.may_be_sound(joint, -joint.position):
        return None
    limits = joint.limits
    is_target = (
        limits and limits[0] <= position <= limits[1] and not limits[0] <= target <= limits[1]
    )
    channel = joint.channel("target" if is_target else "position")
    cure = f'Put "{channel}" = {{ scale = -1 }} {_WHERE}, or the same for the other of the two'
    return Finding("sign", (channel,), message, cure, stops=not expected.explain(joint))


def offset_finding(joint: JointView, expected: ExpectedLoads) -> Finding | None:
    if not joint.is_servoed or _is_brief(joint):
        return None
    response = joint.response
    is_followed = response is not None and response.direct.unexplained < _WELL_EXPLAINED
    errors = (
        response.errors
        if response and is_followed
        else (joint.position - joint.target)[joint.tracked]
    )
    low, offset, high = quantiles(errors, 0.15, 0.5, 0.85)
    if abs(offset) < _OFFSET * joint.size or expected.explain(joint, one_way=True):
        return None
    is_gross = abs(offset) > _GROSS_OFFSET * joint.size
    if gain := _common_factor(joint):
        return _scale_finding(joint, gain, is_gross)
    if high - low > abs(offset) / (1 if joint.model else 2):  # A sag changes with the pose.
        return None
    return Finding(
        "offset",
        joint.channels("position"),
        f"{joint.name} stays {offset:+.2f} {joint.unit} from its target",
        f'Unless a load or a stop holds it there, put "{joint.channel("position")}" = '
        f"{{ offset = {-offset:.2f} }} {_WHERE}",
        stops=is_followed and is_gross and joint.model is not None,
    )


def _common_factor(joint: JointView) -> float | None:
    """A wrong scale shifts the centre as much as it stretches the motion; a wrong zero does not."""
    match, (position, target) = _match(joint), joint.centres
    if match is None or match.gain <= 0:
        return None
    # A load shrinks a soft joint's motion in the same way, so only a unit's own factor counts.
    if match.gain < _ODD_GAIN and not position_unit(match.gain, joint.is_slider):
        return None
    return match.gain if abs(position - match.gain * target) < 0.4 * abs(position) else None


def _match(joint: JointView) -> Match | None:
    """The way that the joint clearly follows, if any. A reversal must be clearly the better."""
    if (response := joint.response) is None:
        return None
    is_reversed = response.reversed.cost < 0.5 * response.direct.cost
    is_reversed &= response.reversed.dead_time < 0.2 and response.reversed.gain < -0.3 / 60
    match = response.reversed if is_reversed else response.direct
    if is_reversed and joint.travel < 0.03 * joint.size:
        return None
    return match if match.unexplained < _WELL_EXPLAINED else None


def _fits_reversed_too(joint: JointView) -> bool:
    response = joint.response
    return (
        response is None or response.reversed.unexplained < 2 * response.direct.unexplained + 0.02
    )


def _is_target_large(joint: JointView) -> bool:
    return is_too_large(joint, "target") or np.abs(joint.target).max() > math.pi * joint.size


def _moves_freely(joint: JointView, match: Match) -> bool:
    """A blocked joint also moves little, but the centres then stay in no proportion."""
    position, target = joint.centres
    in_proportion = abs(position - match.gain * target) < joint.travel
    return _is_target_large(joint) or (match.unexplained < 0.05 and bool(in_proportion))
