"""Forward kinematics, and the mass matrix and gravity load that follow from it."""

from collections.abc import Sequence

import numpy as np

from gapmeter.arrays import Floats, Ints
from gapmeter.simulators.mechanism import Frame, Inertial, Mechanism
from gapmeter.simulators.rotations import about_axis

_ROWS_AT_ONCE = 20_000

# x → rotation @ x + shift, for each of n poses.
_Motion = tuple[Floats, Floats]


def point_path(mechanism: Mechanism, frame: Frame, offset: Floats, positions: Floats) -> Floats:
    """(n, 3) world positions of a point given in a frame, for (n, joints) joint positions."""
    point = frame.position + frame.rotation @ offset
    path = np.empty((len(positions), 3))
    for start in range(0, len(positions), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        rotation, shift = _motions(mechanism, positions[rows])[mechanism.carriers[frame.link]]
        path[rows] = rotation @ point + shift
    return path


def link_points(mechanism: Mechanism, links: Ints, points: Floats, positions: Floats) -> Floats:
    """(n, points, 3): where points on some links, given at the reference pose, are carried."""
    motions = _motions(mechanism, positions)
    moved = np.empty((len(positions), *points.shape))
    carriers = np.array(mechanism.carriers)[links]
    for carrier in np.unique(carriers):
        (rotation, shift), own = motions[carrier], carriers == carrier
        moved[:, own] = points[own] @ rotation.mT + shift[:, None]
    return moved


def in_body_frame(mechanism: Mechanism, body: int, points: Floats) -> Floats:
    """Points of a floating tree, from the world of the reference pose into its root's frame."""
    root = mechanism.links[list(mechanism.bodies.values())[body]]
    local: Floats = (points - root.position) @ root.rotation
    return local


def mass_and_gravity(
    mechanism: Mechanism, positions: Floats, inertials: Sequence[Inertial]
) -> tuple[Floats, Floats]:
    """Mass matrices without armature, (n, joints, joints), and gravity's torques, (n, joints)."""
    joints, poses = mechanism.joints, len(positions)
    motions = _motions(mechanism, positions)
    matrix = np.zeros((poses, len(joints), len(joints)))
    gravity = np.zeros((poses, len(joints)))
    for carrier in range(len(joints)):
        body = mechanism.carried_by(carrier, inertials)
        rotation, shift = motions[carrier]
        center = rotation @ body.center + shift
        linear, angular = np.zeros((2, poses, len(joints), 3))
        index = carrier
        while index >= 0:
            joint, (joint_rotation, joint_shift) = joints[index], motions[index]
            axis = joint_rotation @ joint.axis
            if joint.slides:
                linear[:, index] = axis
            else:
                anchor = joint_rotation @ joint.anchor + joint_shift
                linear[:, index], angular[:, index] = np.cross(axis, center - anchor), axis
            index = joint.parent
        spin = angular @ rotation
        matrix += body.mass * linear @ linear.mT + spin @ body.inertia @ spin.mT
        gravity += body.mass * linear @ np.array(mechanism.gravity)
    return matrix, gravity


def _motions(mechanism: Mechanism, positions: Floats) -> dict[int, _Motion]:
    """How the body on each joint has moved from the reference pose; -1 is the world."""
    poses = len(positions)
    motions: dict[int, _Motion] = {-1: (np.tile(np.eye(3), (poses, 1, 1)), np.zeros((poses, 3)))}
    for index, joint in enumerate(mechanism.joints):
        rotation, shift = motions[joint.parent]
        travel = positions[:, index] - joint.reference
        if joint.slides:
            motions[index] = rotation, shift + travel[:, None] * (rotation @ joint.axis)
        else:
            turned = rotation @ about_axis(joint.axis, travel)
            motions[index] = turned, shift + (rotation - turned) @ joint.anchor
    return motions
