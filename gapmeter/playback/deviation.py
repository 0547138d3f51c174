"""How far a replay is from its log: a column a joint, then six for each floating body."""

import math

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.simulators.model.inertial import welded
from gapmeter.simulators.model.robot import Robot


def deviations(track: Track, rows: slice, position: Floats, pose: Floats) -> Floats:
    """Simulated less measured, for states with rows first. NaN if unmeasured or diverged."""
    between = (1,) * (position.ndim - 2)
    joints = position - track.position[rows].reshape(len(position), *between, position.shape[-1])
    if not track.pose.size:
        return joints
    measured = track.pose[rows].reshape(len(pose), *between, *pose.shape[-2:])
    bodies = body_errors(measured, pose, track.tilt_only)
    return np.concatenate([joints, bodies.reshape(*joints.shape[:-1], 6 * pose.shape[-2])], axis=-1)


def body_errors(measured: Floats, simulated: Floats, tilt_only: Flags) -> Floats:
    """(…, bodies, 6): the shift, and the rotation vector whose length is the geodesic angle."""
    ends = measured[..., 3:], simulated[..., 3:]
    turn = quaternions.rotation_between(*ends)
    if tilt_only.any():
        turn = np.where(tilt_only[:, None], quaternions.tilt_between(*ends), turn)
    return np.concatenate([simulated[..., :3] - measured[..., :3], turn], axis=-1)


def is_measured(track: Track, rows: slice) -> Flags:
    joints, bodies = track.position[rows], track.pose[rows][..., :6]
    bodies = bodies.reshape(len(joints), 6 * bodies.shape[1])
    measured: Flags = ~np.isnan(np.hstack([joints, bodies]))
    return measured


def fit_weights(robot: Robot) -> Floats:
    """By default, a body's shift and its turn count by how far each moves its mass."""
    mechanism, stated = robot.mechanism, robot.weights
    weights = [stated.get(name, 1.0) for name in mechanism.joint_names]
    for place, name in enumerate(mechanism.bodies):
        links = zip(mechanism.links, mechanism.floaters, strict=True)
        whole = welded([link.inertial for link, floater in links if floater == place])
        size = math.sqrt(np.trace(whole.inertia) / 3 / whole.mass)
        weights += [stated.get(f"{name}.position", 1 / size)] * 3
        weights += [stated.get(f"{name}.rotation", 1.0)] * 3
    return np.array(weights)
