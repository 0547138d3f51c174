"""Where a robot's links lie, as far as its joints, frames and centres of mass show."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.simulators.model.mechanism import Mechanism

# Of the skeleton's length. Spheres this far apart are as good as a capsule.
_SPACING = 0.03


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Points along the links, in the world at the reference pose.

    Attributes:
        depths: How far each point is from the base, along the links.
        paths: (points, points): how far each is from each other, along the links.
    """

    links: Ints
    points: Floats
    depths: Floats
    paths: Floats

    @property
    def length(self) -> float:
        return float(self.depths.max()) or 1.0


def skeleton_of(mechanism: Mechanism) -> Skeleton:
    bones = list(_bones(mechanism))
    ends = _joined(mechanism, [(link, end) for link, *both in bones for end in both])
    along = []
    for link, start, end in bones:
        gaps = math.ceil(np.linalg.norm(end - start) / (_SPACING * ends.length))
        along += [(link, point) for point in np.linspace(start, end, gaps + 1)]
    return _joined(mechanism, along)


def bases(mechanism: Mechanism) -> list[int]:
    """The fixed links that carry a joint, where -1 is the world."""
    parents = (mechanism.links[joint.link].parent for joint in mechanism.joints)
    return sorted({link for link in parents if link < 0 or mechanism.carriers[link] < 0})


def _bones(mechanism: Mechanism) -> Iterator[tuple[int, Floats, Floats]]:
    """From each link's root to its children, both straight and by way of its centre of mass."""
    links, roots, own_bases = mechanism.links, _roots(mechanism), bases(mechanism)
    for index, link in enumerate(links):
        root, center = roots[index], link.inertial.center
        children = [place for place, other in enumerate(links) if other.parent == index]
        if mechanism.carriers[index] < 0:
            # A base with no mass over links that hang is only a point to hang them from.
            stands = [c for c in children if links[c].inertial.center[2] >= roots[c][2]]
            children = children if link.inertial.mass else stands
            if index not in own_bases or not children:
                continue
        tips = [roots[child] for child in children]
        yield from ((index, root, tip) for tip in tips or [root])
        if link.inertial.mass:
            is_last = not any(joint.link in children for joint in mechanism.joints)
            yield index, root, 2 * center - root if is_last else center
            yield from ((index, center, tip) for tip in tips)


def _roots(mechanism: Mechanism) -> list[Floats]:
    anchors = {joint.link: joint.anchor for joint in reversed(mechanism.joints)}
    return [anchors.get(index, link.position) for index, link in enumerate(mechanism.links)]


def _joined(mechanism: Mechanism, placed: list[tuple[int, Floats]]) -> Skeleton:
    """A path runs straight within a body, and passes to the next at its root or on its axis."""
    from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

    once = {(link, *point.round(9)): (link, point) for link, point in placed}
    links, points = map(np.array, zip(*once.values(), strict=True))
    carriers = np.array([*mechanism.carriers, -1])
    parents = np.array([link.parent for link in mechanism.links])[links]
    is_root = np.isclose(points, np.array(_roots(mechanism))[links]).all(axis=1)
    bodies, borne_by = carriers[links], carriers[parents]
    is_joined = (bodies[:, None] == bodies) | is_root[:, None] & (borne_by[:, None] == bodies)
    steps = np.where(is_joined, np.linalg.norm(points[:, None] - points, axis=-1), np.inf)
    for index, joint in enumerate(mechanism.joints):
        if not joint.slides:
            along = (points - joint.anchor) @ joint.axis
            aside = np.linalg.norm(np.cross(points - joint.anchor, joint.axis), axis=-1)
            across = np.ix_(bodies == index, bodies == joint.parent)
            steps[across] = np.hypot(along[:, None] - along, aside[:, None] + aside)[across]
    paths = shortest_path(csgraph_from_dense(steps, null_value=np.inf), directed=False)
    is_first = is_root & ~np.isin(parents, links)
    return Skeleton(links, points, paths[is_first].min(axis=0), paths)
