"""Builds DART's skeletons from a Mechanism: one for each tree that moves, and one for the scene."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from gapmeter.core.arrays import Floats
from gapmeter.core.extras import require
from gapmeter.core.spelling import option
from gapmeter.simulators.engines.trees import Tree
from gapmeter.simulators.model.inertial import Inertial, in_frame
from gapmeter.simulators.model.mechanism import Mechanism, Shape
from gapmeter.simulators.model.rounding import rounded
from gapmeter.simulators.model.urdf_elements import obj_text

dartpy = require("dartpy", "dart", option("sim", "dart"))


class Skeleton:
    """A tree in DART. `nodes` and `frames` are its rigid bodies', by their joint; -1 is the root.

    A floating root's frame is at its centre of mass, so that a thrown body's path is a parabola.
    """

    def __init__(self, mechanism: Mechanism, tree: Tree, inertials: Sequence[Inertial]) -> None:
        self.tree, self.native = tree, dartpy.dynamics.Skeleton(f"tree {tree.root}")
        self.nodes: dict[int, Any] = {}
        self.frames = {-1: np.eye(4)}
        self.joints: dict[int, Any] = {}
        if tree.body < 0:
            self.nodes[-1] = self.native.createWeldJointAndBodyNodePair()[1]
        else:
            self.nodes[-1] = self.native.createFreeJointAndBodyNodePair()[1]
            whole = mechanism.floating_inertial(tree.body, inertials)
            self.frames[-1] = _placement(whole.center, mechanism.links[tree.root].rotation)
            self._set_inertial(-1, whole)
        for index in tree.joints:
            self._add_joint(mechanism, index)
            self._set_inertial(index, mechanism.carried_by(index, inertials))

    def _add_joint(self, mechanism: Mechanism, index: int) -> None:
        joint, dynamics = mechanism.joints[index], dartpy.dynamics
        if joint.slides:
            properties = dynamics.PrismaticJointProperties()
            create = self.native.createPrismaticJointAndBodyNodePair
        else:
            properties = dynamics.RevoluteJointProperties()
            create = self.native.createRevoluteJointAndBodyNodePair
        properties.mName = f"joint {index}"  # DART logs each name that it has to make unique.
        node = dynamics.BodyNodeProperties(dynamics.BodyNodeAspectProperties(f"body {index}"))
        native, self.nodes[index] = create(self.nodes[joint.parent], properties, node)
        self.frames[index] = _placement(joint.anchor, np.eye(3))
        native.setAxis(joint.axis)
        native.setTransformFromParentBodyNode(
            _relative(self.frames[joint.parent], self.frames[index])
        )
        self.joints[index] = native

    def _set_inertial(self, carrier: int, inertial: Inertial) -> None:
        own = in_frame(inertial, self.frames[carrier][:3, 3], self.frames[carrier][:3, :3])
        self.nodes[carrier].setInertia(dartpy.dynamics.Inertia(own.mass, own.center, own.inertia))


def set_limits(joint: Any, limits: Floats) -> None:
    joint.setPositionLowerLimit(0, limits[0])
    joint.setPositionUpperLimit(0, limits[1])


def _placement(position: Floats, rotation: Floats) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, position
    return matrix


def _relative(frame: Floats, placed: Floats) -> Any:
    """One placement in the frame of another, as DART takes it."""
    return dartpy.math.Isometry3(np.linalg.solve(frame, placed))


class Contacts:
    """The model's geometry is made once, and shared by all lanes."""

    def __init__(self, mechanism: Mechanism) -> None:
        self._mechanism = mechanism
        self._shapes = [*mechanism.shapes, *_capsule_ends(mechanism)]
        self._geometries = {shape: _geometry(shape) for shape in self._shapes}

    def add_to(
        self,
        world: Any,
        skeletons: Sequence[Skeleton],
        friction: float,
        restitution: float,
        edge_radius: float,
    ) -> None:
        mechanism, solver = self._mechanism, world.getConstraintSolver()
        # With the default detector, FCL, a cylinder sinks into a box and a ball through a mesh.
        solver.setCollisionDetector(dartpy.collision.OdeCollisionDetector())
        # The default solver's friction is a pyramid, up to 41% too strong along its diagonals.
        solver.setBoxedLcpSolver(dartpy.constraint.NsgsFrictionSolver())
        scene = dartpy.dynamics.Skeleton("scene")
        scene.setMobile(False)
        ground = scene.createWeldJointAndBodyNodePair()[1]
        by_root = {skeleton.tree.root: skeleton for skeleton in skeletons}
        for shape in rounded(mechanism, self._shapes, edge_radius):
            body, frame = ground, np.eye(4)
            if shape.link >= 0 and (skeleton := by_root.get(mechanism.roots[shape.link])):
                carrier = mechanism.carriers[shape.link]
                body, frame = skeleton.nodes[carrier], skeleton.frames[carrier]
            node = body.createShapeNode(self._geometries.get(shape) or _geometry(shape))
            node.setRelativeTransform(_relative(frame, _placement(shape.position, shape.rotation)))
            node.createCollisionAspect()
            surface = node.createDynamicsAspect()
            # A pair has the smaller friction, and the product of the restitutions.
            surface.setFrictionCoeff(friction)
            surface.setRestitutionCoeff(math.sqrt(restitution))
        world.addSkeleton(scene)


def _capsule_ends(mechanism: Mechanism) -> list[Shape]:
    """Spheres for capsules' ends. On a box, a capsule alone gets one contact and sinks in."""
    trees = [mechanism.roots[shape.link] if shape.link >= 0 else -1 for shape in mechanism.shapes]
    shapes = list(zip(mechanism.shapes, trees, strict=True))
    flat = {tree for shape, tree in shapes if shape.kind in ("box", "cylinder")}
    return [
        Shape(shape.link, "sphere", shape.size, end, shape.rotation)
        for shape, tree in shapes
        if shape.kind == "capsule" and flat - {tree}
        for end in shape.corners()
    ]


def _geometry(shape: Shape) -> Any:
    dynamics = dartpy.dynamics
    if shape.vertices is not None:
        return _hull(shape.vertices)
    if shape.kind == "plane":
        return dynamics.PlaneShape([0, 0, 1], 0.0)
    if shape.kind == "box":
        return dynamics.BoxShape(2 * shape.size)
    if shape.kind == "sphere":
        return dynamics.SphereShape(shape.size[0])
    rod = dynamics.CapsuleShape if shape.kind == "capsule" else dynamics.CylinderShape
    return rod(shape.size[0], 2 * shape.size[1])


def _hull(vertices: Floats) -> Any:
    """dartpy makes a mesh only from a file that a model names."""
    hull = ConvexHull(vertices)
    a, b, c = vertices[hull.simplices.T]
    is_outward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(axis=1) > 0
    faces = np.where(is_outward[:, None], hull.simplices, hull.simplices[:, ::-1])
    with tempfile.TemporaryDirectory(prefix="gapmeter-") as folder:
        Path(folder, "hull.obj").write_text(obj_text(vertices, faces))
        model = Path(folder, "hull.urdf")
        model.write_text(
            '<robot name="hull"><link name="hull"><collision><geometry>'
            '<mesh filename="hull.obj"/></geometry></collision></link></robot>'
        )
        skeleton = dartpy.utils.DartLoader().parseSkeleton(str(model))
    return skeleton.getBodyNode(0).getShapeNode(0).getShape()
