"""Positions and targets in another unit: too large for the joint, or out of proportion."""

import math

import numpy as np

from gapmeter.recordings.findings import Finding
from gapmeter.simulators.model.mechanism import Joint
from gapmeter.validation import expected
from gapmeter.validation.response import Match
from gapmeter.validation.series import extent
from gapmeter.validation.views import MIN_TRAVEL, JointView

DEGREES = 180 / math.pi
# How many times its size in SI a speed is, and how near a ratio's logarithm must come to that.
SPEED_UNITS = {"deg/s": (DEGREES, 0.15), "rpm": (60 / math.tau, 0.03)}
# In radians past a limit: more than any error of calibration.
FAR_OUTSIDE = 1.0
# In radians: more than a load's sag.
OFFSET = 0.12
_FASTEST_HINGE = 150.0
# Times the position: beyond this a target is in another unit.
_FARTHEST_TARGET = 20
WELL_EXPLAINED = 0.35
# No load or resonance gives a steady gain beyond the first two. The last is only suspicious.
_HIGH_GAIN, _LOW_GAIN, ODD_GAIN = 4.0, 0.04, 1.6
# A joint that starts away from its target may take this long to follow it.
SETTLE_SECONDS = 2.0
# No start or load gives a position this many times the size of its target, or the reverse.
_CERTAIN_FACTOR = 20


def is_about(ratio: float, size: float, tolerance: float = 0.3) -> bool:
    """Whether the ratio is near that size, or near its inverse."""
    return abs(abs(math.log(ratio)) - math.log(size)) < tolerance


def scale_to_limits(limits: tuple[float, float], low: float, high: float) -> tuple[float, float]:
    """The scale and the offset with which `low` to `high` spans the limits."""
    scale = (limits[1] - limits[0]) / (high - low)
    return scale, limits[0] - low * scale


def position_unit(factor: float, is_slider: bool) -> str | None:
    """The unit in which a position is about that many times its size in SI."""
    units = {"cm": 100, "mm": 1000} if is_slider else {"deg": DEGREES, "mrad": 1000}
    units |= {} if is_slider else {"rev": 1 / math.tau}
    return next((unit for unit, size in units.items() if abs(math.log(factor / size)) < 0.3), None)


def unit_setting(unit: str | None, factor: float) -> str:
    """For values that are `factor` times their size in SI."""
    return f'unit = "{unit}"' if unit else f"scale = {1 / factor:.3g}"


def mapping_cure(channel: str, setting: str) -> str:
    return f'Put "{channel}" = {{ {setting} }} under [log.channels] in robot.toml'


def clear_match(joint: JointView) -> Match | None:
    """The way that the joint clearly follows, if any. A reversal must be clearly the better."""
    if (response := joint.response) is None:
        return None
    is_reversed = response.reversed.cost < 0.5 * response.direct.cost
    is_reversed &= response.reversed.dead_time < 0.2 and response.reversed.gain < -0.3 / 60
    match = response.reversed if is_reversed else response.direct
    if is_reversed and joint.travel < 0.03 * joint.size:
        return None
    return match if match.unexplained < WELL_EXPLAINED else None


def gain_finding(joint: JointView) -> Finding | None:
    match = clear_match(joint)
    if match is None:
        return None
    gain = abs(match.gain)
    is_gross = gain > _HIGH_GAIN or (gain < _LOW_GAIN and _moves_freely(joint, match))
    is_wide = joint.travel > 2 * OFFSET * joint.size  # Or friction could make it so.
    if not (is_gross or (gain > ODD_GAIN and match.unexplained < 0.03 and is_wide)):
        return None
    is_sure = is_gross and _is_certain(joint)
    is_brief = joint.seconds < SETTLE_SECONDS
    if not is_sure and (is_brief or _only_settles(joint, gain) or expected.explains_error(joint)):
        return None
    return scale_finding(joint, gain, is_gross)


def _only_settles(joint: JointView, gain: float) -> bool:
    """Whether its wide motion is all in the way from where it started."""
    rows = np.flatnonzero(joint.tracked)[joint.rows(SETTLE_SECONDS / 2) :]
    moved, asked = np.ptp(joint.position[rows]), np.ptp(joint.target[rows])
    return bool(gain > 1 and (moved < MIN_TRAVEL * joint.size or moved < gain * asked / 2))


def _is_certain(joint: JointView) -> bool:
    if joint.keeps_to_its_stops:
        return False
    sizes = [np.abs(values[joint.tracked]).max() for values in (joint.position, joint.target)]
    return bool(max(sizes) > _CERTAIN_FACTOR * min(sizes) and max(sizes) > joint.size)


