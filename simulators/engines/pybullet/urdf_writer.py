"""Writes a mechanism as the plainest URDF, so that no engine's defaults have room to act.

There is one link a joint, with its frame at the joint and its axes along the world's. Link and
joint i are called `i`, the base is `-1`, and a joint's zero is the mechanism's reference.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import roll_pitch_yaw
from gapmeter.simulators.model.mechanism import Inertial, Mechanism, Shape, principal_axes
from gapmeter.simulators.model.urdf_elements import (
    Geometry,
    add_joint,
    add_shape,
    joint_type,
    new_urdf,
    primitive,
    write_inertial,
)
from gapmeter.simulators.model.xml_text import Node

# Engines read a mass of zero as "never moves".
_MIN_INERTIA = 1e-12
_ORIGIN = np.zeros(3)
_HELD_BASE = Inertial(1.0, _ORIGIN, np.eye(3))


def tree_urdf(
    mechanism: Mechanism,
    inertials: Sequence[Inertial],
    joints: Iterable[int],
    shapes: Iterable[Shape],
    base: Inertial | None,
) -> str:
    """The base's frame is at its centre of mass. With no `base`, it is the world's frame.

    A hull refers to the file `<its place in shapes>.obj`.
    """
    base = base or _HELD_BASE
    document, robot = new_urdf("gapmeter")
    origins, links = {-1: base.center}, {-1: _add_link(robot, -1, base, base.center)}
    for index in joints:
        joint, name = mechanism.joints[index], str(index)
        kind, origins[index] = joint_type(joint), joint.anchor
        links[index] = _add_link(robot, index, mechanism.carried_by(index, inertials), joint.anchor)
        offset = joint.anchor - origins[joint.parent]
        node = add_joint(robot, name, kind, str(joint.parent), name, xyz=offset)
        node.add("axis", {"xyz": joint.axis})
        if kind != "continuous":  # A lower limit above the upper one stands for none.
            low, high = np.subtract(joint.limits, joint.reference) if joint.limits else (1.0, -1.0)
            node.add("limit", {"lower": low, "upper": high, "effort": "0", "velocity": "0"})
    for number, shape in enumerate(shapes):
        carrier = mechanism.carriers[shape.link] if shape.link >= 0 else -1
        mesh = Geometry("mesh", {"filename": f"{number}.obj"})
        geometry = mesh if shape.kind == "hull" else primitive(shape.kind, shape.size)
        position = shape.position - origins[carrier]
        add_shape(links[carrier], "collision", geometry, position, shape.rotation)
    return str(document)


@lru_cache(maxsize=128)
def rotors_urdf(inertias: tuple[float, ...]) -> str:
    """Balanced flywheels on one fixed base. Every reset of every lane asks for it."""
    document, robot = new_urdf("gapmeter")
    _add_link(robot, -1, _HELD_BASE, _ORIGIN)
    for index, inertia in enumerate(inertias):
        _add_link(robot, index, Inertial(1.0, _ORIGIN, inertia * np.eye(3)), _ORIGIN)
        node = add_joint(robot, str(index), "continuous", "-1", str(index), xyz="0 0 0")
        node.add("axis", {"xyz": "0 0 1"})
    return str(document)


def _add_link(robot: Node, index: int, body: Inertial, origin: Floats) -> Node:
    """The inertia is along its principal axes, which PyBullet itself would find only roughly."""
    moments, axes = principal_axes(body.inertia)
    mass, inertia = max(body.mass, _MIN_INERTIA), np.diag(np.maximum(moments, _MIN_INERTIA))
    link = robot.add("link", {"name": str(index)})
    write_inertial(link, Inertial(mass, body.center - origin, inertia), roll_pitch_yaw(axes))
    return link
