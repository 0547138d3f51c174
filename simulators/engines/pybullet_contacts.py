"""Gives PyBullet's contacts the physical values of `contact.*`. See docs/contact.md.

PyBullet multiplies two surfaces' frictions and restitutions, puts their springs in series and adds
their dampers. Every surface gets the same share, so that any pair has the stated values.
"""

import math
from collections.abc import Mapping

HIGHEST_FRICTION = 10.0


def surface(lane: Mapping[str, float]) -> dict[str, float]:
    """Arguments of `changeDynamics`."""
    arguments = {"lateralFriction": math.sqrt(lane["contact_friction"])}
    if math.isfinite(lane["contact_stiffness"]):
        arguments["contactStiffness"] = 2 * lane["contact_stiffness"]
        arguments["contactDamping"] = lane["contact_damping"] / 2
    elif lane["contact_restitution"] > 0:
        arguments["restitution"] = math.sqrt(lane["contact_restitution"])
        # Otherwise a body is braked just before it touches, and has little left to bounce with.
        arguments["contactProcessingThreshold"] = 0.0
    return arguments
