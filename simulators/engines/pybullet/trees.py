"""Splits a mechanism into PyBullet bodies, each of which touches all the others and not itself."""

from dataclasses import dataclass

from gapmeter.core.arrays import Floats
from gapmeter.simulators.engines.pybullet.hulls import hull_obj
from gapmeter.simulators.engines.pybullet.joints import link_inertias
from gapmeter.simulators.engines.pybullet.urdf_writer import tree_urdf
from gapmeter.simulators.model.mechanism import Inertial, Mechanism
from gapmeter.simulators.model.shapes import Shape


@dataclass(frozen=True, eq=False)
class Tree:
    """`floater` is its place in `Mechanism.bodies`, or -1. `meshes` are texts by file name."""

    floater: int
    joints: list[int]
    shapes: list[Shape]
    mesh_files: dict[Shape, str]
    meshes: dict[str, str]


@dataclass(frozen=True, eq=False)
class Blueprint:
    """All that follows from the links' inertials, so that lanes which share them share it."""

    urdfs: list[str]
    roots: list[Inertial]
    link_inertia: Floats


def split_trees(mechanism: Mechanism) -> list[Tree]:
    """The floating ones come first, in their order. With contacts off, the held ones are one."""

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


def draw_blueprint(mechanism: Mechanism, trees: list[Tree], inertials: list[Inertial]) -> Blueprint:
    roots = [mechanism.floating_inertial(body, inertials) for body in range(len(mechanism.bodies))]
    urdfs = []
    for tree in trees:
        base = roots[tree.floater] if tree.floater >= 0 else None
        urdfs.append(
            tree_urdf(mechanism, inertials, tree.joints, base, tree.shapes, tree.mesh_files)
        )
    return Blueprint(urdfs, roots, link_inertias(mechanism, inertials))


def _tree(floater: int, joints: list[int], shapes: list[Shape]) -> Tree:
    files, meshes = {}, {}
    for number, shape in enumerate(shapes):
        if shape.vertices is not None:
            files[shape] = f"{number}.obj"
            meshes[files[shape]] = hull_obj(shape.vertices)
    return Tree(floater, joints, shapes, files, meshes)
