"""Writes a URDF: the model's own, touched only where it differs, or one made from an MJCF."""

import math
import tempfile
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import count, listing
from gapmeter.core.quaternions import from_rotation_vector, roll_pitch_yaw, to_matrix
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.model_files import ModelFiles, path_from
from gapmeter.simulators.loading.contacts import SHAPE_KINDS
from gapmeter.simulators.loading.meshes import find_urdf_mesh
from gapmeter.simulators.loading.urdf import lacks_world_link
from gapmeter.simulators.model.inertial import Inertial, in_frame, rounding_margin
from gapmeter.simulators.model.urdf_elements import (
    INERTIA_ENTRIES,
    Geometry,
    add_joint,
    add_shape,
    joint_type,
    new_urdf,
    primitive,
    write_inertial,
)
from gapmeter.simulators.model.xml_text import Node
from gapmeter.simulators.parameters.stops import NO_LIMIT, closed_ends

# PyBullet gives 1 kg to a link with no <inertial>, and reads a mass of zero as "never moves".
_NEGLIGIBLE_INERTIAL = Inertial(1e-9, np.zeros(3), 1e-12 * np.eye(3))
_AXIS_TOLERANCE = 1e-6
_MESH_SUFFIXES = (".stl", ".obj")


def edit_urdf(robot: Node, exported: ExportedModel) -> list[str]:
    mechanism = exported.mechanism
    joints = {node.get("name"): node for node in robot.children("joint")}
    for index, joint in enumerate(mechanism.joints):
        if joint.name in joints:  # A planar joint's three parts have no element of their own.
            _edit_joint(joints[joint.name], index, exported)
    links = {node.get("name"): node for node in robot.children("link")}
    if lacks_world_link(robot):  # MuJoCo takes it as given, and PyBullet does not.
        robot.add("link", {"name": "world"}, first=True)
    for link, inertial in zip(mechanism.links, exported.inertials, strict=True):
        node = links[link.name]
        is_changed = inertial is not link.inertial
        is_new = is_changed and not node.at("inertial", "inertia")
        if is_new or _is_flat(node) or exported.changes_inertia(link, inertial):
            write_inertial(node, in_frame(inertial, link.position, link.rotation))
        elif is_changed:
            node.ensure("inertial").ensure("mass").set(value=inertial.mass)
    bare = [
        link.name
        for link, carrier in zip(mechanism.links, mechanism.carriers, strict=True)
        if carrier >= 0 and not links[link.name].children("inertial")
    ]
    for name in bare:
        write_inertial(links[name], _NEGLIGIBLE_INERTIAL)
    note = f"given next to no mass, where PyBullet would give each 1 kg: {listing(bare)}"
    return [note] * bool(bare)


def move_meshes(robot: Node, source: Path, folder: Path) -> list[str]:
    """Point every file name at its file from `folder`, or at the place where it is missing."""
    missing, moved = [], False
    for node in (node for node in robot.descendants("mesh", "texture") if node.get("filename")):
        reference = node.get("filename")
        found = find_urdf_mesh(robot, reference, source)
        if found is None:
            missing.append(reference)
            if "://" not in reference and not Path(reference).is_absolute():
                node.set(filename=path_from(folder, source / reference))
        elif found.resolve() != (folder / reference).resolve():
            node.set(filename=path_from(folder, found))
            moved = True
    for compiler in robot.at("mujoco", "compiler") if moved else ():
        compiler.unset("meshdir", "strippath")  # MuJoCo would look for the new paths in there.
    files = list(dict.fromkeys(missing))
    note = (
        f"it still names {count(len(files), 'file')} not found here, and was checked without "
        f"their shapes. PyBullet will need them: {listing(files)}"
    )
    return [note] * bool(files)


def _write_effort(joint: Node, effort: float) -> None:
    """URDF cannot leave out a torque or speed limit."""
    limit = joint.ensure("limit")
    limit.set(effort=effort if math.isfinite(effort) else NO_LIMIT)
    limit.set(velocity=limit.get("velocity") or NO_LIMIT)


def _edit_joint(node: Node, index: int, exported: ExportedModel) -> None:
    joint = exported.mechanism.joints[index]
    values = {kind: exported.value(kind, index) for kind in ("damping", "friction")}
    if values != {"damping": joint.damping, "friction": joint.friction}:
        node.ensure("dynamics").set(**values)
    if (effort := exported.value("torque_limit", index)) != joint.drive.torque_limit:
        _write_effort(node, effort)
    _write_stops(node, index, exported)
    for axis in node.children("axis"):  # PyBullet does not normalise it.
        direction = np.array(axis.numbers("xyz", "1 0 0"))
        if abs((length := np.linalg.norm(direction)) - 1) > _AXIS_TOLERANCE:
            axis.set(xyz=direction / length)


def _write_stops(node: Node, index: int, exported: ExportedModel) -> None:
    """PyBullet locks a joint between equal ends, and takes a missing upper one as -1."""
    joint, stops = exported.mechanism.joints[index], exported.stops[index]
    if joint.limits and not exported.moves_stops(index):
        for limit in node.children("limit"):
            limit.set(upper=limit.get("upper") or 0)
        return
    node.set(type=(kind := joint_type(joint, stops)))
    if kind == "continuous":
        for limit in node.children("limit"):
            limit.unset("lower", "upper")
        return
    if not node.children("limit"):
        _write_effort(node, exported.value("torque_limit", index))
    low, high = closed_ends(stops)
    node.ensure("limit").set(lower=low, upper=high)


