"""Writes a mechanism as the plainest URDF, so that no engine's defaults have room to act.

There is one link a joint, with its frame at the joint and its axes along the world's. Link and
joint i are called `i`, and a joint's zero is the mechanism's reference.
"""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.mechanism import Inertial, Mechanism
from gapmeter.simulators.rotations import principal_axes, roll_pitch_yaw

# Engines read a mass of zero as "never moves".
_LEAST_INERTIA = 1e-12
_ORIGIN = np.zeros(3)


def mechanism_urdf(mechanism: Mechanism, inertials: Sequence[Inertial]) -> str:
    robot = _new_robot()
    for index, joint in enumerate(mechanism.joints):
        _add_link(robot, str(index), mechanism.carried_by(index, inertials), joint.anchor)
        parent_anchor = mechanism.joints[joint.parent].anchor if joint.parent >= 0 else _ORIGIN
        low, high = np.subtract(joint.limits, joint.reference) if joint.limits else (1.0, -1.0)
        kind = "prismatic" if joint.slides else "revolute" if joint.limits else "continuous"
        element = _add_joint(
            robot, index, joint.parent, kind, joint.anchor - parent_anchor, joint.axis
        )
        if kind != "continuous":  # A lower limit above the upper one stands for none.
            limits = {"lower": _text([low]), "upper": _text([high])}
            SubElement(element, "limit", limits, effort="0", velocity="0")
    return _as_text(robot)


def rotors_urdf(inertias: Iterable[float]) -> str:
    """Balanced flywheels on one fixed base."""
    robot = _new_robot()
    for index, inertia in enumerate(inertias):
        _add_link(robot, str(index), Inertial(1.0, _ORIGIN, inertia * np.eye(3)), _ORIGIN)
        _add_joint(robot, index, -1, "continuous", _ORIGIN, np.array([0.0, 0.0, 1.0]))
    return _as_text(robot)


def _new_robot() -> Element:
    robot = Element("robot", name="gapmeter")
    _add_link(robot, "-1", Inertial(1.0, _ORIGIN, np.eye(3)), _ORIGIN)
    return robot


def _add_link(robot: Element, name: str, body: Inertial, origin: Floats) -> None:
    moments, axes = principal_axes(body.inertia)
    inertial = SubElement(SubElement(robot, "link", name=name), "inertial")
    SubElement(inertial, "origin", xyz=_text(body.center - origin), rpy=_text(roll_pitch_yaw(axes)))
    SubElement(inertial, "mass", value=_text([max(body.mass, _LEAST_INERTIA)]))
    ixx, iyy, izz = (_text([max(moment, _LEAST_INERTIA)]) for moment in moments)
    SubElement(inertial, "inertia", ixx=ixx, iyy=iyy, izz=izz, ixy="0", ixz="0", iyz="0")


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
