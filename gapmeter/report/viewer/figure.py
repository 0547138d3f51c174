"""The shapes that stand for a robot and its scene, as the data that `robot.js` builds from."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.report.viewer.packing import Packer
from gapmeter.report.viewer.simplify import simplified
from gapmeter.simulators.loading.mesh_files import Mesh
from gapmeter.simulators.loading.visuals import Visual, load_visuals
from gapmeter.simulators.model.mechanism import Mechanism, Shape

_MAX_TRIANGLES, _MAX_FIELD_LINES, _VERTEX_BITS = 100_000, 150, 12
# Of the robot's reach.
_BONE_RADIUS = 0.016
_Body = tuple[int, int]


def figure_data(mechanism: Mechanism, packer: Packer) -> dict[str, object]:
    """Everything is in the world at the reference pose. Quaternions are w, x, y, z."""
    scene = [_of_shape(x) for x in mechanism.shapes if x.link < 0 or x.kind in ("plane", "field")]
    shapes = _robot(mechanism)
    meshes = list(dict.fromkeys(own.mesh for own in (*shapes, *scene) if own.mesh))
    roots = [mechanism.links[link] for link in mechanism.bodies.values()]

    def shape_data(own: Visual) -> dict[str, object]:
        joint, body = _rigid_body(mechanism, own.link)
        mesh = meshes.index(own.mesh) if own.mesh else None
        form = {"kind": own.kind, "size": own.size.tolist(), "mesh": mesh}
        return {"joint": joint, "body": body, **form, **_placed(own.position, own.rotation)}

    return {
        "joints": [
            {
                "name": joint.name,
                "parent": joint.parent,
                "body": mechanism.floaters[joint.link],
                "slides": bool(joint.slides),
                "anchor": joint.anchor.tolist(),
                "axis": joint.axis.tolist(),
                "reference": joint.reference,
            }
            for joint in mechanism.joints
        ],
        "bodies": [_placed(root.position, root.rotation) for root in roots],
        "shapes": list(map(shape_data, shapes)),
        "scene": list(map(shape_data, scene)),
        "meshes": [
            {
                "vertices": packer.add(mesh.vertices.T, _VERTEX_BITS),
                "faces": packer.add(mesh.faces, None),
            }
            for mesh in simplified(meshes, _MAX_TRIANGLES)
        ],
    }


def _placed(position: Floats, rotation: Floats) -> dict[str, object]:
    return {"position": position.tolist(), "quaternion": quaternions.from_matrix(rotation).tolist()}


def _rigid_body(mechanism: Mechanism, link: int) -> _Body:
    """The joint and the floating body that carry a link. Either is -1 if there is none."""
    return (mechanism.carriers[link], mechanism.floaters[link]) if link >= 0 else (-1, -1)


def _robot(mechanism: Mechanism) -> list[Visual]:
    """Each rigid body's visual shapes, or else its collision shapes around its bones."""
    layers = load_visuals(mechanism)
    visuals = next(layers)
    bare = {_rigid_body(mechanism, link) for link in range(len(mechanism.links))}
    bare -= {_rigid_body(mechanism, own.link) for own in visuals}
    if not bare:
        return visuals
    loaded = (x for x in mechanism.shapes if x.link >= 0 and x.kind not in ("plane", "field"))
    solids = next(layers) or list(map(_of_shape, loaded))
    rest = chain(solids, _bones(mechanism, solids))
    return visuals + [own for own in rest if _rigid_body(mechanism, own.link) in bare]


def _bones(mechanism: Mechanism, solids: list[Visual]) -> Iterator[Visual]:
    """A hub on each joint's axis, and a rod to each next joint or to the link's tip."""
    radius, joints, links = _BONE_RADIUS * mechanism.reach, mechanism.joints, mechanism.links
    for root in mechanism.bodies.values():
        yield _rod(root, links[root].position, links[root].position, radius)
    for index, joint in enumerate(joints):
        along = 2 * radius * joint.axis
        hub = _rod(joint.link, joint.anchor - along, joint.anchor + along, 1.5 * radius)
        yield replace(hub, kind="cylinder")
        if joint.parent >= 0:
            yield _rod(joints[joint.parent].link, joints[joint.parent].anchor, joint.anchor, radius)
        elif (root := mechanism.roots[joint.link]) != joint.link:
            yield _rod(root, links[root].position, joint.anchor, radius)
        if all(other.parent != index for other in joints):
            yield _rod(joint.link, joint.anchor, _tip(mechanism, index, solids), radius)


def _rod(link: int, start: Floats, end: Floats, radius: float) -> Visual:
    along = np.linalg.svd((end - start)[None])[2][::-1].T  # Its last axis is the rod's.
    size = np.array([radius, np.linalg.norm(end - start) / 2, 0])
    return Visual(link, "capsule", size, (start + end) / 2, along * np.linalg.det(along))


def _tip(mechanism: Mechanism, joint: int, solids: list[Visual]) -> Floats:
    """The farthest known point beyond a last joint, such as a foot."""
    anchor = mechanism.joints[joint].anchor
    own = [link for link, carrier in enumerate(mechanism.carriers) if carrier == joint]
    centre = mechanism.carried_by(joint, [link.inertial for link in mechanism.links]).center
    points = [mechanism.links[link].position for link in own]
    points += [frame.position for frame in mechanism.frames.values() if frame.link in own]
    points += [shape.position for shape in solids if shape.link in own]
    farthest = max(points, key=lambda point: float(np.linalg.norm(point - anchor)))
    is_beyond_centre = np.linalg.norm(farthest - anchor) > np.linalg.norm(centre - anchor)
    return farthest if is_beyond_centre else 2 * centre - anchor


def _of_shape(shape: Shape) -> Visual:
    from scipy.spatial import ConvexHull  # Slow to import.

    mesh = None
    if shape.vertices is not None:
        mesh = Mesh(shape.vertices, ConvexHull(shape.vertices, qhull_options="QJ").simplices)
    elif shape.heights is not None:
        mesh = _field_mesh(shape.heights, shape.size)
    kind = "mesh" if mesh else shape.kind
    return Visual(shape.link, kind, shape.size, shape.position, shape.rotation, mesh)


def _field_mesh(heights: Floats, size: Floats) -> Mesh:
    lines = [np.linspace(0, n - 1, min(n, _MAX_FIELD_LINES)).round() for n in heights.shape]
    rows, columns = np.array(np.meshgrid(*lines, indexing="ij"), int)
    x, y = 2 * columns / columns.max() - 1, 2 * rows / rows.max() - 1
    vertices = np.dstack([x * size[0], y * size[1], heights[rows, columns]]).reshape(-1, 3)
    width = rows.shape[1]
    firsts = np.arange(rows.size).reshape(rows.shape)[:-1, :-1].reshape(-1, 1, 1)
    cell = np.array([[0, 1, width + 1], [0, width + 1, width]])
    return Mesh(vertices, (firsts + cell).reshape(-1, 3))
