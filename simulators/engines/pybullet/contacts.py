"""Gives PyBullet's contacts the physical values of `contact.*`. See docs/contact.md.

PyBullet multiplies two surfaces' frictions and restitutions, puts their springs in series and adds
their dampers. Every surface gets the same share, so that any pair has the stated values.
"""

import math
from collections.abc import Mapping

HIGHEST_FRICTION = 10.0
# The share of a rigid contact's depth that is undone in a step. It adds to every rebound, so
# PyBullet's own value is lowered where a restitution is stated.
_PUSH_BACK, _BOUNCY_PUSH_BACK = 0.08, 0.01


def push_back(lane: Mapping[str, float]) -> float:
    return _BOUNCY_PUSH_BACK if lane["contact_restitution"] > 0 else _PUSH_BACK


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
