"""A link's inertial under its parameters, which is physically possible for any of their values.

The spread of a body's mass about its centre, Σ = tr(I)/2·1 − I, is positive semi-definite exactly
when the body can exist. The parameters map it to s·U·Σ·Uᵀ for a triangular U, which keeps it so,
and which reaches every solid body's inertia (after Rucker and Wensing, RA-L 2022).
"""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.model.mechanism import Inertial, Link, Mechanism

CENTER = ("com_x", "com_y", "com_z")
STRETCH = ("stretch_x", "stretch_y", "stretch_z")
SHEAR = ("shear_xy", "shear_xz", "shear_yz")
KINDS = ("mass", "inertia_scale", *CENTER, *STRETCH, *SHEAR)


def local_center(link: Link) -> Floats:
    """The model's centre of mass in the link's own frame."""
    return link.rotation.T @ (link.inertial.center - link.position)


def link_inertials(mechanism: Mechanism, values: LaneValues) -> tuple[Floats, Floats, Floats]:
    """Masses, centres and inertias about them, in world axes: (lanes, links, …) each."""
    links = mechanism.links
    rotation = np.array([link.rotation for link in links])
    inertia = np.array([link.inertial.inertia for link in links])
    shape = np.zeros((*values["mass"].shape, 3, 3))
    shape[..., [0, 1, 2], [0, 1, 2]] = np.stack([values[kind] for kind in STRETCH], axis=-1)
    shape[..., [0, 0, 1], [1, 2, 2]] = np.stack([values[kind] for kind in SHEAR], axis=-1)
    shape = rotation @ shape @ rotation.mT
    scale = values["inertia_scale"][..., None, None]
    spread = scale * shape @ (_trace(inertia) / 2 - inertia) @ shape.mT
    offset = rotation @ np.stack([values[kind] for kind in CENTER], axis=-1)[..., None]
    center = np.array([link.position for link in links]) + offset[..., 0]
    return values["mass"], center, _trace(spread) - spread


def lane_inertials(mechanism: Mechanism, values: LaneValues, lane: int = 0) -> list[Inertial]:
    """Each link's inertial in one lane. An unchanged link gets the model's own object."""
    own = {kind: values[kind][lane : lane + 1] for kind in KINDS}
    rows = np.concatenate(list(own.values())).T.tolist()
    inertials = [link.inertial for link in mechanism.links]
    changed = [
        index
        for index, link in enumerate(mechanism.links)
        if rows[index] != [link.inertial.mass, 1, *local_center(link), 1, 1, 1, 0, 0, 0]
    ]
    if changed:
        mass, center, inertia = (part[0] for part in link_inertials(mechanism, own))
        for index in changed:
            inertials[index] = Inertial(float(mass[index]), center[index], inertia[index])
    return inertials


def _trace(matrices: Floats) -> Floats:
    """Each matrix's trace times the identity."""
    scaled: Floats = np.trace(matrices, axis1=-2, axis2=-1)[..., None, None] * np.eye(3)
    return scaled
