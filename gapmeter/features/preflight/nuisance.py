"""Ways in which a robot may differ from its model, though the ranges do not vary them.

Each would pass for a change in whichever condition acts most like it, so the belief is spread by
that much. They are not inferred: a short run's noise would lead them, and the conditions, astray.
"""

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.simulators.link_inertia import CENTER
from gapmeter.simulators.parameters.layout import ParameterLayout

_JOINT_KINDS, _SHARE = ("friction", "damping", "armature"), 0.15
# Of the base's radius of gyration.
_CENTER_SHARE = 0.1


def leeway(layout: ParameterLayout, nominal: Floats, is_varied: Flags) -> Floats:
    """(ways, parameters): one standard deviation of each."""
    ways = np.zeros((len(_JOINT_KINDS) + len(CENTER), len(nominal)))
    for way, kind in zip(ways, _JOINT_KINDS, strict=False):
        way[layout.of_kind[kind]] = _SHARE * nominal[layout.of_kind[kind]]
    if (base := layout.mechanism.bodies.get("base")) is not None:
        inertial = layout.mechanism.links[base].inertial
        radius = np.sqrt(np.trace(inertial.inertia) / 2 / (inertial.mass or np.inf))
        for way, kind in zip(ways[len(_JOINT_KINDS) :], CENTER, strict=True):
            way[layout.of_kind[kind][base]] = _CENTER_SHARE * radius
    ways[:, is_varied] = 0
    return ways[ways.any(axis=1)]
