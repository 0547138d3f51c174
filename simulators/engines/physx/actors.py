"""Builds PhysX's scenes and actors from a Mechanism, with none of SAPIEN's loaders or defaults."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.simulators.engine import DIVERGED_SPEED
from gapmeter.simulators.engines.physx import physx, sapien
from gapmeter.simulators.engines.physx.shapes import Shapes, native_axes
from gapmeter.simulators.engines.trees import Tree
from gapmeter.simulators.model.inertial import Inertial, principal_axes
from gapmeter.simulators.model.mechanism import Mechanism, Shape
from gapmeter.simulators.model.rounding import rounded

# With half as many, a chain of stuck joints creeps by 1e-4 rad/s.
_ITERATIONS = 16
# In m/s. SAPIEN's own is 2, under which nothing would bounce.
_BOUNCE_THRESHOLD = 0.1
# Shapes get contacts, which act only if they would be passed in a step, from twice this distance.
_CONTACT_OFFSET = 0.01
# PhysX's own limits on speed would hide a blow-up.
_MAX_SPEED = 100 * DIVERGED_SPEED
# PhysX reads a mass of zero as "never moves".
_MIN_INERTIA = 1e-12
_WORLD = np.zeros(3), np.eye(3)
_configuring = threading.Lock()


class Mass(NamedTuple):
    """An inertial as PhysX takes it. `pose` is that of its principal axes in its link's frame."""

    mass: float
    moments: Floats
    pose: Any


class Collider(NamedTuple):
    """A shape at a pose in a link, which is named as in `Actor.links`. Tree -1 is the scene."""

    tree: int
    link: int
    shape: Shape
    pose: Any
    group: int


class Actor(NamedTuple):
    """A tree in PhysX. `links` are by their joint, and -1 is the root.

    A tree with no joints is a plain rigid body, and has no articulation.
    """

    links: dict[int, Any]
    articulation: Any

    def joint_order(self) -> list[int]:
        """The joints in the order of the articulation's coordinates, which is breadth first."""
        return sorted(self.links.keys() - {-1}, key=lambda joint: self.links[joint].index)

    def place(self, pose: Floats, velocity: Floats, spin: Floats) -> None:
        """Set a floating root's pose, its centre's velocity, and its spin in the world."""
        root = self.links[-1]
        root.entity.pose = sapien.Pose(pose[:3], pose[3:])
        if self.articulation:
            self.articulation.root_linear_velocity = velocity
            self.articulation.root_angular_velocity = spin
        else:
            root.linear_velocity, root.angular_velocity = velocity, spin


def new_scene(mechanism: Mechanism, timestep: float) -> Any:
    """TGS lets stuck joints creep, but PGS loses up to a fifth of a rebound, so contact has TGS.

    A scene copies the settings of the process, which a user's own scenes may rely on.
    """
    with _configuring:
        theirs = physx.get_scene_config()
        physx.set_scene_config(
            gravity=np.array(mechanism.gravity),
            bounce_threshold=_BOUNCE_THRESHOLD,
            enable_tgs=bool(mechanism.shapes),
            enable_enhanced_determinism=True,
        )
        system = physx.PhysxCpuSystem()
        physx.set_scene_config(theirs)
    system.timestep = timestep
    return sapien.pysapien.Scene([system])


