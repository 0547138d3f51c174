"""Splits a mechanism into PyBullet bodies, each of which touches all the others and not itself.

Each is written as the plainest URDF, so that no default has room to act. There is one link a
joint, with its frame at the joint and its axes along the world's. Link and joint i are called `i`,
the base is `-1`, and a joint's zero is the mechanism's reference.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import roll_pitch_yaw
from gapmeter.simulators.kinematics import joint_inertias
from gapmeter.simulators.model.inertial import Inertial, principal_axes
from gapmeter.simulators.model.mechanism import Mechanism, Shape
from gapmeter.simulators.model.urdf_elements import (
    Geometry,
    add_joint,
    add_shape,
    hull_obj_text,
    joint_type,
    new_urdf,
    primitive,
    write_inertial,
)
from gapmeter.simulators.model.xml_text import Node
from gapmeter.simulators.parameters.stops import closed_ends

_HULL_MARGIN = 0.001
# Engines read a mass of zero as "never moves".
_MIN_INERTIA = 1e-12
_ORIGIN = np.zeros(3)
_HELD_BASE = Inertial(1.0, _ORIGIN, np.eye(3))


@dataclass(frozen=True, eq=False)
class Tree:
    """One PyBullet body. `floater` is its place in `Mechanism.bodies`, or -1 if it is held.

    `meshes` has the text of each OBJ file by its name.
    """

    floater: int
    joints: list[int]
    shapes: list[Shape]
    meshes: dict[str, str]


@dataclass(frozen=True, eq=False)
class BodyModels:
    """All that follows from the inertials and stops, so that lanes which share them share it."""

    urdfs: list[str]
    roots: list[Inertial]
    link_inertia: Floats


def split_trees(mechanism: Mechanism) -> list[Tree]:
    """Floating trees come first, in their order. With contacts off, the held ones are one body."""

    def root(link: int) -> int:
        is_apart = link >= 0 and (mechanism.shapes or mechanism.floaters[link] >= 0)
        return mechanism.roots[link] if is_apart else -1

    floating = list(mechanism.bodies.values())
    of_joints = [root(joint.link) for joint in mechanism.joints]
    trees = []
    for place, own in enumerate(dict.fromkeys(floating + of_joints)):
        joints = [index for index, other in enumerate(of_joints) if other == own]
        shapes = [shape for shape in mechanism.shapes if root(shape.link) == own]
        trees.append(_tree(place if own in floating else -1, joints, shapes))
    taken = {shape for tree in trees for shape in tree.shapes}
    return trees + [_tree(-1, [], [shape]) for shape in mechanism.shapes if shape not in taken]


def body_models(
    mechanism: Mechanism, trees: list[Tree], inertials: list[Inertial], stops: Floats
) -> BodyModels:
    roots = [mechanism.floating_inertial(body, inertials) for body in range(len(mechanism.bodies))]
    bases = dict(enumerate(roots)) | {-1: _HELD_BASE}
    urdfs = [_tree_urdf(mechanism, inertials, stops, tree, bases[tree.floater]) for tree in trees]
    return BodyModels(urdfs, roots, joint_inertias(mechanism, mechanism.reference_pose, inertials))


def _tree(floater: int, joints: list[int], shapes: list[Shape]) -> Tree:
    hulls = ((number, shape.vertices) for number, shape in enumerate(shapes))
    meshes = {
        f"{n}.obj": hull_obj_text(_inset(vertices)) for n, vertices in hulls if vertices is not None
    }
    return Tree(floater, joints, shapes, meshes)


def _inset(vertices: Floats) -> Floats:
    """PyBullet pads a hull with a margin, so every face is first moved in by that much."""
    # Imported here, as it would double the start-up time of a worker that has no hulls.
    from scipy.spatial import ConvexHull, HalfspaceIntersection, QhullError

    try:
        faces = ConvexHull(vertices).equations + np.array([0, 0, 0, _HULL_MARGIN])
        corners = HalfspaceIntersection(faces, vertices.mean(axis=0)).intersections
        return np.asarray(corners[ConvexHull(corners).vertices])
    except QhullError:  # It is thinner than two margins.
        return vertices


def _tree_urdf(
    mechanism: Mechanism, inertials: list[Inertial], stops: Floats, tree: Tree, base: Inertial
) -> str:
    """The base's frame is at its centre of mass. A hull is the file `<its place>.obj`."""
    document, robot = new_urdf("gapmeter")
    origins, links = {-1: base.center}, {-1: _add_link(robot, -1, base, base.center)}
    for index in tree.joints:
        joint, name = mechanism.joints[index], str(index)
        kind, origins[index] = joint_type(joint, stops[index]), joint.anchor
        links[index] = _add_link(robot, index, mechanism.carried_by(index, inertials), joint.anchor)
        offset = joint.anchor - origins[joint.parent]
        node = add_joint(robot, name, kind, str(joint.parent), name, xyz=offset)
        node.add("axis", {"xyz": joint.axis})
        if kind != "continuous":  # A lower limit above the upper one stands for none.
            is_limited = np.isfinite(stops[index]).any()
            low, high = closed_ends(stops[index] - joint.reference) if is_limited else (1.0, -1.0)
            node.add("limit", {"lower": low, "upper": high, "effort": "0", "velocity": "0"})
    for number, shape in enumerate(tree.shapes):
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
