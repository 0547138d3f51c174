"""Prepares a URDF for MuJoCo's parser, so that it loads what the file says and no more."""

from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from gapmeter.core.errors import InputError, suggest
from gapmeter.simulators.loading.meshes import describe_search, find_urdf_mesh
from gapmeter.simulators.loading.xml_lines import Lines, on_own_lines

# A URDF names no time step. This one keeps the integrator's error below typical model error.
TIMESTEP = 0.001
# Converters write "no limit" as ±1e16, or as infinity.
_UNLIMITED = 1e9


def urdf_spec(
    robot: ElementTree.Element, lines: Lines, path: Path, contact: bool
) -> tuple[mujoco.MjSpec, list[str]]:
    if any(element.tag.startswith("xacro:") for element in robot.iter()) or _has_placeholders(
        robot
    ):
        raise InputError(path, "still holds xacro macros", "Expand it with `xacro` first")
    notes = _missing_collision_meshes(robot, path.parent)
    if contact:
        _resolve_collision_meshes(robot, path)
    links = robot.findall("link")
    for link in links:
        _keep_children(link, "inertial", *["collision"] * contact)
        for collision in link.iterfind("collision"):
            _keep_children(collision, "origin", "geometry")
            collision.attrib.clear()  # MuJoCo refuses names that repeat.
    _keep_children(robot, "link", "joint", "mujoco")
    parents = {parent.get("link") for parent in robot.iterfind("joint/parent")}
    if "world" in parents - {link.get("name") for link in links}:
        robot.insert(0, ElementTree.Element("link", name="world"))
    _check_links_exist(robot, lines, path)
    for limit in robot.iterfind("joint/limit"):
        _complete_limit(limit)
    for compiler in robot.iterfind("mujoco/compiler"):
        compiler.attrib.pop("strippath", None)  # The parser would strip the paths just resolved.
    spec = mujoco.MjSpec.from_string(on_own_lines(robot, lines))
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.strippath = False
    if robot.find("mujoco/option[@timestep]") is None:
        spec.option.timestep = TIMESTEP
    return spec, notes


def speed_limits(robot: ElementTree.Element, path: Path) -> dict[str, float]:
    """Each joint's velocity limit, if it has one. Exporters write 0 or -1 where there is none."""
    limits = {}
    for joint in robot.iterfind("joint/limit[@velocity]/.."):
        name, text = joint.get("name", ""), joint.findall("limit[@velocity]")[0].attrib["velocity"]
        try:
            limits[name] = float(text.strip() or 0)
        except ValueError:
            problem = f"the velocity limit {text!r} is not a number"
            raise InputError(f"{path}, joint {name}", problem, "Give it in rad/s or m/s") from None
    return {name: limit for name, limit in limits.items() if 0 < limit < _UNLIMITED}


def _complete_limit(limit: ElementTree.Element) -> None:
    if limit.get("effort", "").strip().startswith("-"):  # Some exporters' "no limit".
        limit.set("effort", "0")
    # In a URDF an end that is left out is zero. MuJoCo would drop the other end too.
    ends = {end: limit.get(end, "0") for end in ("lower", "upper")}
    with suppress(ValueError):  # MuJoCo names the place of a bad number.
        if min(-float(ends["lower"]), float(ends["upper"])) >= _UNLIMITED:
            ends = dict.fromkeys(ends, "0")
    limit.attrib.update(ends)


def _has_placeholders(robot: ElementTree.Element) -> bool:
    physical = (*robot.iterfind("link/inertial/*"), *robot.iterfind("joint/*"))
    return any("${" in value for element in physical for value in element.attrib.values())


def _check_links_exist(robot: ElementTree.Element, lines: Lines, path: Path) -> None:
    names = [link.get("name", "") for link in robot.iterfind("link")]
    for joint in robot.iterfind("joint"):
        for end in (*joint.iterfind("parent"), *joint.iterfind("child")):
            if (link := end.get("link", "")) not in names:
                where = f"{path}, line {lines[end]}, joint {joint.get('name')}"
                raise InputError(where, f"there is no link {link!r}", suggest(link, names))


def _keep_children(element: ElementTree.Element, *tags: str) -> None:
    element[:] = [child for child in element if child.tag in tags]


def _resolve_collision_meshes(robot: ElementTree.Element, path: Path) -> None:
    for link in robot.iterfind("link"):
        for mesh in link.iterfind("collision/geometry/mesh"):
            reference, where = mesh.get("filename", ""), f"{path}, link {link.get('name')}"
            found = find_urdf_mesh(reference, path.parent, robot.findall("mujoco/compiler"))
            if found is None or found.suffix.lower() not in (".stl", ".obj"):
                why = "is not STL or OBJ" if found else "was not found"
                places = "" if found else f" ({describe_search(reference, path.parent)})"
                cure = "Put an STL or OBJ file there, or give the link a plain shape"
                raise InputError(where, f"collision mesh {reference} {why}{places}", cure)
            mesh.set("filename", str(found.resolve()))


def _missing_collision_meshes(robot: ElementTree.Element, folder: Path) -> list[str]:
    missing = [
        (link.get("name"), mesh.get("filename", ""))
        for link in robot.iterfind("link")
        for mesh in link.iterfind("collision/geometry/mesh")
        if not find_urdf_mesh(mesh.get("filename", ""), folder, robot.findall("mujoco/compiler"))
    ]
    if not missing:
        return []
    link, reference = missing[0]
    others = f", nor {len(missing) - 1} more" if len(missing) > 1 else ""
    return [
        f"collision mesh {reference} of link {link} was not found "
        f"({describe_search(reference, folder)}){others}; a replay without contacts needs none"
    ]
