"""Forward kinematics, and the mass matrix and gravity load that follow from it."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.quaternions import cross_matrix
from gapmeter.simulators.model.inertial import Inertial
from gapmeter.simulators.model.mechanism import Frame, Mechanism, Shape

_ROWS_AT_ONCE = 5000
_INSTANT = 1e-6
_UNMOVED = np.eye(4)


def point_path(mechanism: Mechanism, frame: Frame, offset: Floats, positions: Floats) -> Floats:
    """(n, 3) world positions of a point given in a frame, for (n, joints) joint positions."""
    point = frame.position + frame.rotation @ offset
    path = np.empty((len(positions), 3))
    for start in range(0, len(positions), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        motion = _motions(mechanism, positions[rows])[mechanism.carriers[frame.link]]
        path[rows] = motion[:, :3, :3] @ point + motion[:, :3, 3]
    return path


def frame_poses(mechanism: Mechanism, frame: Frame, positions: Floats) -> tuple[Floats, Floats]:
    """A frame's origins (n, 3) and axes (n, 3, 3), for (n, joints) joint positions."""
    motion = _motions(mechanism, positions)[mechanism.carriers[frame.link], :, :3]
    return motion @ np.append(frame.position, 1), motion[..., :3] @ frame.rotation


def link_points(mechanism: Mechanism, links: Ints, points: Floats, positions: Floats) -> Floats:
    """Where points on some links, given at the reference pose, move to: (n, points, 3)."""
    motions, carriers = _motions(mechanism, positions), np.array(mechanism.carriers)[links]
    moved, whole = np.empty((len(positions), len(points), 3)), np.c_[points, np.ones(len(points))]
    for carrier in np.unique(carriers):
        moved[:, carriers == carrier] = whole[carriers == carrier] @ motions[carrier, :, :3].mT
    return moved


def robot_shapes(mechanism: Mechanism) -> list[Shape]:
    """The collision shapes that move with a free base."""
    if "base" not in mechanism.bodies:
        return []
    return [s for s in mechanism.shapes if s.link >= 0 and mechanism.floaters[s.link] == 0]


@lru_cache(maxsize=8)
def robot_corners(mechanism: Mechanism) -> tuple[Ints, Floats, Floats]:
    """The corners of the robot's shapes: each one's link, its place, and the radius around it."""
    shapes = robot_shapes(mechanism)
    corners = [shape.corners() for shape in shapes]
    counts = [len(points) for points in corners]
    links = np.repeat([shape.link for shape in shapes], counts)
    return links, np.vstack(corners), np.repeat([shape.padding for shape in shapes], counts)


def shape_corners(mechanism: Mechanism, positions: Floats) -> tuple[Floats, Floats]:
    """Those corners as `link_points` gives them, and the radius around each."""
    links, corners, radii = robot_corners(mechanism)
    return link_points(mechanism, links, corners, positions), radii


def in_body_frame(mechanism: Mechanism, body: int, points: Floats) -> Floats:
    """Express points of a floating tree, given at the reference pose, in its root's frame."""
    root = mechanism.links[list(mechanism.bodies.values())[body]]
    local: Floats = (points - root.position) @ root.rotation
    return local


def from_the_base(mechanism: Mechanism, orientation: Floats, points: Floats) -> Floats:
    """From a base so turned to points that `link_points` has placed, along the world's axes."""
    return in_body_frame(mechanism, 0, points) @ quaternions.to_matrix(orientation).mT


