"""Finds the joints that share a type of motor or mirror each other, and the links that mirror."""

import math
from collections.abc import Sequence

import numpy as np

from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.model.mechanism import Mechanism

# Figures that agree to this share count as the same, as mirrored CAD parts differ in rounding.
_SAME = 0.03


def like_joints(replayer: Replayer) -> list[int]:
    """For each joint, the first joint that it is like. robot.toml's groups replace those found."""
    mechanism, stated = replayer.mechanism, replayer.robot.like_joints
    if stated is not None:
        first = {joint: min(group) for group in stated for joint in group}
        return [first.get(joint, joint) for joint in range(len(mechanism.joints))]
    kp, kd, masses = replayer.highest("kp"), replayer.highest("kd"), carried_masses(mechanism)
    signatures = []
    for index, joint in enumerate(mechanism.joints):
        motor = joint.slides, joint.drive.torque_limit, joint.armature, kp[index], kd[index]
        # A model that says nothing of its motors shows only which limbs mirror each other.
        says_little = math.isinf(joint.drive.torque_limit) and not joint.armature
        signatures.append((*motor, masses[index] * says_little))
    return _first_alike(signatures)


def mirrored_joints(replayer: Replayer) -> list[int]:
    """For each joint, the first like one that carries the same mass."""
    masses = carried_masses(replayer.mechanism)
    return _first_alike([(2.0**like, masses[j]) for j, like in enumerate(like_joints(replayer))])


def like_links(replayer: Replayer) -> list[int]:
    """For each link, the first of the same mass and inertia on a like joint."""
    mechanism, joints = replayer.mechanism, like_joints(replayer)
    pairs = zip(mechanism.links, mechanism.carriers, strict=True)
    return _first_alike(
        [
            # In powers of two, so that no two labels are near each other.
            (2.0 ** joints[joint] if joint >= 0 else math.nan, own.mass, np.trace(own.inertia))
            for own, joint in ((link.inertial, joint) for link, joint in pairs)
        ]
    )


def carried_masses(mechanism: Mechanism) -> list[float]:
    """All the mass beyond each joint, and last the whole robot's."""
    masses = [0.0] * (len(mechanism.joints) + 1)
    for link, carrier in zip(mechanism.links, mechanism.carriers, strict=True):
        masses[carrier] += link.inertial.mass
    for index, joint in reversed(list(enumerate(mechanism.joints))):
        masses[joint.parent] += masses[index]
    return masses


def _first_alike(signatures: Sequence[Sequence[float]]) -> list[int]:
    rows = np.array(signatures, float).reshape(len(signatures), -1 if signatures else 0)
    is_alike = np.isclose(rows[:, None], rows, rtol=_SAME, atol=0).all(axis=2)
    return [int(row.argmax()) for row in is_alike | np.eye(len(rows), dtype=bool)]
