"""A wrong sign or zero: a position that is reversed or shifted from its target or its limits."""

import numpy as np

from gapmeter.recordings.findings import Finding
from gapmeter.validation import expected, units
from gapmeter.validation.series import extent, quantiles, smoothed
from gapmeter.validation.units import FAR_OUTSIDE, OFFSET, SETTLE_SECONDS, clear_match, overshoot
from gapmeter.validation.views import JointView

# In radians: more than a fit's encoder offset could take up, and more than a stop's flex.
_GROSS_OFFSET, _OUTSIDE = 0.5, 0.12
_BOUNCE_SECONDS = 0.2


def sign_finding(joint: JointView) -> Finding | None:
    if not joint.is_servoed:
        return None
    match, (position, target) = clear_match(joint), joint.centres
    is_mirrored = abs(target) > 0.2 * joint.size and abs(position + target) < 0.3 * abs(target)
    if match is not None and match.gain < 0:
        message = f"{joint.name} moves against its target"
    elif is_mirrored and _fits_reversed_too(joint):
        message = f"{joint.name} stays near {position:.3g} with its target near {target:.3g}"
    else:
        return None
    if joint.seconds < SETTLE_SECONDS or expected.may_be_healthy(joint, -joint.position):
        return None
    limits = joint.limits
    is_target = (
        limits and limits[0] <= position <= limits[1] and not limits[0] <= target <= limits[1]
    )
    channel = joint.channel("target" if is_target else "position")
    cure = units.mapping_cure(channel, "scale = -1") + ", or the same for the other of the two"
    return Finding("sign", (channel,), message, cure, stops=not expected.explains_error(joint))


def offset_finding(joint: JointView) -> Finding | None:
    if not joint.is_servoed or joint.seconds < SETTLE_SECONDS:
        return None
    response = joint.response
    is_followed = response is not None and response.direct.unexplained < units.WELL_EXPLAINED
    errors = (
        response.errors
        if response and is_followed
        else (joint.position - joint.target)[joint.tracked]
    )
    low, offset, high = quantiles(errors, 0.15, 0.5, 0.85)
    if abs(offset) < OFFSET * joint.size or expected.explains_error(joint, one_way=True):
        return None
    is_gross = abs(offset) > _GROSS_OFFSET * joint.size
    if gain := _common_factor(joint):
        return units.scale_finding(joint, gain, is_gross)
    if high - low > abs(offset) / (1 if joint.model else 2):  # A sag changes with the pose.
        return None
    return Finding(
        "offset",
        joint.channels("position"),
        f"{joint.name} stays {offset:+.2f} {joint.unit} from its target",
        f'Unless a load or a stop holds it there, put "{joint.channel("position")}" = '
        f"{{ offset = {-offset:.2f} }} under [log.channels] in robot.toml",
        stops=is_followed and is_gross and joint.model is not None,
    )


def _common_factor(joint: JointView) -> float | None:
    """A wrong scale shifts the centre as much as it stretches the motion; a wrong zero does not."""
    match, (position, target) = clear_match(joint), joint.centres
    if match is None or match.gain <= 0:
        return None
    # A load shrinks a soft joint's motion in the same way, so only a unit's own factor counts.
    if match.gain < units.ODD_GAIN and not units.position_unit(match.gain, joint.is_slider):
        return None
    return match.gain if abs(position - match.gain * target) < 0.4 * abs(position) else None


def _fits_reversed_too(joint: JointView) -> bool:
    response = joint.response
    return (
        response is None or response.reversed.unexplained < 2 * response.direct.unexplained + 0.02
    )


def limit_finding(joint: JointView) -> Finding | None:
    """For a joint whose position and target agree with each other, but not with the model."""
    if (limits := joint.limits) is None:
        return None
    # A model's stops are soft, so a joint can fly past one for a moment.
    stays = smoothed(joint.position, joint.rows(_BOUNCE_SECONDS))
    if overshoot((stays.min(), stays.max()), limits) < _OUTSIDE * joint.size:
        return None
    low, high = extent(joint.logged["position"].values)
    if (beyond := overshoot((low, high), limits) / joint.size) < _OUTSIDE:
        return None
    # Likewise its own servo, or a linked joint, can press it past one.
    past = joint.position - np.clip(joint.position, *limits)
    if joint.is_servoed and past @ (joint.target - joint.position) > past @ past / 2:
        return None
    if joint.is_tied and beyond < FAR_OUTSIDE:
        return None
    channels = joint.channels("position", "target")
    message = (
        f"{joint.name} runs from {low:.3g} to {high:.3g} {joint.unit}, and its limits are "
        f"{limits[0]:.3g} to {limits[1]:.3g}"
    )
    if overshoot((-high, -low), limits) < 0.1 * joint.size and beyond > FAR_OUTSIDE:
        cure = f'If its axis is flipped, put "{joint.name}" = -1 under [log.signs] in robot.toml'
        return Finding("sign", channels, f"{message}; negated, it would fit them", cure, True)
    cure = (
        "If its zero has moved, add the difference under [log.offsets] in robot.toml; if the "
        "limits are not real, list it in `unlimited_joints` under [mend]"
    )
    return Finding("offset", channels, message, cure, beyond > FAR_OUTSIDE)
