"""Decides which links float and what they can touch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.spelling import option
from gapmeter.simulators.model.mechanism import ContactPair, Shape
from gapmeter.simulators.model.mujoco_models import is_on

FLOOR, MODEL, NOTHING = "floor", "model", "none"
MAX_BODIES = 24
# By floating link, what its free joint has of armature, damping and dry friction.
Drags = dict[str, dict[str, Floats]]
_EVERY_BIT = 2**31 - 1
_Geom = mujoco.mjtGeom
GEOM_TYPES = {
    "plane": _Geom.mjGEOM_PLANE,
    "sphere": _Geom.mjGEOM_SPHERE,
    "capsule": _Geom.mjGEOM_CAPSULE,
    "cylinder": _Geom.mjGEOM_CYLINDER,
    "box": _Geom.mjGEOM_BOX,
    "hull": _Geom.mjGEOM_MESH,
    "field": _Geom.mjGEOM_HFIELD,
}
_FLOOR = Shape(-1, "plane", np.array([0.0, 0.0, 1.0]), np.zeros(3), np.eye(3), names=(FLOOR,))
# Before the names of an added shape, which the robot's file may use too.
ADDED = "gapmeter scene "
# A scene's place and form are its own. Its friction and softness stay the file's defaults.
_GEOM_DEFAULTS = ("alt", "fromto", "meshname", "hfieldname", "surfacevel")
_MESH_DEFAULTS = ("scale", "refpos", "refquat", "maxhullvert")
# A shape's three frictions among a contact's five: sliding, spinning and rolling.
OF_FIVE = [0, 2, 3]
# A bit of the masks that only an added scene answers.
_SCENE_ALONE = 2**30


@dataclass(frozen=True)
class Setup:
    """Whether the base floats, and what it can touch.

    `scene` is FLOOR, MODEL, NOTHING or a file. With None, a free base gets the model's own scene,
    or a floor if it has none.
    """

    is_free: bool = False
    scene: str | Path | None = None
    contact_pairs: tuple[ContactPair, ...] = ()

    @property
    def has_contact(self) -> bool:
        return self.scene != NOTHING and (self.is_free or self.scene is not None)


def floating_links(spec: mujoco.MjSpec, setup: Setup, path: Path) -> dict[str, str]:
    """The links that float, by the name of their channels. A floating base comes first."""
    free = [joint.parent for joint in free_joints(spec)]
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
    """A test of whether a geom collides. One in a <pair> does, whatever its masks say."""
    paired = {name for pair in spec.pairs for name in _names(pair)}
    return lambda geom: bool(geom.contype or geom.conaffinity or geom.name in paired)


def has_scene(spec: mujoco.MjSpec) -> bool:
    return any(map(colliding_geoms(spec), scene_geoms(spec)))


def scene_geoms(spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
    """The world's own geoms, and any plane or height field, which may lie in a fixed body."""
    grounds = _Geom.mjGEOM_PLANE, _Geom.mjGEOM_HFIELD
    return [geom for geom in spec.geoms if geom.parent.name == "world" or geom.type in grounds]


def replace_scene(spec: mujoco.MjSpec, shapes: Iterable[Shape] = (_FLOOR,)) -> None:
    """Replace the file's scene with some shapes, by default a floor at z = 0."""
    scene = {geom.name for geom in scene_geoms(spec)}
    move_pairs_to_geoms(spec, [pair for pair in spec.pairs if _names(pair) & scene])
    for geom in scene_geoms(spec):
        spec.delete(geom)
    empty = mujoco.MjSpec()
    plain_geom, plain_mesh = empty.worldbody.add_geom(), empty.add_mesh()
    for number, shape in enumerate(shapes):
        geom = spec.worldbody.add_geom()
        undo_defaults(geom, plain_geom, _GEOM_DEFAULTS)
        geom.name = "\n".join([f"{ADDED}{number}", *shape.names])
        geom.contype = geom.conaffinity = _EVERY_BIT
        geom.condim = max(geom.condim, 3)  # A default of 1 is meant for the robot's own links.
        geom.type, geom.size, geom.pos = GEOM_TYPES[shape.kind], shape.size, shape.position
        geom.quat = quaternions.from_matrix(shape.rotation)
        if shape.vertices is not None:
            geom.meshname = f"{ADDED}{number}"
            mesh = spec.add_mesh(name=geom.meshname, uservert=shape.vertices.ravel())
            undo_defaults(mesh, plain_mesh, _MESH_DEFAULTS)
        elif shape.heights is not None:
            geom.hfieldname, (rows, columns) = f"{ADDED}{number}", shape.heights.shape
            field = spec.add_hfield(name=geom.hfieldname, nrow=rows, ncol=columns)
            # MuJoCo scales the heights to span this one, which must not be zero.
            field.size = np.insert(shape.size, 2, shape.heights.max() or 1)
            field.userdata = shape.heights.ravel()


