"""How much of a controller's integral term and gravity compensation an MJCF can hold."""

from collections.abc import Iterator

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.features.export.actuation import Actuation
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.model.mechanism import GRAVCOMP, Mechanism
from gapmeter.simulators.parameters.kinds import KINDS

INTEGRAL = ("integral_gain", "integral_limit", "integral_preload")
# They hold up a load. Were other values refitted in their absence, friction would have to.
HOLDING_KINDS = (*INTEGRAL, "gravity_compensation")


def fit_to_mjcf(
    mechanism: Mechanism, actuation: Actuation, values: LaneValues
) -> Iterator[tuple[str, Flags]]:
    """Change one lane's values in place, and yield what is lost at which joints."""
    has_servo = np.isin(mechanism.joint_names, list(actuation.gains))
    for own, is_on in zip(
        mechanism.native_actuators, actuation.controllers["native_on"], strict=True
    ):
        has_servo[list(own.joints)] &= not is_on

    # An actuator has one state, which the model's own filter may have taken.
    is_taken = ~has_servo | (actuation.controllers["target_filter"] > 0)
    yield "integral_gain", is_taken & (values["integral_gain"][0] > 0)
    for kind in INTEGRAL:
        values[kind][0, is_taken] = KINDS[kind].default

    # `gravcomp` lifts a body, which every joint between it and the world feels alike.
    own, strength = values["gravity_compensation"][0], values["strength"][0]
    limbs, held = np.array(mechanism.limbs), np.zeros_like(own)
    can_hold = has_servo & (strength > 0) & ~_on_free_bases(mechanism) & ~mechanism.shares_drive
    for limb in (limbs == label for label in set(limbs[own > 0])):
        if can_hold[limb].all() and GRAVCOMP not in mechanism.features:
            held[limb] = np.median((own * strength)[limb & (own > 0)]) / strength[limb]
    differs = ~np.isclose(own, held, rtol=1e-9, atol=0)
    yield "gravity_compensation", differs & (held == 0)
    yield "differences in gravity compensation along a limb", differs & (held > 0)
    own[differs] = held[differs]


def _on_free_bases(mechanism: Mechanism) -> Flags:
    """By joint. There `gravcomp` would lift the whole robot, even if the runs held it."""
    free = {*mechanism.free_links, *(mechanism.links[i].name for i in mechanism.bodies.values())}
    roots = (mechanism.links[mechanism.roots[joint.link]] for joint in mechanism.joints)
    return np.array([root.name in free for root in roots], bool)
