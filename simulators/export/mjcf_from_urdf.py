"""Converts a URDF robot to an MJCF with the same names, stock values and shapes."""

from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core.names import listing
from gapmeter.core.quaternions import from_euler, from_matrix
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.export.mjcf_edits import write_inertial
from gapmeter.simulators.export.model_files import path_from
from gapmeter.simulators.loading.meshes import find_urdf_mesh
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.xml_text import Node, parse_document

_VISUAL = {"contype": "0", "conaffinity": "0", "group": "2"}


def mjcf_from_urdf(robot: Node, mechanism: Mechanism, folder: Path) -> tuple[Node, list[str]]:
    document = parse_document("<mujoco/>\n")
    root = document.root
    root.set(model=robot.get("name", "robot"))
    root.add("compiler", {"angle": "radian", "inertiafromgeom": "false"})
    root.add("option")
    meshes, notes = _add_meshes(root, robot, Path(mechanism.source).parent, folder)
    bodies = {-1: root.add("worldbody")}
    sources = {link.get("name"): link for link in robot.children("link")}
    for index, link in enumerate(mechanism.links):
        parent = mechanism.links[link.parent] if link.parent >= 0 else None
        origin, axes = (parent.position, parent.rotation) if parent else (np.zeros(3), np.eye(3))
        body = bodies[index] = bodies[link.parent].add("body", {"name": link.name})
        body.set(pos=axes.T @ (link.position - origin), quat=from_matrix(axes.T @ link.rotation))
        if link.inertial.mass or link.inertial.inertia.any():
            write_inertial(body, link, link.inertial)
        if link.name in mechanism.free_links:
            body.add("freejoint")
        for joint in (joint for joint in mechanism.joints if joint.link == index):
            node = body.add("joint", {"name": joint.name})
            node.set(type="slide" if joint.slides else "hinge", axis=link.rotation.T @ joint.axis)
            node.set(armature=joint.armature, damping=joint.damping, frictionloss=joint.friction)
            if joint.limits:
                node.set(range=joint.limits)
        if link.name in sources:
            _add_shapes(body, sources[link.name], meshes)
    _exclude_base_contacts(root, mechanism)
    names = mechanism.joint_names
    for follower, (leader, offset, factor) in mechanism.couplings.items():
        equality = root.ensure("equality").add("joint", {"joint1": names[follower]})
        equality.set(joint2=names[leader], polycoef=(offset, factor, 0, 0, 0))
    return document, notes


def _add_meshes(
    root: Node, robot: Node, source: Path, folder: Path
) -> tuple[dict[Node, str], list[str]]:
    """Add an asset for each file and scale. Returns the asset of each <mesh>, and notes."""
    assets: dict[tuple[Path, str], str] = {}
    names, lost = {}, []
    for mesh in (mesh for link in robot.children("link") for mesh in link.descendants("mesh")):
        file, scale = (
            find_urdf_mesh(robot, mesh.get("filename"), source),
            mesh.get("scale", "1 1 1"),
        )
        if file is None or not ((file, scale) in assets or _is_readable(file)):
            lost.append(mesh.get("filename"))
            continue
        if (file, scale) not in assets:
            name = assets[file, scale] = f"{file.stem}_{len(assets)}"
            root.ensure("asset").add("mesh").set(
                name=name, file=path_from(folder, file), scale=scale
            )
        names[mesh] = assets[file, scale]
    note = "left out meshes that are missing or that MuJoCo cannot read: "
    return names, [note + listing(dict.fromkeys(lost))] * bool(lost)


def _is_readable(file: Path) -> bool:
    spec = mujoco.MjSpec()
    spec.add_mesh(name="trial", file=str(file.resolve()))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="trial")
    try:
        with mujoco_warnings():
            spec.compile()
    except (ValueError, mujoco.FatalError):
        return False
    return True


def _add_shapes(body: Node, link: Node, meshes: dict[Node, str]) -> None:
    for part in link.children("visual", "collision"):
        origin = (part.children("origin") or [Node("origin")])[0]
        for shape in (node for item in part.children("geometry") for node in item.children()):
            if shape.tag == "box":
                size = [side / 2 for side in shape.numbers("size")]
            else:
                size = shape.numbers("radius") + [length / 2 for length in shape.numbers("length")]
            if shape in meshes:
                geom = body.add("geom", {"type": "mesh", "mesh": meshes[shape]})
            elif shape.tag in ("box", "sphere", "cylinder", "capsule") and min(size, default=0) > 0:
                geom = body.add("geom", {"type": shape.tag, "size": size})
            else:
                continue
            turn = from_euler(np.array(origin.numbers("rpy", "0 0 0")))
            geom.set(pos=origin.numbers("xyz", "0 0 0"), quat=turn)
            geom.set(**_VISUAL if part.tag == "visual" else {})


def _exclude_base_contacts(root: Node, mechanism: Mechanism) -> None:
    """MuJoCo lets a link collide with its parent if that parent is fixed to the world."""
    links = list(zip(mechanism.links, mechanism.carriers, strict=True))
    shaped = {body.get("name") for body in root.descendants("body") if body.children("geom")}
    held = [link.name for link, joint in links if joint < 0]
    first = [link.name for link, j in links if j >= 0 and mechanism.joints[j].parent < 0]
    for base in filter(shaped.__contains__, held):
        for limb in filter(shaped.__contains__, first):
            root.ensure("contact").add("exclude", {"body1": base, "body2": limb})