def _is_flat(link: Node) -> bool:
    """Whether the stated inertia is at, or past, the edge of what a body can have."""
    inertia = np.zeros((3, 3))
    for node in link.at("inertial", "inertia"):
        for name, (row, column) in INERTIA_ENTRIES.items():
            inertia[row, column] = inertia[column, row] = float(node.get(name, "0"))
    return rounding_margin(inertia) > 0


class _Frame(NamedTuple):
    """A URDF link's frame in the world, with every joint at its reference."""

    name: str
    position: Floats
    rotation: Floats


def urdf_from_mjcf(
    exported: ExportedModel, source: ModelFiles, folder: Path
) -> tuple[Node, list[str]]:
    mechanism = exported.mechanism
    document, robot = new_urdf(Path(mechanism.source).stem)
    taken = {*mechanism.joint_names, *(link.name for link in mechanism.links)}
    base = mechanism.links[0]
    is_only_root = [link.parent for link in mechanism.links].count(-1) == 1
    is_root = is_only_root and mechanism.carriers[0] < 0 and np.allclose(base.rotation, np.eye(3))
    frames = {-1: _Frame("world", np.zeros(3), np.eye(3))}
    places = []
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
                write_inertial(robot.add("link", {"name": name}), _NEGLIGIBLE_INERTIAL)
            parent = frame
        frames[index] = frame
        node = robot.add("link", {"name": link.name})
        local = in_frame(inertial, frame.position, frame.rotation)
        write_inertial(node, local if local.mass else _NEGLIGIBLE_INERTIAL)
        places.append((node, link.rotation.T @ (link.position - frame.position)))
    return document, _add_shapes(places, source, folder)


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
    kind = joint_type(joint, exported.stops[index])
    node = _add_joint(robot, joint.name, kind, parent, at_zero)
    node.add("axis", {"xyz": child.rotation.T @ joint.axis})
    if kind != "continuous":
        low, high = closed_ends(exported.stops[index])
        node.add("limit", {"lower": low, "upper": high})
    _write_effort(node, exported.value("torque_limit", index))
    node.add("dynamics", {name: exported.value(name, index) for name in ("damping", "friction")})
    if index in mechanism.couplings:
        leader, offset, factor = mechanism.couplings[index]
        node.add("mimic").set(joint=mechanism.joint_names[leader], multiplier=factor, offset=offset)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _add_shapes(links: list[tuple[Node, Floats]], source: ModelFiles, folder: Path) -> list[str]:
    """Each link comes with its body's origin in its frame. MuJoCo resolves classes and frames."""
    with tempfile.TemporaryDirectory(prefix="gapmeter-") as scratch, mujoco_warnings():
        missing, path = source.move_to(Path(scratch)), Path(scratch) / "model.xml"
        path.write_text(str(source.document), encoding="utf-8", errors="replace")
        try:
            spec = mujoco.MjSpec.from_file(str(path))
            spec.compiler.fusestatic = False
            spec.compiler.balanceinertia = True  # robot.toml may repair them, and shapes need none.
            model = spec.compile()
        except (ValueError, mujoco.FatalError) as error:
            return [f"left out all shapes, as MuJoCo says: {' '.join(str(error).split())}"]
        files = {
            mesh.name: path_from(folder, Path(scratch) / mesh.compiler.meshdir / mesh.file)
            for mesh in spec.meshes
            if mesh.file.lower().endswith(_MESH_SUFFIXES)
        }
    left_out = 0
    for geom in np.flatnonzero(model.geom_bodyid > 0).tolist():
        node, origin = links[model.geom_bodyid[geom] - 1]
        collides = model.geom_contype[geom] or model.geom_conaffinity[geom]
        parts = _parts_of(model, geom, files)
        left_out += not parts
        for geometry, position, rotation in parts:
            for role in ("visual", "collision") if collides else ("visual",):
                add_shape(node, role, geometry, position + origin, rotation)
    notes = [f"left out the shapes of files not found: {listing(missing)}"] * bool(missing)
    return notes + [f"left out {count(left_out, 'geom')} of kinds that URDF lacks"] * bool(left_out)


def _parts_of(
    model: mujoco.MjModel, geom: int, files: dict[str, str]
) -> list[tuple[Geometry, Floats, Floats]]:
    """A geom as URDF shapes, each with its position and rotation in the body."""
    position, rotation = model.geom_pos[geom], to_matrix(model.geom_quat[geom])
    size, mesh = model.geom_size[geom], model.geom_dataid[geom]
    kind = SHAPE_KINDS.get(model.geom_type[geom])
    if kind == "hull" and (file := files.get(model.mesh(mesh).name)):
        # The compiler moved the mesh to its own principal axes, and the file did not follow.
        rotation = rotation @ to_matrix(model.mesh_quat[mesh]).T
        geometry = Geometry("mesh", {"filename": file, "scale": model.mesh_scale[mesh]})
        return [(geometry, position - rotation @ model.mesh_pos[mesh], rotation)]
    parts = [(kind, 0.0)] if kind in ("box", "sphere", "cylinder") else []
    if kind == "capsule":
        parts = [("cylinder", 0.0), ("sphere", size[1]), ("sphere", -size[1])]
    return [(primitive(part, size), position + z * rotation[:, 2], rotation) for part, z in parts]
