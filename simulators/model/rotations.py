"""Rotation matrices. SciPy has these, but importing it would double a worker's start-up time."""

import math

import numpy as np

from gapmeter.core.arrays import Floats

_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


def cross_matrix(vectors: Floats) -> Floats:
    """(…, 3, 3), such that `cross_matrix(a) @ b` is a × b."""
    return (vectors @ _CROSS).reshape(*vectors.shape, 3)


def about_axis(axis: Floats, angles: Floats) -> Floats:
    """(n, 3, 3) rotations about one unit axis, by Rodrigues' formula."""
    cross = cross_matrix(axis)
    sine, cosine = np.sin(angles)[:, None, None], np.cos(angles)[:, None, None]
    rotations: Floats = np.eye(3) + sine * cross + (1 - cosine) * (cross @ cross)
    return rotations


def principal_axes(inertia: Floats) -> tuple[Floats, Floats]:
    """An inertia's principal moments, and the rotation whose columns are their axes."""
    moments, axes = np.linalg.eigh(inertia)
    if np.linalg.det(axes) < 0:
        axes[:, 0] *= -1
    return np.maximum(moments, 0), axes


def roll_pitch_yaw(rotation: Floats) -> tuple[float, float, float]:
    """URDF's angles. Undoing the yaw first keeps them exact at a pitch of 90 degrees."""
    yaw = math.atan2(rotation[1, 0], rotation[0, 0])
    rest = about_axis(np.array([0.0, 0.0, 1.0]), np.array([-yaw]))[0] @ rotation
    return math.atan2(-rest[1, 2], rest[1, 1]), math.atan2(-rest[2, 0], rest[0, 0]), yaw