def undo_defaults(element: object, plain: object, names: Iterable[str]) -> None:
    """Undo the file's <default> on a new element. `plain` is such an element of an empty spec."""
    for name in names:
        setattr(element, name, getattr(plain, name))


def separate_trees(model: mujoco.MjModel) -> None:
    """Set the masks so that each tree touches the scene and the other trees, but not itself."""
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


def keep_parents_apart(spec: mujoco.MjSpec, model: mujoco.MjModel, roots: Iterable[str]) -> None:
    """Keep a held base from catching its own limbs, as MuJoCo does while it floats.

    MuJoCo lets a link collide with its parent if that is fixed to the world.
    """
    if not is_on(model, mujoco.mjtDisableBit.mjDSBL_FILTERPARENT):
        return
    welds = model.body_weldid
    for root in roots:
        is_in_tree = model.body_rootid == model.body(root).id
        held = np.flatnonzero(is_in_tree & (welds == 0))
        first = np.flatnonzero(is_in_tree & (welds > 0) & (welds[model.body_parentid[welds]] == 0))
        for base, limb in product(held, first):
            spec.add_exclude(bodyname1=model.body(base).name, bodyname2=model.body(limb).name)


def _has_moving_joints(body: mujoco.MjsBody) -> bool:
    joints = body.find_all(mujoco.mjtObj.mjOBJ_JOINT)
    return any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in joints)


def check_pairs(spec: mujoco.MjSpec, path: Path) -> None:
    known = [geom.name for geom in spec.geoms if geom.name]
    for name in {name for pair in spec.pairs for name in _names(pair)}.difference(known):
        raise InputError(path, f"a <pair> names no geom, {name!r}", suggest(name, known))


def move_pairs_to_geoms(spec: mujoco.MjSpec, pairs: list[mujoco.MjsPair]) -> None:
    """Move the pairs' settings onto their geoms, so that they also hold against another scene."""
    scene = {geom.name for geom in scene_geoms(spec)}
    priority = 1 + max((geom.priority for geom in spec.geoms), default=0)
    planes = {geom.name for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE}
    # A shape has one set of values, so its first pair with a plane is applied last.
    for pair in sorted(pairs, key=lambda own: planes.isdisjoint(_names(own)))[::-1]:
        names = _names(pair)
        for geom in map(spec.geom, names):
            geom.contype |= _SCENE_ALONE
            if names & scene and geom.name not in scene:
                geom.priority, geom.condim = priority, pair.condim
                geom.friction = pair.friction[OF_FIVE]
                geom.solref, geom.solimp = pair.solref, pair.solimp
        spec.delete(pair)


def _names(pair: mujoco.MjsPair) -> set[str]:
    return {pair.geomname1, pair.geomname2}


def move_override_to_geoms(spec: mujoco.MjSpec) -> None:
    """Move the contact override onto the geoms. MuJoCo would otherwise ignore `contact.*`."""
    opt, flag = spec.option, mujoco.mjtEnableBit.mjENBL_OVERRIDE.value
    if not opt.enableflags & flag:
        return
    opt.enableflags &= ~flag
    for geom in (*spec.geoms, spec.default.geom):  # A floor that is added takes the default.
        geom.friction = opt.o_friction[OF_FIVE]
        geom.solref, geom.solimp = opt.o_solref, opt.o_solimp
        geom.margin = opt.o_margin / 2 or geom.margin  # Two shapes' margins add up.
    for pair in spec.pairs:
        pair.friction, pair.margin = opt.o_friction, opt.o_margin
        pair.solref, pair.solimp = opt.o_solref, opt.o_solimp


def free_joints(spec: mujoco.MjSpec) -> list[mujoco.MjsJoint]:
    return [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]


def floating_drags(spec: mujoco.MjSpec, links: Iterable[str]) -> Drags:
    """A <joint type="free"> takes the defaults of the hinges, often by oversight."""
    joints = {joint.parent.name: joint for joint in free_joints(spec)}
    fields = ("armature", "damping", "frictionloss")
    stated = {link: {x: np.array(getattr(own, x)) for x in fields} for link, own in joints.items()}
    return {link: {x: v for x, v in stated.get(link, {}).items() if v.any()} for link in links}


def hold_free_links(spec: mujoco.MjSpec) -> tuple[str, ...]:
    """Removes the free joints, and returns the names of their links."""
    links = tuple(joint.parent.name for joint in free_joints(spec))
    for joint in free_joints(spec):
        spec.delete(joint)
    return links
