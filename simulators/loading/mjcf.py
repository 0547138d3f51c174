"""Prepares an MJCF so that it loads without the files that only affect its looks."""

import re
from pathlib import Path

import mujoco

from gapmeter.simulators.loading.mjcf_meshes import keep_needed_meshes
from gapmeter.simulators.loading.scene import has_scene
from gapmeter.simulators.loading.surfaces import check_pairs, dissolve_override


def mjcf_spec(
    path: Path, text: str, contact: bool = False
) -> tuple[mujoco.MjSpec, list[str], dict[str, float]]:
    """With notes, and the named joints' positions in the first keyframe."""
    # Only from_file resolves includes, but it picks its parser by the file's suffix.
    plain = path.suffix == ".xml" and b"\0" not in path.read_bytes()[:4]
    spec = mujoco.MjSpec.from_file(str(path)) if plain else mujoco.MjSpec.from_string(text)
    notes, home = [], _first_keyframe(spec)
    if has_scene(spec) and not contact:
        notes.append("contacts are off, so the scene's floor and obstacles play no part")
    dissolve_override(spec)
    for element in (*spec.sensors, *spec.keys, *spec.pairs * (not contact), *spec.skins):
        spec.delete(element)
    check_pairs(spec, path)
    _drop_textures(spec)
    # Only MuJoCo knows the folder of an attached model's meshes.
    notes += keep_needed_meshes(spec, path, contact, re.search(r"<model\s", text) is not None)
    return spec, notes, home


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
