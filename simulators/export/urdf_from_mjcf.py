"""Converts an MJCF robot to a URDF with the same names and shapes, and the exported values."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import count
from gapmeter.core.quaternions import from_rotation_vector, roll_pitch_yaw, to_matrix
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.model_files import ModelFiles, path_from
from gapmeter.simulators.export.urdf_edits import (
    NEGLIGIBLE_INERTIAL,
    NO_LIMIT,
    write_effort,
)
from gapmeter.simulators.loading.contacts import SHAPE_KINDS
from gapmeter.simulators.model.mechanism import Link, in_frame
from gapmeter.simulators.model.urdf_elements import (
    Geometry,
    add_joint,
    add_shape,
    joint_type,
    new_urdf,
    primitive,
    write_inertial,
)
from gapmeter.simulators.model.xml_text import Node

_MESH_SUFFIXES = (".stl", ".obj")


class _Frame(NamedTuple):
    """A URDF link's frame in the world, with every joint at its reference."""

    name: str
    position: Floats
    rotation: Floats


class _Shape(NamedTuple):
    """A geom, placed in its body's frame."""

    geometry: Geometry
    position: Floats
    rotation: Floats
    collides: bool


def urdf_from_mjcf(
    exported: ExportedModel, source: ModelFiles, folder: Path
) -> tuple[Node, list[str]]:
    mechanism = exported.mechanism
    shapes, notes = _mjcf_shapes(source, folder)
    document, robot = new_urdf(Path(mechanism.source).stem)
    taken = {*mechanism.joint_names, *(link.name for link in mechanism.links)}
    base = mechanism.links[0]
    is_only_root = [link.parent for link in mechanism.links].count(-1) == 1
    is_root = is_only_root and mechanism.carriers[0] < 0 and np.allclose(base.rotation, np.eye(3))
    frames = {-1: _Frame("world", np.zeros(3), np.eye(3))}
    if not is_root:
        robot.add("link", {"name": "world"})
    for index, (link, inertial) in enumerate(zip(mechanism.links, exported.inertials, strict=True)):
        joints = [place for place, joint in enumerate(mechanism.joints) if joint.link == index]
        parent, frame = frames[link.parent], _Frame(link.name, link.position, link.rotation)
        if not joints and not (is_root and index == 0):
            _add_joint(robot, _unused(f"{link.name}_mount", taken), "fixed", parent, frame)
        for place in joints:  # A URDF link has one joint, which sits at its origin.
            joint, is_last = mechanism.joints[place], place == joints[-1]
            name = link.name if is_last else _unused(f"{joint.name}_link", taken)
            frame = _Frame(name, joint.anchor, link.rotation)
            _add_moving_joint(robot, exported, place, parent, frame)
            if not is_last:
                write_inertial(robot.add("link", {"name": name}), NEGLIGIBLE_INERTIAL)
            parent = frame
        frames[index] = frame
        node = robot.add("link", {"name": link.name})
        local = in_frame(inertial, frame.position, frame.rotation)
        write_inertial(node, local if local.mass else NEGLIGIBLE_INERTIAL)
        _add_shapes(node, shapes.get(index, []), link, frame)
    return document, notes


def _add_joint(robot: Node, name: str, kind: str, parent: _Frame, child: _Frame) -> Node:
    xyz = parent.rotation.T @ (child.position - parent.position)
    rpy = roll_pitch_yaw(parent.rotation.T @ child.rotation)
    return add_joint(robot, name, kind, parent.name, child.name, xyz=xyz, rpy=rpy)


