"""A link's inertial under its parameters, which is physically possible for any of their values.

The spread of a body's mass about its centre, Σ = tr(I)/2·1 − I, is positive semi-definite exactly
when the body can exist. The parameters map it to s·U·Σ·Uᵀ for a triangular U, which keeps it so,
and which reaches every solid body's inertia (after Rucker and Wensing, RA-L 2022).

What a link weighs more than in the model is its payload. That is a point at the link's centre
unless it is given a place and a size. Its Σ is m·U·Uᵀ, for a triangular U in metres.
"""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.model.inertial import Inertial, welded
from gapmeter.simulators.model.mechanism import Link, Mechanism

CENTER = ("com_x", "com_y", "com_z")
STRETCH = ("stretch_x", "stretch_y", "stretch_z")
SHEAR = ("shear_xy", "shear_xz", "shear_yz")
PAYLOAD_PLACE = ("payload_x", "payload_y", "payload_z")
PAYLOAD_SIZE = tuple(f"payload_size_{axes}" for axes in ("x", "y", "z", "xy", "xz", "yz"))
PAYLOAD = (*PAYLOAD_PLACE, *PAYLOAD_SIZE)
KINDS = ("mass", "inertia_scale", *CENTER, *STRETCH, *SHEAR, *PAYLOAD)
_TRIANGLE = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]


def local_center(link: Link) -> Floats:
    """The model's centre of mass in the link's own frame."""
    return link.rotation.T @ (link.inertial.center - link.position)


def link_inertials(mechanism: Mechanism, values: LaneValues) -> tuple[Floats, Floats, Floats]:
    return inertials_under(mechanism.links, values)


def inertials_under(links: Sequence[Link], values: LaneValues) -> tuple[Floats, Floats, Floats]:
    """Masses, centres and inertias about them, in world axes: (lanes, links, …) each."""
    rotation = np.array([link.rotation for link in links])
    inertia = np.array([link.inertial.inertia for link in links])
    shape = rotation @ _triangular(values, (*STRETCH, *SHEAR)) @ rotation.mT
    scale = values["inertia_scale"][..., None, None]
    spread = scale * shape @ (_trace(inertia) / 2 - inertia) @ shape.mT
    offset = rotation @ np.stack([values[kind] for kind in CENTER], axis=-1)[..., None]
    if any(values[kind].any() for kind in PAYLOAD):
        own = np.array([link.inertial.mass for link in links])[:, None, None]
        extra = np.maximum(values["mass"][..., None, None] - own, 0)
        share, size = extra / (own + extra + 1e-300), rotation @ _triangular(values, PAYLOAD_SIZE)
        place = rotation @ np.stack([values[kind] for kind in PAYLOAD_PLACE], axis=-1)[..., None]
        spread = spread + extra * size @ size.mT + own * share * place @ place.mT
        offset = offset + share * place
    center = np.array([link.position for link in links]) + offset[..., 0]
    return values["mass"], center, _trace(spread) - spread


def with_payload(
    mechanism: Mechanism, values: LaneValues, link: int, payload: Inertial
) -> dict[str, float]:
    """By kind, the values that add a body to one lane's link. It is given in the link's frame."""
    own = {kind: values[kind][0, link] for kind in KINDS}
    extra = own["mass"] - mechanism.links[link].inertial.mass
    center, place = (np.array([own[kind] for kind in kinds]) for kinds in (CENTER, PAYLOAD_PLACE))
    size = _triangular(values, PAYLOAD_SIZE)[0, link]
    spread = max(extra, 0) * size @ size.T
    both = welded([Inertial(extra, center + (extra > 0) * place, _trace(spread) - spread), payload])
    moments, axes = np.linalg.eigh((_trace(both.inertia) / 2 - both.inertia) / both.mass)
    # A Cholesky factor of the matrix in reverse order is upper triangular.
    size = np.linalg.cholesky((axes * moments.clip(1e-12) @ axes.T)[::-1, ::-1])[::-1, ::-1]
    found = np.r_[own["mass"] + payload.mass, both.center - center, size[_TRIANGLE]]
    return dict(zip(("mass", *PAYLOAD), found.tolist(), strict=True))


def lanes_by_links(values: LaneValues) -> list[list[int]]:
    """The lanes, in groups that have the same links."""
    groups: dict[bytes, list[int]] = {}
    for lane, row in enumerate(np.hstack([values[kind] for kind in KINDS])):
        groups.setdefault(row.tobytes(), []).append(lane)
    return list(groups.values())


def lane_inertials(mechanism: Mechanism, values: LaneValues, lane: int = 0) -> list[Inertial]:
    """Each link's inertial in one lane. An unchanged link gets the model's own object."""
    own = {kind: values[kind][lane : lane + 1] for kind in KINDS}
    rows = np.concatenate([own[kind] for kind in KINDS if kind not in PAYLOAD]).T.tolist()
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


def _triangular(values: LaneValues, kinds: tuple[str, ...]) -> Floats:
    """(lanes, links, 3, 3), from the three kinds on the diagonal and the three above it."""
    matrices = np.zeros((*values["mass"].shape, 3, 3))
    matrices[..., *_TRIANGLE] = np.stack([values[kind] for kind in kinds], axis=-1)
    return matrices


def _trace(matrices: Floats) -> Floats:
    """Each matrix's trace times the identity."""
    scaled: Floats = np.trace(matrices, axis1=-2, axis2=-1)[..., None, None] * np.eye(3)
    return scaled
