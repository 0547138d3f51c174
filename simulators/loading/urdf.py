"""Prepares a URDF for MuJoCo's parser, so that it loads what the file says and no more.

Every edit leaves each element on its line, so that MuJoCo's errors cite the user's own.
"""

from contextlib import suppress
from pathlib import Path

import mujoco

from gapmeter.core.errors import InputError, suggest
from gapmeter.simulators.loading.meshes import MissingMesh, describe_search, find_urdf_mesh
from gapmeter.simulators.model.xml_text import Node, parse_document

# A URDF names no time step. This one keeps the integrator's error below typical model error.
TIMESTEP = 0.001
# Converters write "no limit" as ±1e16, or as infinity.
_UNLIMITED = 1e9


def urdf_spec(
    path: Path, text: str, contact: bool
) -> tuple[mujoco.MjSpec, list[str], dict[str, float], list[MissingMesh]]:
    """Returns the spec, notes, the speed limits of the joints that have one, and what it lacks."""
    robot = parse_document(text).root
    if ("xacro" in text or "${" in text) and _has_xacro(robot):
        raise InputError(path, "still holds xacro macros", "Expand it with `xacro` first")
    notes, missing = _find_collision_meshes(robot, path, contact)
    robot.keep_only("link", "joint", "mujoco")
    for link in robot.children("link"):
        link.keep_only("inertial", *["collision"] * contact)
    for collision in robot.at("link", "collision"):
        collision.keep_only("origin", "geometry")
        collision.unset("name")  # MuJoCo refuses names that repeat.
    if lacks_world_link(robot):
        robot.content.insert(0, Node("link", '<link name="world"/>'))
    _check_links_exist(robot, path)
    speed_limits = {
        joint.get("name"): speed
        for joint in robot.children("joint")
        for limit in joint.children("limit")
        if (speed := _complete_limit(limit, f"{path}, joint {joint.get('name')}"))
    }
    for compiler in robot.at("mujoco", "compiler"):
        compiler.unset("strippath")  # The parser would strip the paths just resolved.
    spec = mujoco.MjSpec.from_string("\n" * (robot.line - 1) + str(robot))
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.strippath = False
    if not any(option.get("timestep") for option in robot.at("mujoco", "option")):
        spec.option.timestep = TIMESTEP
    return spec, notes, speed_limits, missing


def lacks_world_link(robot: Node) -> bool:
    """Whether a joint hangs from a link "world" that the file takes as given."""
    parents = {parent.get("link") for parent in robot.at("joint", "parent")}
    return "world" in parents - {link.get("name") for link in robot.children("link")}


def _complete_limit(limit: Node, where: str) -> float | None:
    """Spell a <limit> out for MuJoCo, and return its speed. Exporters write 0 or -1 for none."""
    if limit.get("effort").strip().startswith("-"):
        limit.set(effort=0)
    # In a URDF an end that is left out is zero. MuJoCo would drop the other end too.
    lower, upper = limit.get("lower", "0"), limit.get("upper", "0")
    with suppress(ValueError):  # MuJoCo names the place of a bad number.
        if min(-float(lower), float(upper)) >= _UNLIMITED:
            lower = upper = "0"
    limit.set(lower=lower, upper=upper)
    try:
        speed = float(limit.get("velocity").strip() or 0)
    except ValueError:
        problem = f"the velocity limit {limit.get('velocity')!r} is not a number"
        raise InputError(where, problem, "Give it in rad/s or m/s") from None
    return speed if 0 < speed < _UNLIMITED else None


def _has_xacro(robot: Node) -> bool:
    physical = (*robot.at("link", "inertial"), *robot.children("joint"))
    has_placeholders = any("${" in part.opening for node in physical for part in node.children())
    return has_placeholders or any(node.tag.startswith("xacro:") for node in robot.descendants())


def _check_links_exist(robot: Node, path: Path) -> None:
    names = [link.get("name") for link in robot.children("link")]
    for joint in robot.children("joint"):
        for end in joint.children("parent", "child"):
            if (link := end.get("link")) not in names:
                where = f"{path}, line {end.line}, joint {joint.get('name')}"
                raise InputError(where, f"there is no link {link!r}", suggest(link, names))


def _find_collision_meshes(
    robot: Node, path: Path, contact: bool
) -> tuple[list[str], list[MissingMesh]]:
    """Point each at its file. One that is missing is left out with contacts, and else noted."""
    absent, missing = [], []
    for link in robot.children("link"):
        shapes = link.children("collision")
        for shape, mesh in [(own, mesh) for own in shapes for mesh in own.at("geometry", "mesh")]:
            reference, name = mesh.get("filename"), link.get("name")
            found = find_urdf_mesh(robot, reference, path.parent)
            if not contact:
                absent += [(name, reference)] * (found is None)
            elif found and found.suffix.lower() in (".stl", ".obj"):
                mesh.set(filename=str(found.resolve()))
            else:
                why = "is not STL or OBJ" if found else describe_search(reference, path.parent)
                cure = "Put an STL or OBJ file there, or give the link a plain shape"
                error = InputError(
                    f"{path}, link {name}", f"collision mesh {reference} {why}", cure
                )
                missing.append(MissingMesh(name, _origin(shape), error))
                shape.tag = "missing"  # So that `keep_only` drops it.
    if not absent:
        return [], missing
    name, reference = absent[0]
    others = f", nor {len(absent) - 1} more" if len(absent) > 1 else ""
    note = f"collision mesh {reference} of link {name} was not found{others}; a replay without "
    return [f"{note}contacts needs none"], missing


def _origin(shape: Node) -> tuple[float, ...]:
    stated = [own for origin in shape.children("origin") for own in origin.get("xyz").split()]
    x, y, z = map(float, stated or (0, 0, 0))
    return x, y, z
