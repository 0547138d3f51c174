"""Writes a controller's gravity compensation into an MJCF, as its bodies' `gravcomp`."""

import math

import numpy as np

from gapmeter.core.names import listing
from gapmeter.simulators.export.exported_model import ExportedModel, Servo
from gapmeter.simulators.model.inertial import in_frame
from gapmeter.simulators.model.xml_text import Node

_TOKEN_MASS, _TOKEN_MOMENT = 1e-9, 1e-12


def write_gravcomp(bodies: list[Node], exported: ExportedModel) -> list[str]:
    """The firmware lifts the model file's weights at its centres, whatever the fit found."""
    mechanism, moved = exported.mechanism, []
    parts = zip(bodies, mechanism.links, mechanism.carriers, exported.inertials, strict=True)
    for body, link, carrier, fitted in parts:
        servo = exported.servos.get(mechanism.joint_names[carrier]) if carrier >= 0 else None
        if not (servo and (lifted := servo.gravity_compensation * link.inertial.mass)):
            continue
        if fitted.mass and np.allclose(fitted.center, link.inertial.center, rtol=0, atol=1e-12):
            body.set(gravcomp=lifted / fitted.mass)
            continue
        # MuJoCo lifts a body at its centre of mass, so another body marks the place.
        marker = body.add("body", {"name": f"{link.name}_gravcomp"})
        center = in_frame(link.inertial, link.position, link.rotation).center
        marker.set(pos=center, gravcomp=lifted / _TOKEN_MASS)
        marker.add("inertial").set(pos="0 0 0", mass=_TOKEN_MASS, diaginertia=[_TOKEN_MOMENT] * 3)
        moved.append(link.name)
    note = (
        "gravity compensation acts at the model's centre of mass and not at the fitted one, so a "
        f"body of next to no mass is added to {listing(moved)}"
    )
    return [note] * bool(moved)


def write_shared_limit(joint: Node, servo: Servo) -> None:
    """Only the joint's own limit bounds the sum of the servo and gravity compensation."""
    is_limited = math.isfinite(servo.highest)
    joint.set(actuatorgravcomp="true", actuatorfrclimited=str(is_limited).lower())
    if is_limited:
        joint.set(actuatorfrcrange=(servo.lowest, servo.highest))
