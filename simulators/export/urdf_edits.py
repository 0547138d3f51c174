"""Writes the exported values into a URDF, touching only what differs."""

import math
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import count, listing
from gapmeter.simulators.export.exported_model import ExportedModel, changes_mass_only
from gapmeter.simulators.export.model_files import path_from
from gapmeter.simulators.loading.meshes import find_urdf_mesh
from gapmeter.simulators.model.mechanism import Inertial, Joint, in_frame, rounding_margin
from gapmeter.simulators.model.urdf_elements import INERTIA_ENTRIES, write_inertial
from gapmeter.simulators.model.xml_text import Node

# URDF cannot leave out a speed limit or a slider's stops.
NO_LIMIT = 1e6
# PyBullet gives 1 kg to a link with no <inertial>, and reads a mass of zero as "never moves".
NEGLIGIBLE_INERTIAL = Inertial(1e-9, np.zeros(3), 1e-12 * np.eye(3))
_AXIS_TOLERANCE = 1e-6


def edit_urdf(robot: Node, exported: ExportedModel) -> list[str]:
    mechanism = exported.mechanism
    joints = {node.get("name"): node for node in robot.children("joint")}
    for index, joint in enumerate(mechanism.joints):
        if joint.name in joints:  # A planar joint's three parts have no element of their own.
            _edit_joint(joints[joint.name], index, exported)
    links = {node.get("name"): node for node in robot.children("link")}
    parents = {parent.get("link") for parent in robot.at("joint", "parent")}
    if "world" in parents - set(links):  # MuJoCo takes it as given, and PyBullet does not.
        robot.add("link", {"name": "world"}, first=True)
    for link, inertial in zip(mechanism.links, exported.inertials, strict=True):
        node = links[link.name]
        stated = _stated_inertia(node)
        is_flat = stated is not None and rounding_margin(stated) > 0
        repaired = is_flat or exported.is_repaired(link, stated)
        if inertial is link.inertial and not repaired:
            continue
        if stated is not None and not repaired and changes_mass_only(link, inertial):
            node.ensure("inertial").ensure("mass").set(value=inertial.mass)
        else:
            write_inertial(node, in_frame(inertial, link.position, link.rotation))
    bare = [
        link.name
        for link, carrier in zip(mechanism.links, mechanism.carriers, strict=True)
        if carrier >= 0 and not links[link.name].children("inertial")
    ]
    for name in bare:
        write_inertial(links[name], NEGLIGIBLE_INERTIAL)
    note = f"given next to no mass, where PyBullet would give each 1 kg: {listing(bare)}"
    return [note] * bool(bare)


def move_meshes(robot: Node, source: Path, folder: Path) -> list[str]:
    """Point every file name at its file from `folder`, and drop what cannot be found."""
    missing, compilers, moved = [], robot.at("mujoco", "compiler"), False
    for node in list(robot.descendants("mesh", "texture")):
        reference = node.get("filename")
        if not reference:
            continue
        found = find_urdf_mesh(reference, source, compilers)
        if found is None:
            missing.append(reference)
            shape = node.parent.parent if node.tag == "mesh" and node.parent else None
            (shape or node).remove()
        elif found.resolve() != (folder / reference).resolve():
            node.set(filename=path_from(folder, found))
            moved = True
    for compiler in compilers if moved else ():  # MuJoCo would look for the new paths in there.
        compiler.unset("meshdir", "strippath")
    files = list(dict.fromkeys(missing))
    note = f"left out {count(len(files), 'file')} not found, and their shapes: {listing(files)}"
    return [note] * bool(files)


def write_effort(joint: Node, effort: float) -> None:
    limit = joint.ensure("limit")
    limit.set(effort=effort if math.isfinite(effort) else NO_LIMIT)
    limit.set(velocity=limit.get("velocity") or NO_LIMIT)


def _edit_joint(node: Node, index: int, exported: ExportedModel) -> None:
    joint = exported.mechanism.joints[index]
    values = {kind: exported.value(kind, index) for kind in ("damping", "friction")}
    if values != {"damping": joint.damping, "friction": joint.friction}:
        node.ensure("dynamics").set(**values)
    if (effort := exported.value("torque_limit", index)) != joint.drive.torque_limit:
        write_effort(node, effort)
    _spell_out_limits(node, joint)
    for axis in node.children("axis"):  # PyBullet does not normalise it.
        direction = np.array(axis.numbers("xyz", "1 0 0"))
        if abs((length := np.linalg.norm(direction)) - 1) > _AXIS_TOLERANCE:
            axis.set(xyz=direction / length)


def _spell_out_limits(node: Node, joint: Joint) -> None:
    """PyBullet locks a joint between equal ends, and takes a missing upper one as -1."""
    if joint.limits:
        for limit in node.children("limit"):
            limit.set(upper=limit.get("upper") or 0)
    elif joint.slides:
        node.ensure("limit").set(lower=-NO_LIMIT, upper=NO_LIMIT)
    else:
        node.set(type="continuous")
        for limit in node.children("limit"):
            limit.unset("lower", "upper")


def _stated_inertia(link: Node) -> Floats | None:
    for node in link.at("inertial", "inertia"):
        inertia = np.zeros((3, 3))
        for name, (row, column) in INERTIA_ENTRIES.items():
            inertia[row, column] = inertia[column, row] = float(node.get(name, "0"))
        return inertia
    return None