def _add_moving_joint(
    robot: Node, exported: ExportedModel, index: int, parent: _Frame, child: _Frame
) -> None:
    mechanism = exported.mechanism
    joint = mechanism.joints[index]
    # A URDF places a link at a joint position of zero, and an MJCF at its `ref`.
    if joint.slides:
        at_zero = child._replace(position=child.position - joint.reference * joint.axis)
    else:
        turn = to_matrix(from_rotation_vector(-joint.reference * joint.axis))
        at_zero = child._replace(rotation=turn @ child.rotation)
    kind = joint_type(joint)
    node = _add_joint(robot, joint.name, kind, parent, at_zero)
    node.add("axis", {"xyz": child.rotation.T @ joint.axis})
    if kind != "continuous":
        low, high = joint.limits or (-NO_LIMIT, NO_LIMIT)
        node.add("limit", {"lower": low, "upper": high})
    write_effort(node, exported.value("torque_limit", index))
    node.add("dynamics", {name: exported.value(name, index) for name in ("damping", "friction")})
    if index in mechanism.couplings:
        leader, offset, factor = mechanism.couplings[index]
        node.add("mimic").set(joint=mechanism.joint_names[leader], multiplier=factor, offset=offset)


def _add_shapes(node: Node, shapes: list[_Shape], link: Link, frame: _Frame) -> None:
    shift = link.rotation.T @ (link.position - frame.position)
    for shape in shapes:
        for role in ("visual", "collision") if shape.collides else ("visual",):
            add_shape(node, role, shape.geometry, shape.position + shift, shape.rotation)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _mjcf_shapes(source: ModelFiles, folder: Path) -> tuple[dict[int, list[_Shape]], list[str]]:
    """Each link's shapes by its index, and notes. MuJoCo resolves their classes and frames."""
    with tempfile.TemporaryDirectory(prefix="gapmeter-") as scratch, mujoco_warnings():
        notes, path = source.move_to(Path(scratch)), Path(scratch) / "model.xml"
        path.write_text(str(source.document), encoding="utf-8", errors="replace")
        try:
            spec = mujoco.MjSpec.from_file(str(path))
            spec.compiler.fusestatic = False
            spec.compiler.balanceinertia = True  # robot.toml may repair them, and shapes need none.
            model = spec.compile()
        except (ValueError, mujoco.FatalError) as error:
            return {}, [f"left out all shapes, as MuJoCo says: {' '.join(str(error).split())}"]
        files = {
            mesh.name: path_from(folder, Path(scratch) / mesh.compiler.meshdir / mesh.file)
            for mesh in spec.meshes
            if mesh.file.lower().endswith(_MESH_SUFFIXES)
        }
    shapes: dict[int, list[_Shape]] = {}
    left_out = 0
    for geom in np.flatnonzero(model.geom_bodyid > 0).tolist():
        parts = _shapes_of(model, geom, files)
        shapes.setdefault(int(model.geom_bodyid[geom]) - 1, []).extend(parts)
        left_out += not parts
    note = f"left out {count(left_out, 'geom')} of kinds that URDF lacks"
    return shapes, notes + [note] * bool(left_out)


def _shapes_of(model: mujoco.MjModel, geom: int, files: dict[str, str]) -> list[_Shape]:
    position, rotation = model.geom_pos[geom], to_matrix(model.geom_quat[geom])
    collides = bool(model.geom_contype[geom] or model.geom_conaffinity[geom])
    size, mesh = model.geom_size[geom], model.geom_dataid[geom]
    kind = SHAPE_KINDS.get(model.geom_type[geom])
    if kind == "hull" and (file := files.get(model.mesh(mesh).name)):
        # The compiler moved the mesh to its own principal axes, and the file did not follow.
        rotation = rotation @ to_matrix(model.mesh_quat[mesh]).T
        geometry = Geometry("mesh", {"filename": file, "scale": model.mesh_scale[mesh]})
        return [_Shape(geometry, position - rotation @ model.mesh_pos[mesh], rotation, collides)]
    parts = [(kind, 0.0)] if kind in ("box", "sphere", "cylinder") else []
    if kind == "capsule":
        parts = [("cylinder", 0.0), ("sphere", size[1]), ("sphere", -size[1])]
    return [
        _Shape(primitive(part, size), position + height * rotation[:, 2], rotation, collides)
        for part, height in parts
    ]
