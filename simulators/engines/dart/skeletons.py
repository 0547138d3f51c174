"""Builds DART's skeletons from a Mechanism: one for each tree that moves, and one for the scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.extras import require
from gapmeter.core.spelling import option
from gapmeter.simulators.model.mechanism import Inertial, Mechanism, in_frame

dartpy = require("dartpy", "dart", option("sim", "dart"))

FREE_DOFS = 6


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree that moves. `body` is its place among the floating bodies, or -1 if it is held.

    The coordinates of a lane are the joints', then six for each floating body.
    """

    root: int
    body: int
    joints: tuple[int, ...]
    first_free_dof: int

    @cached_property
    def dofs(self) -> Ints:
        """Where the skeleton's coordinates are among the lane's."""
        free = range(self.first_free_dof, self.first_free_dof + FREE_DOFS * (self.body >= 0))
        return np.array([*free, *self.joints])


def moving_trees(mechanism: Mechanism) -> list[Tree]:
    roots = [mechanism.roots[joint.link] for joint in mechanism.joints]
    return [
        Tree(
            root,
            mechanism.floaters[root],
            tuple(index for index, own in enumerate(roots) if own == root),
            len(roots) + FREE_DOFS * mechanism.floaters[root],
        )
        for root in dict.fromkeys([*mechanism.bodies.values(), *roots])
    ]


class Skeleton:
    """A tree in DART. `nodes` and `frames` are its rigid bodies', by their joint; -1 is the root.

    A floating root's frame is at its centre of mass, so that a thrown body's path is a parabola.
    """

    def __init__(self, mechanism: Mechanism, tree: Tree, inertials: Sequence[Inertial]) -> None:
        self.tree, self.native = tree, dartpy.dynamics.Skeleton(f"tree {tree.root}")
        self.nodes: dict[int, Any] = {}
        self.frames = {-1: np.eye(4)}
        self.joints: list[Any] = []
        if tree.body < 0:
            self.nodes[-1] = self.native.createWeldJointAndBodyNodePair()[1]
        else:
            self.nodes[-1] = self.native.createFreeJointAndBodyNodePair()[1]
            whole = mechanism.floating_inertial(tree.body, inertials)
            self.frames[-1] = placement(whole.center, mechanism.links[tree.root].rotation)
            self._set_inertial(-1, whole)
        for index in tree.joints:
            self._add_joint(mechanism, index)
            self._set_inertial(index, mechanism.carried_by(index, inertials))

    def set_limits(self, index: int, low: float, high: float) -> None:
        joint = self.nodes[index].getParentJoint()
        joint.setPositionLowerLimit(0, low)
        joint.setPositionUpperLimit(0, high)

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
        self.frames[index] = placement(joint.anchor, np.eye(3))
        native.setAxis(joint.axis)
        native.setTransformFromParentBodyNode(
            relative(self.frames[joint.parent], self.frames[index])
        )
        if joint.limits:
            self.set_limits(index, *np.subtract(joint.limits, joint.reference))
            native.setLimitEnforcement(True)
        self.joints.append(native)

    def _set_inertial(self, carrier: int, inertial: Inertial) -> None:
        own = in_frame(inertial, self.frames[carrier][:3, 3], self.frames[carrier][:3, :3])
        self.nodes[carrier].setInertia(dartpy.dynamics.Inertia(own.mass, own.center, own.inertia))


def placement(position: Floats, rotation: Floats) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, position
    return matrix


def relative(frame: Floats, placed: Floats) -> Any:
    """One placement in the frame of another, as DART takes it."""
    return dartpy.math.Isometry3(np.linalg.solve(frame, placed))