def scale_finding(joint: JointView, gain: float, stops: bool) -> Finding:
    quantity = "position" if gain > 1 or not _is_target_large(joint) else "target"
    factor = gain if quantity == "position" else 1 / gain
    unit = position_unit(factor, joint.is_slider)
    return Finding(
        "units",
        joint.channels(quantity),
        f"{joint.name}'s position moves {gain:.3g} times as far as its target"
        + (f", as if the {quantity} were in {unit}" if unit else ""),
        mapping_cure(joint.channel(quantity), unit_setting(unit, factor))
        + ("" if unit else ", with the exact factor in place of this estimate"),
        stops,
    )


def still_gain_finding(joint: JointView) -> Finding | None:
    """A joint that is held still shows a unit only by where it stands."""
    if not joint.is_servoed or clear_match(joint) is not None:
        return None
    position, target = joint.centres
    if min(abs(position), abs(target)) < 0.02 or position * target < 0:
        return None
    if not is_about(position / target, DEGREES):
        return None
    quantity = "position" if abs(position) > abs(target) else "target"
    return Finding(
        "units",
        joint.channels(quantity),
        f"{joint.name} stands at {position:.3g} with its target at {target:.3g}, as if the "
        f"{quantity} were in degrees",
        mapping_cure(joint.channel(quantity), 'unit = "deg"'),
        stops=True,
    )


def _is_target_large(joint: JointView) -> bool:
    return is_too_large(joint, "target") or np.abs(joint.target).max() > math.pi * joint.size


def _moves_freely(joint: JointView, match: Match) -> bool:
    """A blocked joint also moves little, but the centres then stay in no proportion."""
    position, target = joint.centres
    in_proportion = abs(position - match.gain * target) < joint.travel
    return _is_target_large(joint) or (match.unexplained < 0.05 and bool(in_proportion))


def unit_finding(joint: JointView) -> Finding | None:
    large = [name for name in ("position", "target") if is_too_large(joint, name)]
    if not large or (len(large) == 1 and _shares_its_unit(joint, large[0])):
        return None
    limits = joint.limits
    low, high = extent(joint.logged[large[0]].values)
    if len(large) == 1 and "target" in joint.logged and _are_alike(joint):
        large = ["position", "target"]
    known = f"limits are {limits[0]:.3g} to {limits[1]:.3g} {joint.unit}" if limits else ""
    unit, word = ("mm", "millimetres") if joint.is_slider else ("deg", "degrees")
    factor = 1000 if joint.is_slider else DEGREES
    cures = []
    turns = -4 * math.pi, 4 * math.pi
    if overshoot((low / factor, high / factor), limits or turns) < FAR_OUTSIDE / 2:
        cures.append(f'if that is {word}, `unit = "{unit}"`')
    if limits and low >= -100 and high <= 100:
        bottom = 0 if low >= 0 else -100
        setting = "scale = {:.4g}, offset = {:.4g}".format(*scale_to_limits(limits, bottom, 100))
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
    values, limits = joint.logged[quantity].values, joint.limits
    if limits and overshoot((values.min(), values.max()), limits) <= joint.size:
        return False
    low, high = extent(values)
    largest = max(-low, high)
    if limits:
        reach = max(map(abs, limits))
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


def _shares_its_unit(joint: JointView, large: str) -> bool:
    """With the other of position and target, which is of a plausible size."""
    if large == "position":  # It is then at another zero, such as a whole turn away.
        match = joint.response.direct if joint.response else None
        is_followed = match is not None and match.unexplained < 0.35 and 0.6 < match.gain < 1.6
        return is_followed and not _are_alike(joint)
    # Policies and grippers ask for torque by a target that the joint cannot reach.
    position, target = (np.abs(extent(values)).max() for values in (joint.position, joint.target))
    limits = joint.limits
    is_inside = limits and overshoot(extent(joint.position), limits) < FAR_OUTSIDE * joint.size
    return bool(is_inside and target < _FARTHEST_TARGET * position) or joint.keeps_to_its_stops


def _are_alike(joint: JointView) -> bool:
    first, second = (np.abs(values).mean() for values in (joint.position, joint.target))
    return bool(max(first, second) < 3 * min(first, second))


def overshoot(span: tuple[float, float], limits: tuple[float, float]) -> float:
    return max(limits[0] - span[0], span[1] - limits[1], 0)
