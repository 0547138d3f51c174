"""Shrinks a motion about its centre until it stays inside the limits in simulation."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.playback.plan_simulation import PlanSimulation, SimulatedPlan, first_violation
from gapmeter.simulators.model.limits import Limits

# A plan takes these shares of the limits, as the robot will not move just as its model does.
HEADROOM, HEADROOM_OF_TRAVEL = 0.7, 0.85
_REACH_SECONDS = 0.5
# A motion shrinks this much more than it is over, and a fall or a collision counts as this usage.
_OVERSHRINK, _ON_FAILURE = 1.02, 1.3
# After the first few, a joint that is still over is being thrown about by the others.
_OWN_ROUNDS, _MAX_ROUNDS = 4, 25


def limit_usage(plan: MotionPlan, played: SimulatedPlan, limits: Limits, center: Floats) -> Floats:
    """(rows, joints): the largest share used of a limit's allowance. Over 1 breaks a margin."""
    offset = np.concatenate([played.position, plan.commands.target[None]]) - center
    room = np.where(offset > 0, limits.high - center, center - limits.low)
    shares = [
        (np.abs(offset) / room).max(axis=0) / HEADROOM_OF_TRAVEL,
        np.abs(played.velocity).max(axis=0) / limits.speed / HEADROOM,
        np.abs(played.torque).max(axis=0) / limits.torque / HEADROOM,
    ]
    used: Floats = np.nan_to_num(np.max(shares, axis=0), nan=_ON_FAILURE)
    rows = list(played.failures)
    used[rows] = np.maximum(used[rows], _ON_FAILURE)
    return used


def shrunk(plan: MotionPlan, used: Floats, center: Floats, is_local: bool) -> MotionPlan:
    """If `is_local`, only around the times that are over; else by one factor a joint."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    over = np.where(used > 1, used * _OVERSHRINK, 1)
    if is_local:
        reach = max(round(_REACH_SECONDS * plan.rate), 1)
        over = uniform_filter1d(
            maximum_filter1d(over, 2 * reach + 1, axis=0), 2 * reach + 1, axis=0
        )
    else:
        over = over.max(axis=0)
    return plan.with_targets(center + (plan.commands.target - center) / over)


def within_limits(
    plan: MotionPlan, simulation: PlanSimulation, limits: Limits, center: Floats, is_local: bool
) -> MotionPlan:
    """`limits` and `center` are of the plan's joints."""
    for number in range(_MAX_ROUNDS):
        played = simulation.play(plan)
        used = limit_usage(plan, played, limits, center)
        if used.max() <= 1:
            return plan
        if number == 0:
            _check_center(plan, simulation, limits, center)
        if number >= _OWN_ROUNDS:
            used[:] = used.max(axis=1, keepdims=True)
        # What tips a robot over or makes it diverge may lie long before.
        plan = shrunk(plan, used, center, is_local and not (played.failures and number))
    raise InputError(
        simulation.robot.source,
        "no motion was found that stays inside the limits",
        f"Choose another {option('center')} or other gains, or raise the limits",
    )


def _check_center(
    plan: MotionPlan, simulation: PlanSimulation, limits: Limits, center: Floats
) -> None:
    still = plan.with_targets(np.broadcast_to(center, plan.commands.target.shape))
    played = simulation.play(still)
    used = limit_usage(still, played, limits, center)
    if used.max() > 1:
        nearly = f"{limits.names[used.max(axis=0).argmax()]} comes too near a limit"
        violation = first_violation(still, played, limits) or nearly
        raise InputError(
            simulation.robot.source,
            f"even when it holds its centre pose, {violation}",
            f"Choose another pose with {option('center')}, stiffer gains, or higher limits",
        )
