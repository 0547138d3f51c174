"""A plan played in simulation before any robot is touched."""

from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.playback.plan_simulation import PlanSimulation, first_violation
from gapmeter.simulators.model.limits import Limits, limits_of
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters

# Among a plan's conditions: the limits that it was made for.
LIMIT_KEYS = ("max_speed", "max_torque")


@dataclass(frozen=True)
class JointUse:
    """The extremes that a joint reaches in simulation, and its limits.

    Only a periodic plan has an acceleration.
    """

    low: float
    high: float
    speed: float
    torque: float
    low_limit: float
    high_limit: float
    speed_limit: float
    torque_limit: float
    acceleration: float | None = None
    acceleration_limit: float | None = None


@dataclass(frozen=True)
class DryRun:
    """`notes` say what could not be checked."""

    seconds: float
    rate: float
    joints: dict[str, JointUse]
    notes: tuple[str, ...]


def with_limits(
    plan: MotionPlan,
    robot: Robot,
    parameters: Parameters,
    speed: float | None,
    torque: float | None,
) -> tuple[MotionPlan, Limits]:
    """Return the plan and its limits: those given, or else those that it was made for."""
    conditions = dict(plan.conditions)
    for key, given in zip(LIMIT_KEYS, (speed, torque), strict=True):
        conditions |= {} if given is None else {key: given}
        check_positive(key, conditions.get(key))  # type: ignore[arg-type]
    stated = (float(conditions[key]) if key in conditions else None for key in LIMIT_KEYS)
    return replace(plan, conditions=conditions), limits_of(robot, parameters, *stated).of(
        plan.joints
    )


def dry_run(plan: MotionPlan, simulation: PlanSimulation, limits: Limits) -> DryRun:
    """Simulate the plan, and refuse it if it passes a limit or the robot touches itself."""
    played = simulation.play(plan)
    if breach := first_violation(plan, played, limits):
        raise InputError(
            f"plan {plan.name}",
            f"in simulation, {breach}",
            "Make a gentler plan, or if the robot can take it, raise the limit where it is set: "
            f"{option('max_speed')}, {option('max_torque')}, [limits] in robot.toml, or the "
            "model's range and velocity",
        )
    both = (0, 1)
    extremes = played.position.min(both), played.position.max(both)
    peaks = np.abs(played.velocity).max(both), np.abs(played.torque).max(both)
    table = np.array([*extremes, *peaks, limits.low, limits.high, limits.speed, limits.torque])
    joints = {
        name: JointUse(*row) for name, row in zip(limits.names, table.T.tolist(), strict=True)
    }
    notes = *simulation.collision.notes, *torque_notes(limits)
    return DryRun(plan.seconds, plan.rate, joints, notes)


def torque_notes(limits: Limits) -> list[str]:
    note = f"the model gives some joints no torque limit; set one with {option('max_torque')}"
    return [note] * bool(np.isinf(limits.torque).any())
