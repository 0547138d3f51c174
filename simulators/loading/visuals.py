"""How a robot looks. Only pages need that, so the model's file is read again for them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import read_text
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.loading.load import MAX_BYTES
from gapmeter.simulators.loading.mesh_files import FARTHEST, Mesh, read_mesh
from gapmeter.simulators.loading.meshes import find_urdf_mesh
from gapmeter.simulators.loading.mjcf import mjcf_looks
from gapmeter.simulators.loading.scene import hold_free_links
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.xml_text import Node, parse_document, root_tag

_KINDS = {
    getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}").value: kind
    for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
}
# MuJoCo's viewer shows the groups before this one. Collision shapes are kept in those after.
_FIRST_HIDDEN_GROUP = 3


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
    path = Path(mechanism.source)
    for is_visual in (True, False):
        visuals: list[Visual] = []
        with suppress(InputError, ValueError, mujoco.FatalError), mujoco_warnings():
            text = read_text(path, MAX_BYTES)
            read = _of_urdf if root_tag(path, text) == "robot" else _of_mjcf
            visuals = [_in_the_world(own, mechanism) for own in read(mechanism, text, is_visual)]
        yield visuals


def _in_the_world(local: Visual, mechanism: Mechanism) -> Visual:
    link = mechanism.links[local.link]
    position = link.position + link.rotation @ local.position
    return replace(local, position=position, rotation=link.rotation @ local.rotation)


def _of_urdf(mechanism: Mechanism, text: str, is_visual: bool) -> Iterator[Visual]:
    robot, folder = parse_document(text).root, Path(mechanism.source).parent
    places = {link.name: index for index, link in enumerate(mechanism.links)}

    @cache
    def mesh_of(reference: str, scale: str) -> Mesh | None:
        found = find_urdf_mesh(robot, reference, folder)
        return read_mesh(found, np.array(scale.split(), float)) if found else None

    def visual(link: int, origin: Node, form: Node) -> Visual:
        size = np.array([*form.numbers("radius", "0"), form.numbers("length", "0")[0] / 2, 0])
        size = np.divide(form.numbers("size"), 2) if form.tag == "box" else size
        turn = quaternions.from_euler(np.array(origin.numbers("rpy", "0 0 0")))
        mesh = mesh_of(form.get("filename"), form.get("scale", "1")) if form.tag == "mesh" else None
        position = np.array(origin.numbers("xyz", "0 0 0"))
        return Visual(link, form.tag, size, position, quaternions.to_matrix(turn), mesh)

    for link in (own for own in robot.children("link") if own.get("name") in places):
        visuals = [
            visual(places[link.get("name")], part.ensure("origin"), form)
            for part in link.children("visual" if is_visual else "collision")
            for form in part.ensure("geometry").children(*_KINDS.values())
        ]
        if all(map(_can_be_drawn, visuals)):
            yield from visuals


def _can_be_drawn(own: Visual) -> bool:
    numbers = np.r_[own.size, own.position, own.rotation.ravel()]
    is_sound = own.size.shape == (3,) and (abs(numbers) < FARTHEST).all()
    return bool(is_sound and (own.mesh or own.kind != "mesh"))


def _of_mjcf(mechanism: Mechanism, text: str, is_visual: bool) -> Iterator[Visual]:
    def is_wanted(geom: mujoco.MjsGeom) -> bool:
        is_shown = geom.group < _FIRST_HIDDEN_GROUP
        return bool(is_shown if is_visual else geom.contype or geom.conaffinity or not is_shown)

    spec, lacking = mjcf_looks(Path(mechanism.source), text, is_wanted)
    model = _compiled(spec)
    if model.nbody != len(mechanism.links) + 1:  # The file has changed since.
        return
    meshes = [_mesh(model, number) for number in range(model.nmesh)]
    for geom in map(model.geom, range(model.ngeom)):
        body, kind = int(geom.bodyid[0]), _KINDS.get(geom.type[0])
        if kind and body and geom.rgba[3] and model.body(body).name not in lacking:
            mesh = meshes[geom.dataid[0]] if kind == "mesh" else None
            rotation = quaternions.to_matrix(geom.quat)
            yield Visual(body - 1, kind, geom.size.copy(), geom.pos, rotation, mesh)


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
