"""Unit quaternions w, x, y, z along the last axis, from body to world, and other forms of rotation.

SciPy has most of these, but importing it would double a worker's start-up time.
"""

import math

import numpy as np

from gapmeter.core.arrays import Floats

IDENTITY = np.array([1.0, 0.0, 0.0, 0.0])
DOWN = np.array([0.0, 0.0, -1.0])
_EYE = np.eye(3)
# R = 1 + 2·w·[u]× + 2·[u]×·[u]×, as factors of the products of (w, x, y, z) and u = (x, y, z).
_SKEWS = np.cross(_EYE, _EYE[:, None])
_MATRIX_OF_PAIRS = 2 * np.concatenate([_SKEWS[None], _SKEWS[:, None] @ _SKEWS]).reshape(12, 9)


def multiply(first: Floats, second: Floats) -> Floats:
    a, u, b, v = first[..., :1], first[..., 1:], second[..., :1], second[..., 1:]
    scalar = a * b - (u * v).sum(axis=-1, keepdims=True)
    return np.concatenate([scalar, a * v + b * u + np.cross(u, v)], axis=-1)


def inverse(quaternion: Floats) -> Floats:
    inverted: Floats = quaternion * [1, -1, -1, -1]
    return inverted


def rotate(quaternion: Floats, vector: Floats) -> Floats:
    twice = 2 * np.cross(quaternion[..., 1:], vector)
    rotated: Floats = vector + quaternion[..., :1] * twice + np.cross(quaternion[..., 1:], twice)
    return rotated


def normalised(vector: Floats) -> Floats:
    unit: Floats = vector / np.linalg.norm(vector, axis=-1, keepdims=True)
    return unit


def from_rotation_vector(vector: Floats) -> Floats:
    angle = np.linalg.norm(vector, axis=-1, keepdims=True)
    return np.concatenate([np.cos(angle / 2), vector * np.sinc(angle / (2 * np.pi)) / 2], axis=-1)


def rotation_between(first: Floats, second: Floats) -> Floats:
    """The shortest rotation from one to the other, as a vector in the body frame."""
    turn = multiply(inverse(first), second)
    turn *= np.where(turn[..., :1] < 0, -1, 1)
    return _scaled_to_angle(turn[..., 1:], turn[..., :1], 2)


def tilt_between(first: Floats, second: Floats) -> Floats:
    """As `rotation_between`, but ignoring yaw: the rotation between their gravity vectors."""
    down, other = (rotate(inverse(normalised(q)), DOWN) for q in (first, second))
    return _scaled_to_angle(np.cross(other, down), (down * other).sum(axis=-1, keepdims=True), 1)


def from_gravity(down: Floats) -> Floats:
    """The orientation with no yaw in which gravity points that way in the body frame."""
    x, y, z = np.moveaxis(normalised(down), -1, 0)
    return from_euler(np.stack([np.arctan2(-y, -z), np.arctan2(x, np.hypot(y, z)), 0 * x], axis=-1))


def from_euler(angles: Floats) -> Floats:
    """Roll about x, then pitch about y, then yaw about z, all fixed axes, as in a URDF."""
    roll, pitch, yaw = (from_rotation_vector(angles * axis) for axis in np.eye(3))
    return multiply(yaw, multiply(pitch, roll))


def to_matrix(quaternion: Floats) -> Floats:
    """As one product, since a closed loop does this at every step."""
    shape = quaternion.shape[:-1]
    pairs = (quaternion[..., :, None] * quaternion[..., None, 1:]).reshape(*shape, 12)
    matrix: Floats = (pairs @ _MATRIX_OF_PAIRS).reshape(*shape, 3, 3) + _EYE
    return matrix


def heading(quaternion: Floats) -> Floats:
    """The angle about the world's z of a body's own x axis."""
    axes = to_matrix(quaternion)
    return np.arctan2(axes[..., 1, 0], axes[..., 0, 0])


def from_matrix(matrix: Floats) -> Floats:
    """Of one matrix, by the leading eigenvector of Davenport's K."""
    trace, skew = np.trace(matrix), (matrix - matrix.T)[[2, 0, 1], [1, 2, 0]]
    davenport = np.block([[trace, skew], [skew[:, None], matrix + matrix.T - trace * np.eye(3)]])
    quaternion: Floats = np.linalg.eigh(davenport)[1][:, -1]
    return quaternion if quaternion[0] >= 0 else -quaternion


def continuous(series: Floats) -> Floats:
    """With the signs that keep neighbours along the first axis close, to interpolate between."""
    flips = (series[1:] * series[:-1]).sum(axis=-1, keepdims=True) < 0
    signs = np.cumprod(np.where(flips, -1, 1), axis=0)
    return np.concatenate([series[:1], series[1:] * signs])


def _scaled_to_angle(sine: Floats, cosine: Floats, factor: float) -> Floats:
    size = np.linalg.norm(sine, axis=-1, keepdims=True)
    axis = np.where(size > 0, sine / np.maximum(size, 1e-300), [1, 0, 0])
    vector: Floats = axis * factor * np.arctan2(size, cosine)
    return vector


def cross_matrix(vectors: Floats) -> Floats:
    """(…, 3, 3), such that `cross_matrix(a) @ b` is a × b."""
    return (vectors @ _SKEWS.reshape(3, 9)).reshape(*vectors.shape, 3)


def roll_pitch_yaw(rotation: Floats) -> tuple[float, float, float]:
    """A matrix as a URDF's angles. Undoing the yaw first keeps them exact at a pitch of 90°."""
    yaw, about_z = math.atan2(rotation[1, 0], rotation[0, 0]), _SKEWS[2]
    rest = (_EYE - np.sin(yaw) * about_z + (1 - np.cos(yaw)) * (about_z @ about_z)) @ rotation
    return math.atan2(-rest[1, 2], rest[1, 1]), math.atan2(-rest[2, 0], rest[0, 0]), yaw
