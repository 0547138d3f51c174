"""The real and simulated skeletons around a gap's worst error."""

import math
from bisect import bisect_left
from itertools import pairwise

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.metrics.noise import evenly_spaced_indices
from gapmeter.metrics.results import Clip, Gap
from gapmeter.metrics.scoring import by_run
from gapmeter.playback.aligned_run import TIME_SLACK, AlignedRun
from gapmeter.playback.body_start import ground_height, relief
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import POSITION
from gapmeter.simulators.kinematics import in_body_frame, link_points
from gapmeter.simulators.model.mechanism import Mechanism, Shape

_SECONDS, _FRAMES = 1.5, 90
_MAX_EDGES, _MAX_SHAPES = 48, 4
_RING = np.linspace(0, 2 * np.pi, 13)
# In metres, for a body with neither joints nor shapes.
_AXIS_LENGTH = 0.1


def worst_clip(gap: Gap, replayer: Replayer, traces: list[Trace]) -> Clip | None:
    """Within one window, if there are windows. None if the replay blew up at once."""
    runs = gap.leading.runs
    index = int(np.argmax([math.inf if r.diverged_at is not None else r.delta or 0 for r in runs]))
    worst, run = runs[index].worst, replayer.runs[index]
    moment = worst.time if worst else runs[index].diverged_at or 0.0
    own = by_run(traces)[index]
    ends = [trace.segment.start + trace.segment.duration + TIME_SLACK for trace in own[:-1]]
    trace = own[bisect_left(ends, moment)]
    rows = np.r_[trace.segment.span][~trace.has_diverged]
    if len(rows) < 2:
        return None
    time = run.track.time[rows]
    begin = max(min(moment - _SECONDS / 2, time[-1] - _SECONDS), time[0])
    near = np.flatnonzero((begin <= time) & (time <= begin + _SECONDS))
    shown = np.union1d(
        near[evenly_spaced_indices(len(near), _FRAMES)], np.abs(time - moment).argmin()
    )
    if len(shown) < 2:
        return None
    simulated = trace.position[shown], trace.pose[shown]
    position, pose, borrowed = _real_states(replayer, run, run.stamps[rows[shown]], *simulated)
    mechanism = replayer.mechanism
    skeleton = _Skeleton(mechanism)
    real = skeleton.placed(position, pose)
    return Clip(
        run=run.recording.name,
        time=time[shown],
        worst=min(moment, float(time[-1])),
        real=real,
        simulated=skeleton.placed(*simulated),
        lines=tuple(skeleton.lines),
        anchors=skeleton.anchors,
        ground=_ground(mechanism, real[0]),
        borrowed=tuple(borrowed),
    )


def _ground(mechanism: Mechanism, points: Floats) -> float | None:
    """The picture's ground is level. On a height field, it is that under the lowest point."""
    if not any(shape.link < 0 for shape in mechanism.shapes):
        return None
    return ground_height(mechanism) + float(relief(mechanism, points)[points[:, 2].argmin()])


def _real_states(
    replayer: Replayer, run: AlignedRun, stamps: Floats, position: Floats, pose: Floats
) -> tuple[Floats, Floats, list[str]]:
    """The simulated states overwritten with all that was measured, and what was not."""
    position, pose, borrowed = position.copy(), pose.copy(), []
    for joint, channels in enumerate(run.channels):
        if logged := channels.get("position"):
            position[:, joint] = logged.at(stamps)
        else:
            borrowed.append(replayer.mechanism.joint_names[joint])
    for body, log in enumerate(run.bodies):
        for axis, name in enumerate(POSITION):
            if logged := log.channels.get(name):
                pose[:, body, axis] = logged.at(stamps)
        if not log.channels.keys() >= set(POSITION):
            place = "horizontal position" if "z" in log.channels else "position"
            borrowed.append(f"the {log.name}'s {place}")
        if not len(log.time):
            borrowed.append(f"the {log.name}'s orientation")
        elif log.is_tilt_only:
            borrowed.append(f"the {log.name}'s heading")
            tilt = quaternions.tilt_between(pose[:, body, 3:], log.orientation_at(stamps))
            turn = quaternions.from_rotation_vector(tilt)
            pose[:, body, 3:] = quaternions.multiply(pose[:, body, 3:], turn)
        else:
            pose[:, body, 3:] = log.orientation_at(stamps)
    return position, pose, borrowed


class _Skeleton:
    """Points at the reference pose, each on a link. `lines` and `anchors` hold their indices."""

    def __init__(self, mechanism: Mechanism) -> None:
        self._mechanism, self._points, self._links = mechanism, list[Floats](), list[int]()
        joints, self.lines = mechanism.joints, list[tuple[int, ...]]()
        self.anchors = tuple(self._add(joint.link, joint.anchor) for joint in joints)
        for index, joint in enumerate(joints):
            root, inner = mechanism.roots[joint.link], joint.parent
            if inner < 0:
                inner = self._add(root, mechanism.links[root].position)
            is_last = all(other.parent != index for other in joints)
            tip = [self._add(joint.link, _tip(mechanism, index))] if is_last else []
            self.lines.append((inner, index, *tip))
        for root in set(mechanism.bodies.values()) - {mechanism.roots[j.link] for j in joints}:
            own = [s for s in mechanism.shapes if s.link >= 0 and mechanism.roots[s.link] == root]
            link = mechanism.links[root]
            lines = [line for shape in own[:_MAX_SHAPES] for line in _outline(shape)]
            axes = [link.position + np.outer([0, _AXIS_LENGTH], axis) for axis in link.rotation.T]
            self.lines += [tuple(self._add(root, at) for at in line) for line in lines or axes]

    def _add(self, link: int, point: Floats) -> int:
        self._points.append(point)
        self._links.append(link)
        return len(self._points) - 1

    def placed(self, position: Floats, pose: Floats) -> Floats:
        """(states, points, 3) in the world."""
        links = np.array(self._links)
        points = link_points(self._mechanism, links, np.array(self._points), position)
        for body in range(pose.shape[1]):
            own = np.array(self._mechanism.floaters)[links] == body
            turn = quaternions.to_matrix(quaternions.normalised(pose[:, body, 3:]))
            local = in_body_frame(self._mechanism, body, points[:, own])
            points[:, own] = local @ turn.mT + pose[:, body, None, :3]
        return points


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
