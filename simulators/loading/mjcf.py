"""Prepares an MJCF so that it loads without the files that only affect its looks."""

import re
from collections.abc import Callable
from pathlib import Path

import mujoco

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.simulators.loading.actuators import has_damping_ratio
from gapmeter.simulators.loading.meshes import MissingMesh, describe_search, file_name, find_mesh
from gapmeter.simulators.loading.scene import (
    check_pairs,
    colliding_geoms,
    free_joints,
    has_scene,
    move_override_to_geoms,
)

# MuJoCo's parser folds the two slashes of a URI into one.
_URI = re.compile(r"^(package|model):/+")


def mjcf_spec(
    path: Path, text: str, contact: bool
) -> tuple[mujoco.MjSpec, list[str], dict[str, float], list[MissingMesh]]:
    """Returns the spec, notes, the joints' positions in the first keyframe, and what it lacks."""
    spec, attaches = _parsed(path, text)
    notes, home = [], _first_keyframe(spec)
    if has_scene(spec) and not contact:
        notes.append("contacts are off, so the scene's floor and obstacles play no part")
    move_override_to_geoms(spec)
    for element in (*spec.sensors, *spec.keys, *spec.pairs * (not contact), *spec.skins):
        spec.delete(element)
    check_pairs(spec, path)
    _drop_textures(spec)
    mesh_notes, missing = _keep_needed_meshes(spec, path, contact, attaches)
    return spec, notes + mesh_notes, home, missing


def mjcf_looks(
    path: Path, text: str, is_wanted: Callable[[mujoco.MjsGeom], bool]
) -> tuple[mujoco.MjSpec, set[str]]:
    """A spec with only the wanted geoms, and the links for which a mesh was not found."""
    spec, attaches = _parsed(path, text)
    for element in (*spec.sensors, *spec.keys, *spec.pairs, *spec.skins):
        spec.delete(element)
    _drop_textures(spec)
    needed, lacking = dict[str, str](), set[str]()
    for geom in spec.geoms:
        mesh = spec.mesh(geom.meshname) if geom.meshname else None
        if geom.hfieldname or not is_wanted(geom):
            spec.delete(geom)
        elif mesh and _is_left_to_mujoco(mesh, attaches):
            needed[mesh.name] = mesh.file
        elif mesh and (found := find_mesh(*_mesh_reference(spec, mesh, path))):
            needed[mesh.name] = str(found.resolve())
        elif mesh:
            lacking.add(geom.parent.name)
            spec.delete(geom)
    _keep_assets(spec, path, needed, attaches)
    return spec, lacking


def _parsed(path: Path, text: str) -> tuple[mujoco.MjSpec, bool]:
    """The spec, and whether the file attaches other models."""
    # Only from_file resolves includes, but it picks its parser by the file's suffix.
    plain = path.suffix == ".xml" and b"\0" not in path.read_bytes()[:4]
    spec = mujoco.MjSpec.from_file(str(path)) if plain else mujoco.MjSpec.from_string(text)
    return spec, re.search(r"<model\s", text) is not None


def _first_keyframe(spec: mujoco.MjSpec) -> dict[str, float]:
    sizes = {mujoco.mjtJoint.mjJNT_FREE: 7, mujoco.mjtJoint.mjJNT_BALL: 4}
    names = [joint.name for joint in spec.joints for _ in range(sizes.get(joint.type, 1))]
    positions = list(spec.keys[0].qpos) if spec.keys else []
    return dict(zip(names, positions, strict=True)) if len(positions) == len(names) else {}


def _drop_textures(spec: mujoco.MjSpec) -> None:
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    for light in spec.lights:
        spec.delete(light)
    for texture in spec.textures:
        spec.delete(texture)


