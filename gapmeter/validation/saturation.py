"""Torques and positions that run into a ceiling."""

import numpy as np

from gapmeter.core.arrays import Flags, Floats, stretches
from gapmeter.recordings.findings import Finding
from gapmeter.validation.views import MIN_ROWS, JointView

_SHARE = 0.01
# In radians: how far past a stop the target must go.
_BEYOND, _NEAR = 0.1, 0.03
AT_A_STOP = (
    "If a stop or the sensor's range ends there, give the model that limit, or record within it"
)


def clipped_position(joint: JointView) -> Finding | None:
    if not joint.is_servoed or (travel := joint.travel) < _BEYOND * joint.size:
        return None
    for sign in (1, -1):
        position, target = sign * joint.position, sign * joint.clipped_target
        stop, errors = position.max(), target - position
        if joint.limits and stop > max(sign * end for end in joint.limits) - _NEAR * joint.size:
            continue  # The model has that stop.
        at_stop, min_rows = position > stop - 0.002 * travel, max(3 * _SHARE * len(position), 10)
        if np.count_nonzero(at_stop) < min_rows:
            continue
        pressed, free = joint.tracked & at_stop & (errors > 0), joint.tracked & ~at_stop
        # Reached in the last stretch alone, it could as well be a sensor that died.
        was_left = bool(free[at_stop.argmax() :].any())
        if pressed.sum() < min_rows or not was_left:
            continue
        # A load also keeps a joint short of its target, but then it does so on the way as well.
        usual = 0.0 if _is_struck(position, pressed) else np.quantile(np.abs(errors[free]), 0.75)
        if np.quantile(errors[pressed], 0.9) > usual * 1.5 + _BEYOND * joint.size:
            message = (
                f"{joint.name} stops at {sign * stop:.3g} {joint.unit} in {pressed.mean():.0%} of "
                "rows, while its target goes further"
            )
            return Finding("saturated", joint.channels("position"), message, AT_A_STOP)
    return None


def _is_struck(position: Floats, pressed: Flags) -> bool:
    """Whether one level is reached again and again at speed, as friction would not do."""
    starts, stops = stretches(pressed)
    arrivals = starts[(stops - starts > 3) & (starts > 3)]
    speeds = np.abs(position[2:] - position[:-2])
    return len(arrivals) > 3 and bool(np.median(speeds[arrivals - 3]) > 0.5 * speeds.mean())


def clipped_effort(joint: JointView) -> Finding | None:
    effort = joint.logged.get("effort")
    if effort is None:
        return None
    sizes, min_rows = np.abs(effort.values), max(_SHARE * len(effort.values), 10)
    flat = _at_ceiling(sizes, ceiling := sizes.max())
    if np.count_nonzero(flat) <= min_rows or len(np.unique(effort.values[:100_000])) <= MIN_ROWS:
        return None
    position = joint.logged["position"]
    flat &= np.gradient(np.interp(effort.time, position.time, position.values)) != 0
    # A periodic motion meets one peak again and again too, but does not stay at it.
    if flat.sum() <= min_rows or not 1 < len(stretches(flat)[0]) < flat.sum() / 1.5:
        return None
    return Finding(
        "saturated",
        joint.channels("effort"),
        f"{joint.channel('effort')} is flat at {ceiling:.3g} in {flat.mean():.0%} of rows",
        "If that is the motor's limit, set actuator.*.torque_limit to it, or record gentler "
        "motions",
    )


def demand_over_limit(joint: JointView) -> Finding | None:
    is_known = joint.has_si_gains or (joint.gains is not None and "target" not in joint.logged)
    if joint.model is None or not is_known or joint.run.mechanism.shares_drive[joint.place]:
        return None
    demand, drive = joint.demand, joint.model.drive
    over = (demand > drive.highest_torque) | (demand < drive.lowest_torque)
    share = np.count_nonzero(over & (joint.command("enabled", 1) > 0)) / len(over)
    if share < 3 * _SHARE:
        return None
    return Finding(
        "saturated",
        joint.channels("position", "target", "feedforward"),
        f"in {share:.0%} of rows {joint.name} is asked for more than its limit of "
        f"{drive.torque_limit:.3g}",
        "Those rows say nothing of the gains. Check the gains' units and the model's limit, or "
        "record gentler motions",
    )


def _at_ceiling(sizes: Floats, ceiling: float) -> Flags:
    """A smooth peak is near its top too, but it is as often a little below."""
    top = sizes > 0.995 * ceiling
    below = np.count_nonzero(sizes > 0.98 * ceiling) - np.count_nonzero(top)
    return top if np.count_nonzero(top) > 3 * below else np.zeros(len(sizes), bool)
