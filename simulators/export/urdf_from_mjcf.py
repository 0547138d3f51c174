"""An MJCF robot as a URDF with its own names, the exported values and its shapes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import from_rotation_vector, roll_pitch_yaw, to_matrix
from gapmeter.simulators.export.exported_model import ExportedModel, in_frame
from gapmeter.simulators.export.mjcf_shapes import Shape
from gapmeter.simulators.export.urdf_edits import (
    NEARLY_NOTHING,
    NO_LIMIT,
    write_effort,
    write_inertial,
)
from gapmeter.simulators.model.mechanism import Link
from gapmeter.simulators.model.xml_text import Node, parse_document


class _Frame(NamedTuple):
    """A URDF link's frame in the world, with every joint at its reference."""

    name: str
    position: Floats
    rotation: Floats


def urdf_from_mjcf(exported: ExportedModel, shapes: dict[int, list[Shape]]) -> Node:
    mechanism = exported.mechanism
    document = parse_document('<?xml version="1.0"?>\n<robot/>\n')
    robot = document.children()[0]
    robot.set(name=Path(mechanism.source).stem)
    taken = {*mechanism.joint_names, *(link.name for link in mechanism.links)}
    base = mechanism.links[0]
    is_only_root = [link.parent for link in mechanism.links].count(-1) == 1
    is_root = is_only_root and mechanism.carriers[0] < 0 and np.allclose(base.rotation, np.eye(3))
    frames = {-1: _Frame("world", np.zeros(3), np.eye(3))}
    if not is_root:
        robot.add("link", {"name": "world"})
    for index, (link, inertial) in enumerate(zip(mechanism.links, exported.inertials, strict=True)):
        joints = [place for place, joint in enumerate(mechanism.joints) if joint.link == index]
        parent, frame = frames[link.parent], _Frame(link.name, link.position, link.rotation)
        if not joints and not (is_root and index == 0):
            _add_joint(robot, _unused(f"{link.name}_mount", taken), "fixed", parent, frame)
        for place in joints:  # A URDF link has one joint, which sits at its origin.
            joint, is_last = mechanism.joints[place], place == joints[-1]
            name = link.name if is_last else _unused(f"{joint.name}_link", taken)
            frame = _Frame(name, joint.anchor, link.rotation)
            _add_moving_joint(robot, exported, place, parent, frame)
            if not is_last:
                write_inertial(robot.add("link", {"name": name}), NEARLY_NOTHING)
            parent = frame
        frames[index] = frame
        node = robot.add("link", {"name": link.name})
        local = in_frame(inertial, frame.position, frame.rotation)
        write_inertial(node, local if local.mass else NEARLY_NOTHING)
        _add_shapes(node, shapes.get(index, []), link, frame)
    return document


def _add_joint(robot: Node, name: str, kind: str, parent: _Frame, child: _Frame) -> Node:
    node = robot.add("joint", {"name": name, "type": kind})
    node.add("parent", {"link": parent.name})
    node.add("child", {"link": child.name})
    position = parent.rotation.T @ (child.position - parent.position)
    node.add("origin", {"xyz": position, "rpy": roll_pitch_yaw(parent.rotation.T @ child.rotation)})
    return node


def _add_moving_joint(
    robot: Node, exported: ExportedModel, index: int, parent: _Frame, child: _Frame
) -> None:
    mechanism = exported.mechanism
    joint = mechanism.joints[index]
    # A URDF places a link at a joint position of zero, and an MJCF at its `ref`.
    if joint.slides:
        at_zero = child._replace(position=child.position - joint.reference * joint.axis)
    else:
        turn = to_matrix(from_rotation_vector(-joint.reference * joint.axis))
        at_zero = child._replace(rotation=turn @ child.rotation)
    kind = "prismatic" if joint.slides else "revolute" if joint.limits else "continuous"
    node = _add_joint(robot, joint.name, kind, parent, at_zero)
    node.add("axis", {"xyz": child.rotation.T @ joint.axis})
    if kind != "continuous":
        low, high = joint.limits or (-NO_LIMIT, NO_LIMIT)
        node.add("limit", {"lower": low, "upper": high})
    write_effort(node, exported.value("torque_limit", index))
    node.add("dynamics", {name: exported.value(name, index) for name in ("damping", "friction")})
    if index in mechanism.couplings:
        leader, offset, factor = mechanism.couplings[index]
        node.add("mimic").set(joint=mechanism.joint_names[leader], multiplier=factor, offset=offset)


def _add_shapes(node: Node, shapes: list[Shape], link: Link, frame: _Frame) -> None:
    shift = link.rotation.T @ (link.position - frame.position)
    for shape in shapes:
        for role in ("visual", "collision") if shape.collides else ("visual",):
            part = node.add(role)
            part.add("origin").set(xyz=shape.position + shift, rpy=roll_pitch_yaw(shape.rotation))
            part.add("geometry").add(shape.tag, shape.attributes)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
