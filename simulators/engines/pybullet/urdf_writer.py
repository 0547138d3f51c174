"""Writes a mechanism as the plainest URDF, so that no engine's defaults have room to act.

There is one link a joint, with its frame at the joint and its axes along the world's. Link and
joint i are called `i`, the base is `-1`, and a joint's zero is the mechanism's reference.
"""

from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import roll_pitch_yaw
from gapmeter.simulators.model.mechanism import Inertial, Mechanism, principal_axes, rounding_room
from gapmeter.simulators.model.shapes import Shape

# Engines read a mass of zero as "never moves".
_MIN_INERTIA = 1e-12
_ORIGIN = np.zeros(3)
_HELD_BASE = Inertial(1.0, _ORIGIN, np.eye(3))


def tree_urdf(
    mechanism: Mechanism,
    inertials: Sequence[Inertial],
    joints: Iterable[int],
    base: Inertial | None = None,
    shapes: Iterable[Shape] = (),
    mesh_files: Mapping[Shape, str] | None = None,
) -> str:
    """Some joints with all their parents, on a base whose frame is at its centre of mass.

    With no `base`, that frame is the world's. `mesh_files` names a file for each hull.
    """
    base = base or _HELD_BASE
    robot = Element("robot", name="gapmeter")
    origins = {-1: base.center}
    links = {-1: _add_link(robot, "-1", base, base.center)}
    for index in joints:
        joint = mechanism.joints[index]
        origins[index] = joint.anchor
        body = mechanism.carried_by(index, inertials)
        links[index] = _add_link(robot, str(index), body, joint.anchor)
        low, high = np.subtract(joint.limits, joint.reference) if joint.limits else (1.0, -1.0)
        kind = "prismatic" if joint.slides else "revolute" if joint.limits else "continuous"
        element = _add_joint(
            robot, index, joint.parent, kind, joint.anchor - origins[joint.parent], joint.axis
        )
        if kind != "continuous":  # A lower limit above the upper one stands for none.
            limits = {"lower": _text([low]), "upper": _text([high])}
            SubElement(element, "limit", limits, effort="0", velocity="0")
    for shape in shapes:
        carrier = mechanism.carriers[shape.link] if shape.link >= 0 else -1
        _add_shape(links[carrier], shape, origins[carrier], mesh_files or {})
    return _as_text(robot)


def rotors_urdf(inertias: Iterable[float]) -> str:
    """Balanced flywheels on one fixed base."""
    robot = Element("robot", name="gapmeter")
    _add_link(robot, "-1", _HELD_BASE, _ORIGIN)
    for index, inertia in enumerate(inertias):
        _add_link(robot, str(index), Inertial(1.0, _ORIGIN, inertia * np.eye(3)), _ORIGIN)
        _add_joint(robot, index, -1, "continuous", _ORIGIN, np.array([0.0, 0.0, 1.0]))
    return _as_text(robot)


def _add_link(robot: Element, name: str, body: Inertial, origin: Floats) -> Element:
    moments, axes = principal_axes(body.inertia)
    moments += rounding_room(body.inertia)
    link = SubElement(robot, "link", name=name)
    inertial = SubElement(link, "inertial")
    SubElement(inertial, "origin", xyz=_text(body.center - origin), rpy=_text(roll_pitch_yaw(axes)))
    SubElement(inertial, "mass", value=_text([max(body.mass, _MIN_INERTIA)]))
    ixx, iyy, izz = (_text([max(moment, _MIN_INERTIA)]) for moment in moments)
    SubElement(inertial, "inertia", ixx=ixx, iyy=iyy, izz=izz, ixy="0", ixz="0", iyz="0")
    return link


def _add_shape(
    link: Element, shape: Shape, origin: Floats, mesh_files: Mapping[Shape, str]
) -> None:
    """Planes and capsules are PyBullet's additions to URDF."""
    collision = SubElement(link, "collision")
    angles = roll_pitch_yaw(shape.rotation)
    SubElement(collision, "origin", xyz=_text(shape.position - origin), rpy=_text(angles))
    geometry, radius = SubElement(collision, "geometry"), _text(shape.size[:1])
    if shape.kind == "hull":
        SubElement(geometry, "mesh", filename=mesh_files[shape])
    elif shape.kind == "plane":
        SubElement(geometry, "plane", normal="0 0 1")
    elif shape.kind == "box":
        SubElement(geometry, "box", size=_text(2 * shape.size))
    elif shape.kind == "sphere":
        SubElement(geometry, "sphere", radius=radius)
    else:
        SubElement(geometry, shape.kind, radius=radius, length=_text(2 * shape.size[1:2]))


def _add_joint(
    robot: Element, index: int, parent: int, kind: str, origin: Floats, axis: Floats
) -> Element:
    joint = SubElement(robot, "joint", name=str(index), type=kind)
    SubElement(joint, "parent", link=str(parent))
    SubElement(joint, "child", link=str(index))
    SubElement(joint, "origin", xyz=_text(origin), rpy="0 0 0")
    SubElement(joint, "axis", xyz=_text(axis))
    return joint


def _as_text(robot: Element) -> str:
    indent(robot)  # PyBullet breaks a long line in two, even in the middle of a number.
    return tostring(robot, encoding="unicode")


def _text(numbers: Iterable[float]) -> str:
    return " ".join(repr(float(number)) for number in numbers)