def moments_about(
    mechanism: Mechanism,
    inertials: Sequence[Inertial],
    point: Floats,
    position: Floats,
    velocity: Floats,
    spin: Floats,
) -> tuple[Floats, Floats]:
    """The centre of mass from a point on a free base, and a kilogram's angular momentum about it.

    All are in the base's frame, which turns at `spin`.
    """
    base, is_own = mechanism.links[mechanism.bodies["base"]], np.equal(mechanism.floaters, 0)
    own = np.zeros((len(mechanism.joints) + 1, 1, 4, 4))
    np.add.at(own[:, 0], list(mechanism.carriers), _mass_moments(inertials) * is_own[:, None, None])
    frame = np.eye(4)
    frame[:3] = np.c_[base.rotation.T, -base.rotation.T @ base.position - point]
    center, momentum = np.empty((2, len(position), 3))
    for start in range(0, len(position), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        now = frame @ _motions(mechanism, position[rows])
        soon = frame @ _motions(mechanism, position[rows] + _INSTANT * velocity[rows])
        rate = (soon - now)[..., :3, :] / _INSTANT + cross_matrix(spin[rows]) @ now[..., :3, :]
        moved = now @ own / own[:, 0, 3, 3].sum()
        products = (moved @ rate.mT).sum(axis=0)[:, :3]
        center[rows] = moved.sum(axis=0)[:, :3, 3]
        momentum[rows] = (products - products.mT)[:, [1, 2, 0], [2, 0, 1]]
    return center, momentum


def mass_and_gravity(
    mechanism: Mechanism, positions: Floats, inertials: Sequence[Inertial]
) -> tuple[Floats, Floats]:
    """Mass matrices without armature, (n, joints, joints), and gravity's torques, (n, joints)."""
    loads = Loads(mechanism, positions, inertials)
    return loads.mass_matrices(), loads.gravity


def holding_torque(mechanism: Mechanism, positions: Floats) -> Floats:
    """What holds the model file's own links up against its gravity, (n, joints).

    It is `-Loads.gravity` in few calls of NumPy, since the actuator law needs it at every step.
    """
    moves, joints = _joint_moves(mechanism, positions), mechanism.joints
    weights, twists, up = statics(mechanism)
    moments = np.repeat(weights, len(positions), axis=1)
    lifts = np.empty((len(joints) + 1, len(positions), 1, 4))
    lifts[-1] = up
    for index, joint in enumerate(joints):  # Which way is up, to each body.
        np.matmul(lifts[joint.parent], moves[index], out=lifts[index])
    for index in reversed(range(len(joints))):  # The first moment of all that each body carries.
        if (parent := joints[index].parent) >= 0:
            moments[parent] += moves[index] @ moments[index]
    torques: Floats = np.einsum("jnx,jnx->nj", lifts[:-1, :, 0] @ twists, moments[..., 0])
    return torques


@lru_cache(maxsize=8)
def statics(mechanism: Mechanism) -> tuple[Floats, Floats, Floats]:
    """Each joint's body as mass × (x, y, z, 1), the joints' twists, and the opposite of gravity."""
    own = np.zeros((len(mechanism.joints) + 1, 4, 4))
    np.add.at(own, list(mechanism.carriers), _mass_moments([x.inertial for x in mechanism.links]))
    twists = _twist_powers(mechanism)[0][:, 0].reshape(-1, 4, 4)
    return own[:-1, None, :, 3:], twists, -np.array([*mechanism.gravity, 0])


def joint_inertias(mechanism: Mechanism, pose: Floats, inertials: Sequence[Inertial]) -> Floats:
    """The inertia that each joint moves in one pose, without its rotor."""
    return Loads(mechanism, pose[None], inertials).mass_matrices().diagonal(0, 1, 2).ravel()


class Loads:
    """Each joint's subtree as one rigid body, at n poses. Inner arrays are (joints, n)."""

    def __init__(
        self, mechanism: Mechanism, positions: Floats, inertials: Sequence[Inertial]
    ) -> None:
        joints = mechanism.joints
        self._down = np.array(mechanism.gravity)
        self._carries = np.eye(len(joints), dtype=bool)
        for index, joint in enumerate(joints):
            if joint.parent >= 0:
                self._carries[:, index] |= self._carries[:, joint.parent]
        motions = _motions(mechanism, positions)[:-1]
        own = np.zeros((len(joints) + 1, 4, 4))
        np.add.at(own, list(mechanism.carriers), _mass_moments(inertials))
        moved = motions.reshape(len(joints), 4 * len(positions), 4) @ own[:-1]
        self._moments = np.tensordot(self._carries, moved.reshape(motions.shape) @ motions.mT, 1)
        lines = np.array([[[*j.axis, 0], [*j.anchor, 1]] for j in joints]).reshape(-1, 2, 4)
        placed = motions.reshape(moved.shape) @ lines.mT
        axes, anchors = np.moveaxis(placed.reshape(*motions.shape[:3], 2)[:, :, :3], -1, 0)
        slides = np.array([joint.slides for joint in joints], bool)[:, None, None]
        # What a unit speed of each joint gives: a spin, a velocity at the origin, and a momentum.
        self._spin = np.where(slides, 0.0, axes)
        self._drift = np.where(slides, axes, np.cross(anchors, axes))
        mass, first = self._moments[..., 3, 3:], self._moments[..., 3, :3]
        self._momentum = mass * self._drift + np.cross(self._spin, first)

    @cached_property
    def gravity(self) -> Floats:
        """Gravity's torque on each joint, (n, joints)."""
        torques: Floats = (self._momentum @ self._down).T
        return torques

    @cached_property
    def _angular_momentum(self) -> Floats:
        second, first = self._moments[..., :3, :3], self._moments[..., 3, :3]
        angular: Floats = np.einsum("jnxx->jn", second)[..., None] * self._spin
        angular += np.cross(first, self._drift) - np.einsum("jnxy,jny->jnx", second, self._spin)
        return angular

    def of_base_motion(self, pull: Floats, spin_up: Floats, point: Floats) -> Floats:
        """Torques (n, joints) of more gravity, and of an angular acceleration about a point."""
        linear = np.vecdot(self._momentum, pull + np.cross(spin_up, point))
        torques: Floats = (linear - np.vecdot(self._angular_momentum, spin_up)).T
        return torques

    def mass_matrices(self) -> Floats:
        speeds = np.concatenate([self._spin, self._drift], axis=-1).swapaxes(0, 1)
        momenta = np.concatenate([self._angular_momentum, self._momentum], axis=-1).swapaxes(0, 1)
        products: Floats = speeds @ momenta.mT
        return np.where(self._carries, products, np.where(self._carries.T, products.mT, 0.0))

    def gravity_if_turned(self, hinge: int, joints: Sequence[int]) -> Floats:
        """(3, joints, n): as a hinge turns on by δ, each torque goes as a + b cos δ + c sin δ."""
        axis, sideways = self._spin[hinge], self._momentum[hinge]
        down_cross = cross_matrix(self._down).T
        level = self._down - (axis @ self._down)[:, None] * axis
        pulls = np.array([level, axis @ down_cross])
        arms = np.array([np.einsum("nxy,ny->nx", cross_matrix(sideways), axis), sideways])
        parts = np.zeros((3, len(joints), len(axis)))
        for place, joint in enumerate(joints):
            if self._carries[hinge, joint]:  # To it, gravity turns the other way.
                parts[1:, place] = np.einsum("pnx,nx->pn", pulls, self._momentum[joint])
            elif self._carries[joint, hinge]:  # Part of its load swings round.
                parts[1:, place] = np.einsum("pnx,nx->pn", arms, self._spin[joint] @ down_cross)
        parts[0] = self.gravity.T[list(joints)] - parts[1]
        return parts


def _mass_moments(inertials: Sequence[Inertial]) -> Floats:
    """(links, 4, 4): ∫ x xᵀ dm for x = (x, y, z, 1), which adds up and moves by products."""
    centers = np.array([[*part.center, 1] for part in inertials]).reshape(-1, 4, 1)
    inertias = np.array([part.inertia for part in inertials]).reshape(-1, 3, 3)
    moments: Floats = (
        np.array([part.mass for part in inertials])[:, None, None] * centers * centers.mT
    )
    moments[:, :3, :3] += np.einsum("lxx->l", inertias)[:, None, None] / 2 * np.eye(3) - inertias
    return moments


def _motions(mechanism: Mechanism, positions: Floats) -> Floats:
    """(joints + 1, n, 4, 4): how each joint's body has moved. The last, or -1, is the world."""
    world = np.broadcast_to(_UNMOVED, (1, len(positions), 4, 4))
    motions = np.concatenate([_joint_moves(mechanism, positions), world])
    for index, joint in enumerate(mechanism.joints):
        if joint.parent >= 0:
            motions[index] = motions[joint.parent] @ motions[index]
    return motions


def _joint_moves(mechanism: Mechanism, positions: Floats) -> Floats:
    """(joints, n, 4, 4): how each joint alone moves its body."""
    powers, slides, reference = _twist_powers(mechanism)
    travel = (positions - reference).T
    # Rodrigues' formula, which holds for a slider too as its twist squares to zero.
    shares = np.empty((*travel.shape, 2))
    shares[..., 0], shares[..., 1] = np.where(slides, travel, np.sin(travel)), 1 - np.cos(travel)
    moves: Floats = _UNMOVED + (shares @ powers).reshape(*travel.shape, 4, 4)
    return moves


@lru_cache(maxsize=8)
def _twist_powers(mechanism: Mechanism) -> tuple[Floats, Flags, Floats]:
    """Each joint's twist and its square, (joints, 2, 16), whether it slides, and its reference."""
    joints = mechanism.joints
    slides = np.array([joint.slides for joint in joints], bool)[:, None]
    axes, anchors = np.array([[j.axis, j.anchor] for j in joints]).reshape(-1, 2, 3).swapaxes(0, 1)
    twists = np.zeros((len(joints), 4, 4))
    twists[:, :3, :3] = cross_matrix(axes * ~slides)
    twists[:, :3, 3] = axes * slides - np.einsum("jxy,jy->jx", twists[:, :3, :3], anchors)
    powers = np.stack([twists, twists @ twists], axis=1).reshape(-1, 2, 16)
    return powers, slides, mechanism.reference_pose
