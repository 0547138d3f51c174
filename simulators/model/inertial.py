"""The mass, centre and inertia of a rigid body, and their algebra."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats

# Relative to a body's largest moment of inertia.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Inertial:
    """A mass, its centre, and its inertia about that centre."""

    mass: float
    center: Floats
    inertia: Floats


def welded(parts: Sequence[Inertial]) -> Inertial:
    """The inertial of several bodies that are rigidly joined."""
    mass = sum(part.mass for part in parts)
    center, inertia = np.zeros(3), np.zeros((3, 3))
    for part in parts:
        center += part.center * (part.mass / mass if mass else 1 / len(parts))
    for part in parts:
        arm = part.center - center
        inertia += part.inertia + part.mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
    return Inertial(mass, center, inertia)


def rounding_margin(inertia: Floats) -> float:
    """What to add to each moment of a flat body, whose largest is the sum of the other two.

    Once rounding puts it over that sum, MuJoCo refuses the body and PyBullet zeroes its inertia.
    """
    smallest, middle, largest = np.linalg.eigvalsh(inertia)
    return (
        float(3 * ROUNDING * largest) if smallest + middle - largest < ROUNDING * largest else 0.0
    )


def principal_axes(inertia: Floats) -> tuple[Floats, Floats]:
    """An inertia's principal moments, and the rotation whose columns are their axes."""
    moments, axes = np.linalg.eigh(inertia)
    if np.linalg.det(axes) < 0:
        axes[:, 0] *= -1
    return np.maximum(moments, 0), axes


def in_frame(inertial: Inertial, position: Floats, rotation: Floats) -> Inertial:
    """An inertial that is given in the world, expressed in the frame at this pose."""
    center = rotation.T @ (inertial.center - position)
    return Inertial(inertial.mass, center, rotation.T @ inertial.inertia @ rotation)
