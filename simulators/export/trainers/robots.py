"""The values of each environment's robot: as fitted, or drawn from the ranges."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from gapmeter.core.arrays import Floats
from gapmeter.simulators.export.trainers.fitted import CONTACT, DEFAULTS, JOINTS, LINKS, RANGES
from gapmeter.simulators.link_inertia import KINDS, inertials_under
from gapmeter.simulators.model.inertial import Inertial
from gapmeter.simulators.model.mechanism import Link

# By kind, a tensor of (environments, joints), or of (environments, links) for a link's.
Robots = dict[str, Any]


class BodyInertial(NamedTuple):
    """By environment, in the body's frame. `axes` are quaternions x, y, z, w."""

    mass: Floats
    center: Floats
    moments: Floats
    axes: Floats


def fitted_robots(count: int) -> Robots:
    robots = {}
    for kind, (default, *_) in DEFAULTS.items():
        row = [own.get(kind, default) for own in _parts_with(kind).values()]
        robots[kind] = torch.tensor(row, dtype=torch.float64).repeat(count, 1)
    return robots


def drawn_robots(count: int) -> Robots:
    robots = fitted_robots(count)
    for own in RANGES.values():
        draws = torch.empty(count, len(own["on"]) if own["each"] else 1, dtype=torch.float64)
        if own["std"]:
            torch.nn.init.trunc_normal_(draws, own["mean"], own["std"], own["low"], own["high"])
        else:
            draws.uniform_(own["low"], own["high"])
        for draw, target in zip(draws.expand(-1, len(own["on"])).T, own["on"], strict=True):
            kind, part, *moved = target
            values = robots[kind][:, list(_parts_with(kind)).index(part)]
            if own["mode"] != "value":
                draw = values * draw if own["mode"] == "factor" else values + draw
            elif moved:  # The export changed this value, and its range goes with it.
                draw = draw * moved[0] + moved[1]
            values[:] = draw.nan_to_num(0, torch.inf, -torch.inf).clamp(*DEFAULTS[kind][1:3])
    return robots


def drawn_parts(*kinds: str) -> list[str]:
    """The joints or links on which one of these kinds has a range."""
    targets = (target for own in RANGES.values() for target in own["on"])
    return list(dict.fromkeys(part for kind, part, *_ in targets if kind in kinds))


def body_inertials(
    robots: Robots, bodies: Collection[str], changed: Iterable[str]
) -> dict[str, BodyInertial]:
    """The bodies that hold the `changed` links. A link that is no body counts into its parent."""
    if not (owners := dict.fromkeys(_body_of(name, bodies) for name in changed)):
        return {}
    links = [_link(name) for name in LINKS]
    masses, centers, inertias = inertials_under(links, {k: robots[k].numpy() for k in KINDS})
    found = {}
    for body in owners:
        parts, frame = [_body_of(name, bodies) == body for name in LINKS], _link(body)
        mass, places = masses[:, parts, None], centers[:, parts] - frame.position
        center = (mass * places).sum(axis=1) / np.maximum(mass.sum(axis=1), 1e-300)
        arms = places - center[:, None]
        spread = np.einsum("epi,epj->eij", mass * arms, arms)
        inertia = inertias[:, parts].sum(axis=1) - spread
        inertia += np.einsum("eii->e", spread)[:, None, None] * np.eye(3)
        moments, axes = np.linalg.eigh(frame.rotation.T @ inertia @ frame.rotation)
        axes[..., 0] *= np.linalg.det(axes)[:, None]
        moments = moments.clip(0)
        # Rounding can push a flat body's largest moment past the sum of the others.
        moments[:, 2] = np.minimum(moments[:, 2], moments[:, 0] + moments[:, 1])
        turns = Rotation.from_matrix(axes).as_quat()
        found[body] = BodyInertial(mass.sum(axis=(1, 2)), center @ frame.rotation, moments, turns)
    return found


def fitted_links() -> list[str]:
    return [name for name, own in LINKS.items() if own["is_fitted"]]


def _parts_with(kind: str) -> dict[str, dict[str, Any]]:
    return LINKS if kind in KINDS else {"": CONTACT} if kind.startswith("contact_") else JOINTS


def _link(name: str) -> Link:
    position, rotation, mass, inertia = map(np.array, LINKS[name]["model"])
    return Link(name, -1, position, rotation, Inertial(float(mass), position, inertia))


def _body_of(link: str, bodies: Collection[str]) -> str:
    while link not in bodies:
        if not LINKS[link]["welded_to"]:
            raise ValueError(f"The robot has no body {link!r}. Use the model that was fitted.")
        link = LINKS[link]["welded_to"]
    return link
