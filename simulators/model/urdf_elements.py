"""Writes the elements of a URDF, for exports and for the PyBullet engine."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.quaternions import roll_pitch_yaw
from gapmeter.simulators.model.inertial import Inertial, rounding_margin
from gapmeter.simulators.model.mechanism import Joint
from gapmeter.simulators.model.xml_text import Node, Value, parse_document

INERTIA_ENTRIES = {f"i{'xyz'[i]}{'xyz'[j]}": (i, j) for i in range(3) for j in range(i, 3)}


class Geometry(NamedTuple):
    """The child of a <geometry>."""

    tag: str
    attributes: dict[str, Value]


def new_urdf(name: str) -> tuple[Node, Node]:
    """An empty document and its <robot>."""
    document = parse_document('<?xml version="1.0"?>\n<robot/>\n')
    document.root.set(name=name)
    return document, document.root


def write_inertial(link: Node, local: Inertial, rpy: Iterable[float] = (0, 0, 0)) -> None:
    """The inertia is along axes that are turned by `rpy` from the link's."""
    node = link.ensure("inertial", first=True)
    node.ensure("origin", first=True).set(xyz=local.center, rpy=rpy)
    node.ensure("mass").set(value=local.mass)
    inertia = local.inertia + rounding_margin(local.inertia) * np.eye(3)
    node.ensure("inertia").set(**{name: inertia[at] for name, at in INERTIA_ENTRIES.items()})


def joint_type(joint: Joint, stops: Floats) -> str:
    return "prismatic" if joint.slides else "revolute" if np.isfinite(stops).any() else "continuous"


def add_joint(robot: Node, name: str, kind: str, parent: str, child: str, **origin: Value) -> Node:
    node = robot.add("joint", {"name": name, "type": kind})
    node.add("parent", {"link": parent})
    node.add("child", {"link": child})
    node.add("origin", origin)
    return node


def primitive(kind: str, size: Floats) -> Geometry:
    """From a `Shape`'s kind and size. Planes and capsules are PyBullet's additions to URDF."""
    if kind == "plane":
        return Geometry(kind, {"normal": "0 0 1"})
    if kind == "box":
        return Geometry(kind, {"size": 2 * size})
    if kind == "sphere":
        return Geometry(kind, {"radius": size[0]})
    return Geometry(kind, {"radius": size[0], "length": 2 * size[1]})


def add_shape(link: Node, role: str, shape: Geometry, position: Floats, rotation: Floats) -> None:
    """`role` is "visual" or "collision"."""
    part = link.add(role)
    part.add("origin", {"xyz": position, "rpy": roll_pitch_yaw(rotation)})
    part.add("geometry").add(*shape)


def obj_text(vertices: Floats, triangles: Ints) -> str:
    """A mesh as an OBJ file, for engines that take meshes only from files."""
    lines = [f"v {x!r} {y!r} {z!r}\n" for x, y, z in vertices.tolist()]
    return "".join(lines + [f"f {a} {b} {c}\n" for a, b, c in (triangles + 1).tolist()])


def hull_obj_text(points: Floats) -> str:
    """For an engine that takes the hull of whichever vertices some face uses."""
    return obj_text(points, np.resize(np.arange(len(points)), (-(-len(points) // 3), 3)))
