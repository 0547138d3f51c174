"""Splits a mechanism into PyBullet bodies, each of which touches all the others and not itself."""

import math
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.engines.pybullet.joints import link_inertias
from gapmeter.simulators.engines.pybullet.urdf_writer import tree_urdf
from gapmeter.simulators.model.mechanism import Inertial, Mechanism, Shape
from gapmeter.simulators.model.urdf_elements import obj_text

_HULL_MARGIN = 0.001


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
    """All that follows from the links' inertials, so that lanes which share them share it."""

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


def body_models(mechanism: Mechanism, trees: list[Tree], inertials: list[Inertial]) -> BodyModels:
    roots = [mechanism.floating_inertial(body, inertials) for body in range(len(mechanism.bodies))]
    urdfs = []
    for tree in trees:
        base = roots[tree.floater] if tree.floater >= 0 else None
        urdfs.append(tree_urdf(mechanism, inertials, tree.joints, tree.shapes, base))
    return BodyModels(urdfs, roots, link_inertias(mechanism, inertials))


def _tree(floater: int, joints: list[int], shapes: list[Shape]) -> Tree:
    hulls = ((number, shape.vertices) for number, shape in enumerate(shapes))
    meshes = {f"{n}.obj": _hull_obj(vertices) for n, vertices in hulls if vertices is not None}
    return Tree(floater, joints, shapes, meshes)


def _hull_obj(vertices: Floats) -> str:
    """PyBullet pads a hull with a margin, so every face is first moved in by that much."""
    points = _inset(vertices)
    # PyBullet takes the hull of whichever vertices some face uses.
    return obj_text(points, np.resize(np.arange(len(points)), (math.ceil(len(points) / 3), 3)))


def _inset(vertices: Floats) -> Floats:
    # Imported here, as it would double the start-up time of a worker that has no hulls.
    from scipy.spatial import ConvexHull, HalfspaceIntersection, QhullError

    try:
        faces = ConvexHull(vertices).equations + np.array([0, 0, 0, _HULL_MARGIN])
        corners = HalfspaceIntersection(faces, vertices.mean(axis=0)).intersections
        return np.asarray(corners[ConvexHull(corners).vertices])
    except QhullError:  # It is thinner than two margins.
        return vertices
