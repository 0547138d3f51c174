"""The joint torques of a held tree, as a linear function of its bodies' inertial parameters.

A body is all that is welded between one joint and the next. Its ten parameters are taken in the
frame of that joint's link, about its origin (Atkeson, An and Hollerbach, IJRR 1986).
"""

from collections.abc import Iterator

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import cross_matrix
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.link_inertia import link_inertials
from gapmeter.simulators.model.mechanism import Mechanism

# The mass, its first moment, and the inertia.
INERTIAL_PARAMETERS = ("m", "mx", "my", "mz", "xx", "xy", "yy", "xz", "yz", "zz")
_ROWS, _COLUMNS = [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]


def inertial_parameters(mechanism: Mechanism, values: LaneValues) -> Floats:
    """Those of each joint's body under some lanes' values: (lanes, joints, 10)."""
    mass, center, inertia = link_inertials(mechanism, values)
    frames = [mechanism.links[mechanism.joints[joint].link] for joint in mechanism.carriers]
    rotation = np.array([frame.rotation for frame in frames])
    center = np.vecmat(center - [frame.position for frame in frames], rotation)
    arm = cross_matrix(center)
    inertia = rotation.mT @ inertia @ rotation - mass[..., None, None] * arm @ arm
    of_links = np.dstack([mass, mass[..., None] * center, inertia[..., _ROWS, _COLUMNS]])
    is_carried = np.equal.outer(range(len(mechanism.joints)), mechanism.carriers)
    parameters: Floats = is_carried @ of_links
    return parameters


def point_masses(centers: Floats) -> Floats:
    """The parameters of a unit mass at each of some points: (points, 10)."""
    arm = cross_matrix(centers)
    return np.column_stack([np.ones(len(centers)), centers, -(arm @ arm)[:, _ROWS, _COLUMNS]])


def regressor(
    mechanism: Mechanism, position: Floats, velocity: Floats, acceleration: Floats
) -> Floats:
    """For (n, joints) states: the torque on each joint for each parameter, (n, joints, joints, 10).

    The third axis is the body.
    """
    whole = np.zeros((*position.shape, position.shape[1], len(INERTIAL_PARAMETERS)))
    for body, bearers, block in body_regressors(mechanism, position, velocity, acceleration):
        whole[:, bearers, body] = block
    return whole


def body_regressors(
    mechanism: Mechanism, position: Floats, velocity: Floats, acceleration: Floats
) -> Iterator[tuple[int, list[int], Floats]]:
    """Each body, the joints that bear it, and their part of the regressor: (n, bearers, 10)."""
    # By body, twists in its own frame as (angular, linear) rows: its velocity, its acceleration
    # with gravity's opposite, and then the unit twist of each joint that bears it.
    twists = {-1: np.zeros((len(position), 2, 6))}
    twists[-1][:, 1, 3:] = np.negative(mechanism.gravity)
    bearers: dict[int, list[int]] = {-1: []}
    for index, joint in enumerate(mechanism.joints):
        axis, adjoint = _joint_motion(mechanism, index, position[:, index] - joint.reference)
        own = np.concatenate(
            [twists[joint.parent] @ adjoint.mT, np.broadcast_to(axis, (len(position), 1, 6))], 1
        )
        own[:, 0] += velocity[:, index, None] * axis
        own[:, 1] += acceleration[:, index, None] * axis
        own[:, 1] -= velocity[:, index, None] * (own[:, 0] @ _bracket(axis).T)
        twists[index], bearers[index] = own, [*bearers[joint.parent], index]
        yield index, bearers[index], own[:, 2:] @ _wrench_regressor(own[:, 0], own[:, 1])


def _joint_motion(mechanism: Mechanism, index: int, travel: Floats) -> tuple[Floats, Floats]:
    """The joint's unit twist in its body's frame, and what takes its parent's twists there."""
    joint = mechanism.joints[index]
    spin = np.zeros(3) if joint.slides else joint.axis
    to_body = _into_frame(mechanism, index)
    axis = to_body @ np.r_[spin, joint.axis if joint.slides else np.cross(joint.anchor, spin)]
    at_rest = to_body @ np.linalg.inv(_into_frame(mechanism, joint.parent))
    # Rodrigues' formula, which holds for a slider too as its bracket squares to zero.
    turn = -_bracket(axis)
    shares = [np.ones_like(travel), travel if joint.slides else np.sin(travel), 1 - np.cos(travel)]
    powers = np.array([at_rest, turn @ at_rest, turn @ turn @ at_rest])
    return axis, np.tensordot(np.transpose(shares), powers, 1)


def _into_frame(mechanism: Mechanism, joint: int) -> Floats:
    """What takes a twist from the world to that joint's link, at the reference pose."""
    if joint < 0:
        return np.eye(6)
    link = mechanism.links[mechanism.joints[joint].link]
    back = link.rotation.T
    return np.block([[back, np.zeros((3, 3))], [-back @ cross_matrix(link.position), back]])


def _bracket(twist: Floats) -> Floats:
    spin, drift = cross_matrix(twist[:3]), cross_matrix(twist[3:])
    return np.block([[spin, np.zeros((3, 3))], [drift, spin]])


def _wrench_regressor(velocity: Floats, acceleration: Floats) -> Floats:
    """The Newton-Euler equations: (n, moment and force, parameters)."""
    spin, turning = velocity[:, :3], acceleration[:, :3]
    linear = acceleration[:, 3:] + np.cross(spin, velocity[:, 3:])
    spun = cross_matrix(spin)
    wrench = np.zeros((len(velocity), 6, len(INERTIAL_PARAMETERS)))
    wrench[:, 3:, 0] = linear
    wrench[:, :3, 1:4] = -cross_matrix(linear)
    wrench[:, 3:, 1:4] = cross_matrix(turning) + spun @ spun
    wrench[:, :3, 4:] = _inertia_times(turning) + spun @ _inertia_times(spin)
    return wrench


def _inertia_times(vectors: Floats) -> Floats:
    """The matrices that give inertia × vector from the inertia's six parameters."""
    matrices = np.zeros((len(vectors), 3, 6))
    matrices[:, _ROWS, range(6)] = vectors[:, _COLUMNS]
    matrices[:, _COLUMNS, range(6)] = vectors[:, _ROWS]
    return matrices
