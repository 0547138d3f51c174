"""An MJCF's geoms as URDF shapes. MuJoCo's compiler resolves their classes and frames."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.names import count
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.export.model_files import ModelFiles, path_from
from gapmeter.simulators.model.xml_text import Value

_Geom = mujoco.mjtGeom
_MESH_SUFFIXES = (".stl", ".obj")


class Shape(NamedTuple):
    """A child of <geometry>, placed in its body's frame."""

    tag: str
    attributes: dict[str, Value]
    position: Floats
    rotation: Floats
    collides: bool


def mjcf_shapes(source: ModelFiles, folder: Path) -> tuple[dict[int, list[Shape]], list[str]]:
    """By the index of their link, with mesh paths that start at `folder`."""
    with tempfile.TemporaryDirectory(prefix="gapmeter-") as scratch, mujoco_warnings():
        notes, path = source.move_to(Path(scratch)), Path(scratch) / "model.xml"
        path.write_text(str(source.document), encoding="utf-8", errors="replace")
        try:
            spec = mujoco.MjSpec.from_file(str(path))
            spec.compiler.fusestatic = False
            spec.compiler.balanceinertia = True  # robot.toml may mend them, and shapes need none.
            model = spec.compile()
        except (ValueError, mujoco.FatalError) as error:
            return {}, [f"left out all shapes, as MuJoCo says: {' '.join(str(error).split())}"]
        files = {
            mesh.name: path_from(folder, Path(scratch) / mesh.compiler.meshdir / mesh.file)
            for mesh in spec.meshes
            if mesh.file.lower().endswith(_MESH_SUFFIXES)
        }
    shapes: dict[int, list[Shape]] = {}
    left_out = 0
    for geom in np.flatnonzero(model.geom_bodyid > 0).tolist():
        parts = _shapes_of(model, geom, files)
        shapes.setdefault(int(model.geom_bodyid[geom]) - 1, []).extend(parts)
        left_out += not parts
    note = f"left out {count(left_out, 'geom')} of kinds that URDF lacks"
    return shapes, notes + [note] * bool(left_out)


def _shapes_of(model: mujoco.MjModel, geom: int, files: dict[str, str]) -> list[Shape]:
    position, rotation = model.geom_pos[geom], quaternions.to_matrix(model.geom_quat[geom])
    collides = bool(model.geom_contype[geom] or model.geom_conaffinity[geom])
    size, mesh = model.geom_size[geom], model.geom_dataid[geom]

    def shape(tag: str, height: float = 0.0, **attributes: Value) -> Shape:
        return Shape(tag, attributes, position + height * rotation[:, 2], rotation, collides)

    match _Geom(model.geom_type[geom]):
        case _Geom.mjGEOM_BOX:
            return [shape("box", size=2 * size)]
        case _Geom.mjGEOM_SPHERE:
            return [shape("sphere", radius=size[0])]
        case _Geom.mjGEOM_CYLINDER:
            return [shape("cylinder", radius=size[0], length=2 * size[1])]
        case _Geom.mjGEOM_CAPSULE:
            ends = [shape("sphere", height, radius=size[0]) for height in (size[1], -size[1])]
            return [shape("cylinder", radius=size[0], length=2 * size[1]), *ends]
        case _Geom.mjGEOM_MESH if model.mesh(mesh).name in files:
            # The compiler moved the mesh to its own principal axes, and the file did not follow.
            rotation = rotation @ quaternions.to_matrix(model.mesh_quat[mesh]).T
            position = position - rotation @ model.mesh_pos[mesh]
            return [
                shape("mesh", filename=files[model.mesh(mesh).name], scale=model.mesh_scale[mesh])
            ]
    return []
