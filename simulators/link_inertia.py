"""A link's inertial under its parameters, which is physically possible for any of their values.

The spread of a body's mass about its centre, Σ = tr(I)/2·1 − I, is positive semi-definite exactly
when the body can exist. The parameters map it to s·U·Σ·Uᵀ for a triangular U, which keeps it so,
and which reaches every solid body's inertia (after Rucker and Wensing, RA-L 2022).
"""

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.mechanism import Inertial, Link, Mechanism

CENTER = ("com_x", "com_y", "com_z")
STRETCH = ("stretch_x", "stretch_y", "stretch_z")
SHEAR = ("shear_xy", "shear_xz", "shear_yz")


def local_center(link: Link) -> Floats:
    """The model's centre of mass in the link's own frame."""
    return link.rotation.T @ (link.inertial.center - link.position)


def lane_inertials(mechanism: Mechanism, values: LaneValues, lane: int = 0) -> list[Inertial]:
    """One a link. A link whose parameters are the model's gets the model's own object."""
    kinds = ("mass", "inertia_scale", *CENTER, *STRETCH, *SHEAR)
    rows = np.array([values[kind][lane] for kind in kinds]).T.tolist()
    return [_inertial(link, row) for link, row in zip(mechanism.links, rows, strict=True)]


def _inertial(link: Link, row: list[float]) -> Inertial:
    if row == [link.inertial.mass, 1, *local_center(link), 1, 1, 1, 0, 0, 0]:
        return link.inertial
    mass, scale = row[:2]
    shape = np.diag(row[5:8])
    shape[np.triu_indices(3, 1)] = row[8:]
    shape = link.rotation @ shape @ link.rotation.T
    inertia = link.inertial.inertia
    spread = scale * shape @ (np.trace(inertia) / 2 * np.eye(3) - inertia) @ shape.T
    center = link.position + link.rotation @ row[2:5]
    return Inertial(mass, center, np.trace(spread) * np.eye(3) - spread)