def _keep_needed_meshes(
    spec: mujoco.MjSpec, path: Path, contact: bool, attaches: bool
) -> tuple[list[str], list[MissingMesh]]:
    """Keep the meshes that collide or give a body its mass. Returns notes, and those missing."""
    needed: dict[str, str] = {}
    is_solid, trimmed, missing = colliding_geoms(spec), [], []
    weighs_base = contact or (bool(free_joints(spec)) and has_damping_ratio(spec))
    for geom in spec.geoms:
        body, collides = geom.parent, contact and is_solid(geom)
        if geom.hfieldname and collides:
            continue
        weighs = bool(geom.meshname) and _gives_mass(spec, body, geom, weighs_base)
        if not (geom.meshname and (collides or weighs)):
            if geom.meshname or geom.hfieldname:
                spec.delete(geom)
            continue
        mesh = spec.mesh(geom.meshname)
        if not mesh or _is_left_to_mujoco(mesh, attaches):
            needed[geom.meshname] = mesh.file if mesh else ""
            continue
        reference, folder = _mesh_reference(spec, mesh, path)
        if found := find_mesh(reference, folder):
            needed[mesh.name] = str(found.resolve())
        elif not is_solid(geom) and _is_cosmetic(geom):
            trimmed.append(body.name)
            spec.delete(geom)
        else:
            # In an included file, the parser puts the model's folder before a name that it misses.
            reference = reference.removeprefix(f"{path.parent}/")
            error = InputError(
                f"{path}, link {body.name}",
                f"{'takes its mass from' if weighs else 'collides by'} mesh {reference}, which "
                f"{describe_search(reference, folder)}",
                f"Put the mesh there, or give it {'an <inertial>' if weighs else 'a shape'}",
            )
            if weighs:
                raise error
            body.name = body.name or f"unnamed_link_{list(spec.bodies).index(body)}"
            missing.append(MissingMesh(body.name, tuple(geom.pos), error))
            for pair in [own for own in spec.pairs if geom.name in (own.geomname1, own.geomname2)]:
                spec.delete(pair)
            spec.delete(geom)
    _keep_assets(spec, path, needed, attaches)
    note = f"a visual mesh was not found, so it adds no mass to: {listing(trimmed)}"
    return [note] * bool(trimmed), missing


def _is_left_to_mujoco(mesh: mujoco.MjsMesh, attaches: bool) -> bool:
    """Only MuJoCo knows the folder of an attached model's meshes, but it knows no URIs."""
    return not mesh.file or (attaches and not _URI.match(mesh.file))


def _mesh_reference(spec: mujoco.MjSpec, mesh: mujoco.MjsMesh, path: Path) -> tuple[str, Path]:
    """What to look for, and the folder to start from."""
    reference = file_name(mesh.file) if spec.strippath else _URI.sub(r"\1://", mesh.file)
    return reference, path.parent if "://" in reference else path.parent / mesh.compiler.meshdir


def _keep_assets(spec: mujoco.MjSpec, path: Path, needed: dict[str, str], attaches: bool) -> None:
    """The height fields in use, and the `needed` meshes, each with the file given there."""
    _keep_needed_fields(spec, path)
    for mesh in spec.meshes:
        if mesh.name in needed:
            mesh.file = needed[mesh.name]
        else:
            spec.delete(mesh)
    spec.strippath &= attaches


def _keep_needed_fields(spec: mujoco.MjSpec, path: Path) -> None:
    """Those height fields that a geom still uses, with their files' full paths."""
    used = {geom.hfieldname for geom in spec.geoms}
    for field in spec.hfields:
        if field.name not in used:
            spec.delete(field)
        elif field.file:
            reference = file_name(field.file) if spec.strippath else field.file
            if found := find_mesh(reference, path.parent / field.compiler.meshdir):
                field.file = str(found.resolve())


def _is_cosmetic(geom: mujoco.MjsGeom) -> bool:
    """Whether a geom has no mass of its own, and only covers a link with a stated inertia."""
    body = geom.parent
    return bool(not geom.mass > 0 and not body.joints and body.parent.explicitinertial)


def _gives_mass(
    spec: mujoco.MjSpec, body: mujoco.MjsBody, geom: mujoco.MjsGeom, weighs_base: bool
) -> bool:
    mode = body.compiler.inertiafromgeom
    from_geoms = mode == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE or (
        mode == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO and not body.explicitinertial
    )
    first_group, last_group = body.compiler.inertiagrouprange
    has_mass = geom.mass > 0 or (geom.mass != 0 and geom.density > 0)  # An unset mass is NaN.
    in_group = first_group <= geom.group <= last_group
    counts = _moves(body) or (
        (weighs_base or spec.compiler.settotalmass > 0) and body.name != "world"
    )
    return bool(from_geoms and has_mass and in_group and counts)


def _moves(body: mujoco.MjsBody) -> bool:
    while body.name != "world":
        if any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in body.joints):
            return True
        body = body.parent
    return False
