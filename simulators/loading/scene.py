"""Decides which links float and what they can touch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.simulators.model.shapes import Shape

FLOOR, MODEL, NOTHING = "floor", "model", "none"
MAX_BODIES = 24
_EVERY_BIT = 2**31 - 1
_Geom = mujoco.mjtGeom
GEOM_TYPES = {
    "plane": _Geom.mjGEOM_PLANE,
    "sphere": _Geom.mjGEOM_SPHERE,
    "capsule": _Geom.mjGEOM_CAPSULE,
    "cylinder": _Geom.mjGEOM_CYLINDER,
    "box": _Geom.mjGEOM_BOX,
    "hull": _Geom.mjGEOM_MESH,
}
_FLOOR = Shape(-1, "plane", np.array([0.0, 0.0, 1.0]), np.zeros(3), np.eye(3))
# A scene's place and form are its own. Its friction and softness stay the file's defaults.
_GEOM_DEFAULTS = ("alt", "fromto", "meshname", "hfieldname", "surfacevel")
_MESH_DEFAULTS = ("scale", "refpos", "refquat", "maxhullvert")


@dataclass(frozen=True)
class Setup:
    """`scene` is FLOOR, MODEL, NOTHING or a file. None: a free base gets the model's or a floor."""

    is_free: bool = False
    scene: str | Path | None = None

    @property
    def has_contact(self) -> bool:
        return self.scene != NOTHING and (self.is_free or self.scene is not None)


def floating_links(spec: mujoco.MjSpec, setup: Setup, path: Path) -> dict[str, str]:
    """By the name that their channels go by. The base, if it floats, is the first."""
    free = [joint.parent for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    jointed = [body for body in free if _has_moving_joints(body)]
    if not setup.is_free:
        passive = [body for body in free if body not in jointed[:1]] if setup.has_contact else []
        return {body.name: body.name for body in passive}
    roots = [body for body in spec.worldbody.bodies if not body.joints]
    base = next(iter(jointed or free or sorted(roots, key=_has_moving_joints)[::-1]), None)
    if base is None:
        raise InputError(
            path,
            "has no link that could float",
            f"Give it a base link, or use {option('base', 'fixed')}",
        )
    if len(free) > MAX_BODIES:
        raise InputError(
            path, f"has over {MAX_BODIES} free bodies", "Keep those that were recorded"
        )
    return {"base": base.name} | {body.name: body.name for body in free if body.name != base.name}


def colliding_geoms(spec: mujoco.MjSpec) -> Callable[[mujoco.MjsGeom], bool]:
    """Tells them. A <pair> collides whatever its masks say, and models for GPUs rely on that."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    return lambda geom: bool(geom.contype or geom.conaffinity or geom.name in paired)


def has_scene(spec: mujoco.MjSpec) -> bool:
    return any(map(colliding_geoms(spec), scene_geoms(spec)))


def scene_geoms(spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
    """The world's own, and any plane, which may lie in a fixed body."""
    return [g for g in spec.geoms if g.parent.name == "world" or g.type == _Geom.mjGEOM_PLANE]


def replace_scene(spec: mujoco.MjSpec, shapes: list[Shape] | None) -> None:
    """With some shapes, or with a floor at z = 0."""
    for geom in scene_geoms(spec):
        spec.delete(geom)
    empty = mujoco.MjSpec()
    plain_geom, plain_mesh = empty.worldbody.add_geom(), empty.add_mesh()
    for number, shape in enumerate([_FLOOR] if shapes is None else shapes):
        geom = spec.worldbody.add_geom()
        undo_defaults(geom, plain_geom, _GEOM_DEFAULTS)
        geom.contype = geom.conaffinity = _EVERY_BIT
        geom.type, geom.size, geom.pos = GEOM_TYPES[shape.kind], shape.size, shape.position
        geom.quat = quaternions.from_matrix(shape.rotation)
        if shape.vertices is not None:
            geom.meshname = f"gapmeter scene {number}"
            mesh = spec.add_mesh(name=geom.meshname, uservert=shape.vertices.ravel())
            undo_defaults(mesh, plain_mesh, _MESH_DEFAULTS)


def undo_defaults(element: object, plain: object, names: Iterable[str]) -> None:
    """A new element starts from the file's <default>. `plain` is one of an empty spec."""
    for name in names:
        setattr(element, name, getattr(plain, name))


def separate_trees(model: mujoco.MjModel) -> None:
    """Each tree touches the scene and the other trees, and never itself."""
    moving = set(model.body_rootid[model.dof_bodyid].tolist())
    bits = {root: 2 << number % 30 for number, root in enumerate(sorted(moving))}
    for geom in range(model.ngeom):
        if model.geom_contype[geom] or model.geom_conaffinity[geom]:
            bit = bits.get(model.body_rootid[model.geom_bodyid[geom]], 1)
            model.geom_contype[geom], model.geom_conaffinity[geom] = bit, _EVERY_BIT - bit
    for body in range(model.nbody):
        own = model.geom_bodyid == body
        for name in ("contype", "conaffinity"):
            masks = getattr(model, f"geom_{name}")[own]
            getattr(model, f"body_{name}")[body] = masks.max(initial=0)


def _has_moving_joints(body: mujoco.MjsBody) -> bool:
    joints = body.find_all(mujoco.mjtObj.mjOBJ_JOINT)
    return any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in joints)
