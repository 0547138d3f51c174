"""How a robot looks. Only pages need that, so the model's file is read again for them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.files import read_text
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.loading.load import MAX_BYTES
from gapmeter.simulators.loading.mjcf import mjcf_looks
from gapmeter.simulators.loading.scene import hold_free_links
from gapmeter.simulators.loading.urdf import urdf_spec
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.xml_text import parse_document, root_tag

_KINDS = {
    getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}").value: kind
    for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
}
# MuJoCo's viewer shows the groups before this one. Collision shapes are kept in those after.
_FIRST_HIDDEN_GROUP = 3


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Floats
    faces: Ints


@dataclass(frozen=True, eq=False)
class Visual:
    """Placed in the world at the reference pose, and sized as a `Shape` is. Meshes are shared."""

    link: int
    kind: str
    size: Floats
    position: Floats
    rotation: Floats
    mesh: Mesh | None = None


def load_visuals(mechanism: Mechanism) -> Iterator[list[Visual]]:
    """The links' visual shapes, and then their collision shapes.

    What cannot be read is left out. So are all the shapes of a link that lacks one of its meshes.
    """
    for is_visual in (True, False):
        visuals: list[Visual] = []
        with suppress(InputError, ValueError, mujoco.FatalError), mujoco_warnings():
            visuals = _read(mechanism, is_visual)
        yield visuals


def _read(mechanism: Mechanism, is_visual: bool) -> list[Visual]:
    path = Path(mechanism.source)
    text = read_text(path, MAX_BYTES)
    if root_tag(path, text) == "robot":
        spec, _, _, missing = urdf_spec(path, _as_collisions(text) if is_visual else text, True)
        lacking = {own.link for own in missing}
    else:
        spec, lacking = mjcf_looks(
            path, text, lambda geom: (geom.group < _FIRST_HIDDEN_GROUP) == is_visual
        )
    model = _compiled(spec)
    if model.nbody != len(mechanism.links) + 1:  # The file has changed since.
        return []
    meshes = [_mesh(model, number) for number in range(model.nmesh)]
    visuals = []
    for geom in map(model.geom, range(model.ngeom)):
        index, kind = int(geom.bodyid[0]) - 1, _KINDS.get(geom.type[0])
        if kind and index >= 0 and geom.rgba[3] and model.body(index + 1).name not in lacking:
            link = mechanism.links[index]
            position = link.position + link.rotation @ geom.pos
            rotation = link.rotation @ quaternions.to_matrix(geom.quat)
            mesh = meshes[geom.dataid[0]] if kind == "mesh" else None
            visuals.append(Visual(index, kind, geom.size.copy(), position, rotation, mesh))
    return visuals


def _as_collisions(text: str) -> str:
    """A URDF with its visual shapes in place of those that collide, which the loader reads."""
    document = parse_document(text)
    for link in document.root.children("link"):
        link.keep_only("inertial", "visual")
        for visual in link.children("visual"):
            visual.rename("collision")
    return str(document)


def _compiled(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """With every link in its place, and nothing that would need a mass, a volume or a hull."""
    hold_free_links(spec)
    spec.compiler.fusestatic = spec.compiler.discardvisual = False
    for body in spec.bodies[1:]:
        body.explicitinertial, body.mass, body.inertia = True, 1, [1, 1, 1]
        body.ipos, body.fullinertia = [0, 0, 0], [np.nan] * 6
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    return spec.compile()


def _mesh(model: mujoco.MjModel, number: int) -> Mesh:
    vertices = model.mesh_vert[model.mesh_vertadr[number] :][: model.mesh_vertnum[number]]
    faces = model.mesh_face[model.mesh_faceadr[number] :][: model.mesh_facenum[number]]
    return Mesh(vertices.astype(float), faces.astype(np.intp))