class Builder:
    """Adds copies of a mechanism to scenes.

    A floating root has its own link's frame. Any other link's is at its joint, in the world's axes.
    """

    def __init__(self, mechanism: Mechanism, trees: list[Tree]) -> None:
        self._mechanism, self._trees = mechanism, trees
        self.shapes = Shapes(mechanism)
        self._frames: list[dict[int, tuple[Floats, Floats]]] = []
        self._joint_poses: dict[int, tuple[Any, Any]] = {}
        for tree in trees:
            root = mechanism.links[tree.root]
            frames = {-1: (root.position, root.rotation) if tree.body >= 0 else _WORLD}
            for index in tree.joints:
                joint = mechanism.joints[index]
                frames[index], axes = (joint.anchor, np.eye(3)), _with_x_along(joint.axis)
                sides = (_pose(frames[side], joint.anchor, axes) for side in (joint.parent, index))
                self._joint_poses[index] = next(sides), next(sides)
            self._frames.append(frames)

    def masses(self, inertials: Sequence[Inertial]) -> list[dict[int, Mass]]:
        """By tree and link."""
        masses = []
        for tree, frames in zip(self._trees, self._frames, strict=True):
            bodies = {index: self._mechanism.carried_by(index, inertials) for index in tree.joints}
            if tree.body >= 0:
                bodies[-1] = self._mechanism.floating_inertial(tree.body, inertials)
            masses.append({index: _mass(body, frames[index]) for index, body in bodies.items()})
        return masses

    def colliders(self, edge_radius: float) -> list[Collider]:
        """What is welded to the world is in the scene, but still does not touch its own tree."""
        mechanism, colliders = self._mechanism, []
        places = {tree.root: place for place, tree in enumerate(self._trees)}
        for shape in rounded(mechanism, list(mechanism.shapes), edge_radius):
            tree = places.get(mechanism.roots[shape.link], -1) if shape.link >= 0 else -1
            link, group = mechanism.carriers[shape.link] if tree >= 0 else -1, tree + 1
            if tree >= 0 and max(link, self._trees[tree].body) < 0:
                tree = -1
            frame = self._frames[tree][link] if tree >= 0 else _WORLD
            pose = _pose(frame, shape.position, native_axes(shape))
            colliders.append(Collider(tree, link, shape, pose, group))
        return colliders

    def add(
        self,
        scene: Any,
        masses: list[dict[int, Mass]],
        limits: Floats,
        colliders: list[Collider],
        material: Any,
    ) -> list[Actor]:
        """Add one copy at its reference pose, from which the `limits` count too."""
        actors = [self._actor(*own, limits) for own in zip(self._trees, masses, strict=True)]
        ground = physx.PhysxRigidStaticComponent()
        for tree, link, shape, pose, group in colliders:
            native = self.shapes.new(shape, material)
            native.local_pose, native.rest_offset, native.contact_offset = pose, 0, _CONTACT_OFFSET
            native.set_collision_groups([1, 1, 1, group])  # Shapes of one group never touch.
            (actors[tree].links[link] if tree >= 0 else ground).attach(native)
        if colliders:
            scene.add_entity(sapien.Entity().add_component(ground))
        for actor, frames in zip(actors, self._frames, strict=True):
            entities = [sapien.Entity().add_component(link) for link in actor.links.values()]
            entities[0].pose = _pose(_WORLD, *frames[-1])
            for entity in entities:
                scene.add_entity(entity)
        return actors

    def _actor(self, tree: Tree, masses: dict[int, Mass], limits: Floats) -> Actor:
        new_link = physx.PhysxArticulationLinkComponent
        links = {-1: new_link() if tree.joints else physx.PhysxRigidDynamicComponent()}
        if tree.body < 0:
            links[-1].joint.type = "fixed"
        for index in tree.joints:
            links[index] = new_link(links[self._mechanism.joints[index].parent])
        for index, own in masses.items():
            link = links[index]
            link.mass, link.inertia, link.cmass_local_pose = own
            link.linear_damping = link.angular_damping = 0
            link.max_linear_velocity = link.max_angular_velocity = _MAX_SPEED
        for index in tree.joints:
            joint = links[index].joint
            joint.type = (
                "prismatic" if self._mechanism.joints[index].slides else "revolute_unwrapped"
            )
            joint.pose_in_parent, joint.pose_in_child = self._joint_poses[index]
            # Its own friction is a share of the joint's load, and not a torque.
            joint.friction, joint.max_velocity, joint.limits = 0, _MAX_SPEED, limits[index, None]
        articulation = links[-1].articulation if tree.joints else None
        whole = articulation or links[-1]
        whole.sleep_threshold = 0
        whole.solver_position_iterations, whole.solver_velocity_iterations = _ITERATIONS, 1
        return Actor(links, articulation)


def _pose(frame: tuple[Floats, Floats], position: Floats, rotation: Floats) -> Any:
    """A placement in the world, as seen from a frame."""
    origin, axes = frame
    return sapien.Pose((position - origin) @ axes, quaternions.from_matrix(axes.T @ rotation))


def _with_x_along(axis: Floats) -> Floats:
    across = quaternions.normalised(np.cross(axis, np.eye(3)[np.abs(axis).argmin()]))
    return np.column_stack([axis, across, np.cross(axis, across)])


def _mass(body: Inertial, frame: tuple[Floats, Floats]) -> Mass:
    moments, axes = principal_axes(body.inertia)
    pose = _pose(frame, body.center, axes)
    return Mass(max(body.mass, _MIN_INERTIA), np.maximum(moments, _MIN_INERTIA), pose)
