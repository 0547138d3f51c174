"""A mechanism as points joined by lines, and where some states put those points."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.simulators.kinematics import in_body_frame, link_points
from gapmeter.simulators.model.mechanism import Mechanism, Shape

_MAX_EDGES, _MAX_SHAPES = 48, 4
_RING = np.linspace(0, 2 * np.pi, 13)
# In metres, for a body with neither joints nor shapes.
_AXIS_LENGTH = 0.1


@dataclass
class Skeleton:
    """Points at the reference pose, each on a link. `lines` and `anchors` hold their indices."""

    mechanism: Mechanism
    points: list[Floats] = field(default_factory=list)
    links: list[int] = field(default_factory=list)
    lines: list[tuple[int, ...]] = field(default_factory=list)
    anchors: list[int] = field(default_factory=list)

    def add(self, link: int, point: Floats) -> int:
        self.points.append(point)
        self.links.append(link)
        return len(self.points) - 1

    def placed(self, position: Floats, pose: Floats) -> Floats:
        """(states, points, 3) in the world."""
        links = np.array(self.links)
        points = link_points(self.mechanism, links, np.array(self.points), position)
        for body in range(pose.shape[1]):
            own = np.array(self.mechanism.floaters)[links] == body
            turn = quaternions.to_matrix(quaternions.normalised(pose[:, body, 3:]))
            local = in_body_frame(self.mechanism, body, points[:, own])
            points[:, own] = local @ turn.mT + pose[:, body, None, :3]
        return points


def build_skeleton(mechanism: Mechanism) -> Skeleton:
    skeleton, joints = Skeleton(mechanism), mechanism.joints
    skeleton.anchors = [skeleton.add(joint.link, joint.anchor) for joint in joints]
    for index, joint in enumerate(joints):
        root, inner = mechanism.roots[joint.link], joint.parent
        if inner < 0:
            inner = skeleton.add(root, mechanism.links[root].position)
        is_last = all(other.parent != index for other in joints)
        tip = [skeleton.add(joint.link, _tip(mechanism, index))] if is_last else []
        skeleton.lines.append((inner, index, *tip))
    for root in set(mechanism.bodies.values()) - {mechanism.roots[j.link] for j in joints}:
        own = [s for s in mechanism.shapes if s.link >= 0 and mechanism.roots[s.link] == root]
        link = mechanism.links[root]
        lines = [line for shape in own[:_MAX_SHAPES] for line in _outline(shape)]
        axes = [link.position + np.outer([0, _AXIS_LENGTH], axis) for axis in link.rotation.T]
        skeleton.lines += [tuple(skeleton.add(root, at) for at in line) for line in lines or axes]
    return skeleton


def _tip(mechanism: Mechanism, joint: int) -> Floats:
    """The farthest known point beyond a last joint, such as a foot."""
    anchor = mechanism.joints[joint].anchor
    own = [link for link, carrier in enumerate(mechanism.carriers) if carrier == joint]
    centre = mechanism.carried_by(joint, [link.inertial for link in mechanism.links]).center
    points = [mechanism.links[link].position for link in own]
    points += [frame.position for frame in mechanism.frames.values() if frame.link in own]
    points += [shape.position for shape in mechanism.shapes if shape.link in own]
    farthest = max(points, key=lambda point: float(np.linalg.norm(point - anchor)))
    is_beyond_centre = np.linalg.norm(farthest - anchor) > np.linalg.norm(centre - anchor)
    return farthest if is_beyond_centre else 2 * centre - anchor


def _outline(shape: Shape) -> list[Floats]:
    corners = shape.corners()
    if not shape.padding:
        return _creases(corners)
    rings = [
        shape.padding * (np.outer(np.cos(_RING), one) + np.outer(np.sin(_RING), other))
        for one, other in pairwise(shape.rotation.T[[0, 1, 2, 0]])
    ]
    sides = [corners + offset for offset in rings[0][:-1:3]] if len(corners) > 1 else []
    return [corner + ring for corner in corners for ring in rings] + sides


def _creases(corners: Floats) -> list[Floats]:
    """The longest edges of the convex hull, without those that only split a flat face."""
    from scipy.spatial import ConvexHull, QhullError  # Slow to import.

    try:
        hull = ConvexHull(corners)
    except QhullError:
        return [corners[:_MAX_EDGES]]
    normals = hull.equations[:, :3]
    faces, sides = np.nonzero(
        (np.einsum("fx,fsx->fs", normals, normals[hull.neighbors]) < 1 - 1e-6)
        & (hull.neighbors > np.arange(len(normals))[:, None])
    )
    edges = corners[hull.simplices[faces[:, None], (sides[:, None] + [1, 2]) % 3]]
    lengths = np.linalg.norm(edges[:, 0] - edges[:, 1], axis=1)
    return list(edges[np.argsort(-lengths, kind="stable")[:_MAX_EDGES]])
