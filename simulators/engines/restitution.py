"""Converts between a restitution and a damped spring, for engines that have only one of them."""

import math
from functools import cache

import numpy as np

from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.mechanism import Mechanism

# On how many points a shape lands. A box's corner meets a quarter of its mass, too.
_POINTS = {"sphere": 1, "capsule": 2}
_FLAT_POINTS = 4
_RATIOS = np.r_[np.linspace(0, 0.999, 200), np.geomspace(1.001, 100, 200)]


def spring_restitution(damping_ratio: float) -> float:
    """The restitution of a spring and damper that let go when their force reaches zero."""
    if damping_ratio == 1:
        return math.exp(-2)
    angle = math.acos(damping_ratio) if damping_ratio < 1 else math.acosh(damping_ratio)
    return math.exp(-2 * damping_ratio * angle / math.sqrt(abs(1 - damping_ratio**2)))


def damping_ratio(restitution: float) -> float:
    """The inverse of `spring_restitution`, which has no closed form."""
    return float(np.interp(-math.log(restitution), _exponents(), _RATIOS))


def rigid_restitution(mechanism: Mechanism, values: LaneValues, lane: int = 0) -> float:
    """The stated restitution, or else that of the stated spring and damper."""
    stiffness, damping = (values[f"contact_{k}"][lane, 0] for k in ("stiffness", "damping"))
    if math.isinf(stiffness) or not (mass := _mass_on_a_point(mechanism, values, lane)):
        return float(values["contact_restitution"][lane, 0])
    return spring_restitution(damping / (2 * math.sqrt(stiffness * mass)))


def rigid_contact_notes(engine: str, mechanism: Mechanism, values: LaneValues) -> list[str]:
    """What an engine that takes `rigid_restitution` makes of one lane's spring and damper."""
    if not np.isfinite(values["contact_stiffness"]).any():
        return []
    return [
        f"{engine} has no contact stiffness or damping, so a rigid contact with the restitution "
        f"that they give ({rigid_restitution(mechanism, values):.2f}) stands in for them"
    ]


def _mass_on_a_point(mechanism: Mechanism, values: LaneValues, lane: int) -> float:
    """The mass per contact point of the body with the lowest shape, which lands first."""
    carriers, floaters = mechanism.carriers, mechanism.floaters
    moving = [shape for shape in mechanism.shapes if not mechanism.is_scene(shape)]
    if not moving:
        return 0.0
    foot = min(moving, key=lambda shape: shape.corners()[:, 2].min() - shape.padding)
    inertials = lane_inertials(mechanism, values, lane)
    if carriers[foot.link] >= 0:
        body = mechanism.carried_by(carriers[foot.link], inertials)
    else:
        body = mechanism.floating_inertial(floaters[foot.link], inertials)
    return body.mass / _POINTS.get(foot.kind, _FLAT_POINTS)


@cache
def _exponents() -> list[float]:
    return [-math.log(spring_restitution(ratio)) for ratio in _RATIOS]
