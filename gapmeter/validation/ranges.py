"""Positions and targets that the joint cannot have reached."""

import math

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.findings import Finding
from gapmeter.simulators.model.mechanism import Joint
from gapmeter.validation.series import extent, smoothed
from gapmeter.validation.unit_guess import DEGREES
from gapmeter.validation.views import JointView

# In radians past a limit: more than any flex, and more than any error of calibration.
_OUTSIDE, _FAR_OUTSIDE = 0.12, 1.0
_FASTEST_HINGE, _BOUNCE_SECONDS = 150.0, 0.2
# Times the position: beyond this a target is in another unit.
_FARTHEST_TARGET = 20


def unit_finding(joint: JointView) -> Finding | None:
    large = [name for name in ("position", "target") if is_too_large(joint, name)]
    if not large or (len(large) == 1 and _shares_its_unit(joint, large[0])):
        return None
    limits = joint.limits
    low, high = extent(joint.logged[large[0]].values)
    if len(large) == 1 and "target" in joint.logged and _are_alike(joint):
        large = ["position", "target"]
    known = f"limits are {limits[0]:.3g} to {limits[1]:.3g} {joint.unit}" if limits else ""
    unit, factor = ("mm", 1000) if joint.is_slider else ("deg", DEGREES)
    cures = []
    if (
        _overshoot((low / factor, high / factor), limits or (-4 * math.pi, 4 * math.pi))
        < _FAR_OUTSIDE / 2
    ):
        cures.append(
            f'if that is {"millimetres" if joint.is_slider else "degrees"}, `unit = "{unit}"`'
        )
    if limits and low >= -100 and high <= 100:
        bottom = 0 if low >= 0 else -100
        scale = (limits[1] - limits[0]) / (100 - bottom)
        setting = f"scale = {scale:.4g}, offset = {limits[0] - bottom * scale:.4g}"
        cures.append(f"if {bottom} to 100 spans its travel, `{setting}`")
    is_racing = np.quantile(np.abs(np.diff(joint.position)), 0.9) > _FASTEST_HINGE * joint.step
    return Finding(
        "units",
        joint.channels(*large),
        f"{joint.channel(large[0])} runs from {low:.4g} to {high:.4g}, "
        + (f"and the joint's {known}" if limits else "which is a lot for radians"),
        "Convert it under [log] in robot.toml: " + ("; ".join(cures) or "give it a `scale`"),
        stops=bool(limits or is_racing),
    )


def is_too_large(joint: JointView, quantity: str) -> bool:
    if quantity not in joint.logged:
        return False
    values = joint.logged[quantity].values
    if (
        joint.model
        and joint.model.limits
        and not _overshoot(_span(values), joint.model.limits) > joint.size
    ):
        return False
    low, high = extent(values)
    largest = max(-low, high)
    if joint.model and joint.model.limits:
        reach = max(map(abs, joint.model.limits))
        spans_more = quantity == "position" and high - low > 2 * reach + 4 * joint.size
        return spans_more or largest > largest_plausible(joint.model)
    # A wheel's angle grows without end, but it has no target and seldom comes back.
    comes_back = abs(values[-1] - values[0]) <= 0.8 * (high - low) + 0.05 * largest
    is_servoed_hinge = not joint.is_slider and "target" in joint.logged
    return is_servoed_hinge and comes_back and largest > largest_plausible(None)


def largest_plausible(joint: Joint | None) -> float:
    """Beyond this, a position or target is in another unit and not just at another zero."""
    if joint is None or joint.limits is None:
        return 2.5 * math.pi
    reach = max(map(abs, joint.limits))
    return max(3 * reach, 0 if joint.slides else reach + 3.5)


def limit_finding(joint: JointView, is_linked: bool) -> Finding | None:
    """For a joint whose position and target agree with each other, but not with the model."""
    limits = joint.limits
    values = joint.logged["position"].values
    if limits is None or _overshoot(_span(values), limits) < _OUTSIDE * joint.size:
        return None
    low, high = extent(values)
    # A model's stops are soft, so a joint can fly past one for a moment.
    stays = _span(smoothed(joint.position, round(_BOUNCE_SECONDS / joint.step)))
    if _overshoot(stays, limits) < _OUTSIDE * joint.size:
        return None
    if (beyond := _overshoot((low, high), limits) / joint.size) < _OUTSIDE:
        return None
    # Likewise its own servo, or a linked joint, can press it past one.
    past = joint.position - np.clip(joint.position, *limits)
    if joint.is_servoed and past @ (joint.target - joint.position) > past @ past / 2:
        return None
    if is_linked and beyond < _FAR_OUTSIDE:
        return None
    channels = joint.channels("position", "target")
    message = (
        f"{joint.name} runs from {low:.3g} to {high:.3g} {joint.unit}, and its limits are "
        f"{limits[0]:.3g} to {limits[1]:.3g}"
    )
    if _overshoot((-high, -low), limits) < 0.1 * joint.size and beyond > _FAR_OUTSIDE:
        cure = f'If its axis is flipped, put "{joint.name}" = -1 under [log.signs] in robot.toml'
        return Finding("sign", channels, f"{message}; negated, it would fit them", cure, True)
    cure = (
        "If its zero has moved, add the difference under [log.offsets] in robot.toml; if the "
        "limits are not real, list it in `unlimited_joints` under [mend]"
    )
    return Finding("offset", channels, message, cure, beyond > _FAR_OUTSIDE)


def _shares_its_unit(joint: JointView, large: str) -> bool:
    """With the other of position and target, which is of a plausible size."""
    if large == "position":  # It is then at another zero, such as a whole turn away.
        match = joint.response.direct if joint.response else None
        is_followed = match is not None and match.unexplained < 0.35 and 0.6 < match.gain < 1.6
        return is_followed and not _are_alike(joint)
    # Policies and grippers ask for torque by a target that the joint cannot reach.
    position, target = (np.abs(extent(values)).max() for values in (joint.position, joint.target))
    limits = joint.limits
    is_inside = limits and _overshoot(extent(joint.position), limits) < _FAR_OUTSIDE * joint.size
    return bool(is_inside and target < _FARTHEST_TARGET * position) or joint.keeps_to_its_stops


def _are_alike(joint: JointView) -> bool:
    first, second = (np.abs(values).mean() for values in (joint.position, joint.target))
    return bool(max(first, second) < 3 * min(first, second))


def _span(values: Floats) -> tuple[float, float]:
    """It holds the extent, and is quicker to find."""
    return float(values.min()), float(values.max())


def _overshoot(span: tuple[float, float], limits: tuple[float, float]) -> float:
    return max(limits[0] - span[0], span[1] - limits[1], 0)
