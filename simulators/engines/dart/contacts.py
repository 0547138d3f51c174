"""Gives a DART world its collision shapes, and its contacts the values of `contact.*`."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.engines.dart.skeletons import Skeleton, dartpy, placement, relative
from gapmeter.simulators.engines.restitution import spring_restitution
from gapmeter.simulators.model.mechanism import Inertial, Mechanism, Shape
from gapmeter.simulators.model.urdf_elements import obj_text

# On how many points a shape lands. A box's corner meets a quarter of its mass, too.
_POINTS = {"sphere": 1, "capsule": 2}
_FLAT_POINTS = 4


class Contacts:
    """The geometry is made once, and shared by all lanes."""

    def __init__(self, mechanism: Mechanism) -> None:
        self._mechanism = mechanism
        self._shapes = [*mechanism.shapes, *_capsule_ends(mechanism)]
        self._geometries = [_geometry(shape) for shape in self._shapes]

    def add_to(
        self, world: Any, skeletons: Sequence[Skeleton], friction: float, restitution: float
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
        for shape, geometry in zip(self._shapes, self._geometries, strict=True):
            body, frame = ground, np.eye(4)
            if shape.link >= 0 and (skeleton := by_root.get(mechanism.roots[shape.link])):
                carrier = mechanism.carriers[shape.link]
                body, frame = skeleton.nodes[carrier], skeleton.frames[carrier]
            node = body.createShapeNode(geometry)
            node.setRelativeTransform(relative(frame, placement(shape.position, shape.rotation)))
            node.createCollisionAspect()
            surface = node.createDynamicsAspect()
            # A pair has the smaller friction, and the product of the restitutions.
            surface.setFrictionCoeff(friction)
            surface.setRestitutionCoeff(math.sqrt(restitution))
        world.addSkeleton(scene)

    def restitution(self, values: LaneValues, lane: int, inertials: Sequence[Inertial]) -> float:
        """The stated restitution, or else that of the stated spring and damper."""
        stiffness, damping = (values[f"contact_{k}"][lane, 0] for k in ("stiffness", "damping"))
        if math.isinf(stiffness) or not (mass := self._mass_on_a_point(inertials)):
            return float(values["contact_restitution"][lane, 0])
        return spring_restitution(damping / (2 * math.sqrt(stiffness * mass)))

    def _mass_on_a_point(self, inertials: Sequence[Inertial]) -> float:
        """The mass per contact point of the body with the lowest shape, which lands first."""
        mechanism = self._mechanism
        carriers, floaters = mechanism.carriers, mechanism.floaters
        moving = [
            shape
            for shape in mechanism.shapes
            if shape.link >= 0 and max(carriers[shape.link], floaters[shape.link]) >= 0
        ]
        if not moving:
            return 0.0
        foot = min(moving, key=lambda shape: shape.corners()[:, 2].min() - shape.padding)
        if carriers[foot.link] >= 0:
            body = mechanism.carried_by(carriers[foot.link], inertials)
        else:
            body = mechanism.floating_inertial(floaters[foot.link], inertials)
        return body.mass / _POINTS.get(foot.kind, _FLAT_POINTS)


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
