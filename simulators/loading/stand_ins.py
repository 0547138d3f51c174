"""Estimates the extent of the links whose collision meshes are missing."""

import pickle
from collections.abc import Collection, Sequence

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.simulators.loading.contacts import colliding_geoms
from gapmeter.simulators.loading.meshes import MissingMesh
from gapmeter.simulators.loading.scene import separate_trees, undo_defaults
from gapmeter.simulators.model.mujoco_models import plain_joints
from gapmeter.simulators.model.stand_ins import StandIns

# Of the links' longest chain: what a box is widened by, and a rod's least radius. A link with no
# mass says nothing of its size.
_MARGIN, _MASSLESS_MARGIN = 0.01, 0.05
_SMALLEST = 1e-3
_NAME = "gapmeter stand-in "
_Geom = mujoco.mjtGeom


def _note(missing: Sequence[MissingMesh]) -> str:
    return (
        f"the collision meshes of {listing(dict.fromkeys(own.link for own in missing))} could not "
        "be loaded. Those links pass through the robot's own, and a run is refused if one comes "
        "close to anything else"
    )


def build_stand_ins(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    missing: Sequence[MissingMesh],
    floating: Collection[str],
) -> StandIns:
    """`model` is the compiled `spec`, which is used up."""
    solid, length = colliding_geoms(model), _longest_chain(model)
    for own in missing:
        root = model.body(own.link).rootid[0]
        moves = root in model.body_rootid[model.dof_bodyid]
        # The scene has no extent to estimate, and what floats with no shape has nothing to rest on.
        is_bare = root not in model.body_rootid[model.geom_bodyid[solid]]
        if not moves or (is_bare and model.body(root).name in floating):
            raise own.error
    for geom in solid:
        spec.geoms[geom].contype = 1  # It may have collided in a <pair> alone.
    for pair in spec.pairs:
        spec.delete(pair)
    errors: dict[str, InputError] = {}
    for own in missing:
        for geom in _add_extent(spec.body(own.link), model, own.origin, length):
            geom.name = f"{_NAME}{len(errors)}"
            errors[geom.name] = own.error
    watched = spec.compile()
    by_geom = {watched.geom(name).id: error for name, error in errors.items()}
    separate_trees(watched)
    watched.geom_contype[np.setdiff1d(range(watched.ngeom), list(by_geom))] = 0
    places = watched.jnt_qposadr[plain_joints(watched)].tolist()
    for link in floating:
        first = int(watched.jnt_qposadr[watched.body(link).jntadr[0]])
        places += range(first, first + 7)
    return StandIns(pickle.dumps(watched), places, by_geom, _note(missing))


def _add_extent(
    body: mujoco.MjsBody, model: mujoco.MjModel, origin: Sequence[float], length: float
) -> list[mujoco.MjsGeom]:
    """The box that has the link's inertia, and rods as thick as it from its centre of mass.

    They lead to its own origin, the mesh's, and those of its children. Past a child's origin the
    shape is the child's, so there a rod's cap ends within the margin.
    """
    link, plain = model.body(body.name), mujoco.MjSpec().worldbody.add_geom()
    mass, center = link.mass[0], link.ipos if link.mass[0] else np.zeros(3)
    margin = length * (_MARGIN if mass else _MASSLESS_MARGIN)
    half = np.sqrt(np.maximum(link.inertia.sum() - 2 * link.inertia, 0) * 1.5 / (mass or np.inf))

    def add(kind: mujoco.mjtGeom, size: Floats, position: Floats) -> mujoco.MjsGeom:
        geom = body.add_geom()
        undo_defaults(geom, plain, ("alt", "fromto", "meshname", "hfieldname", "margin", "gap"))
        geom.type, geom.size, geom.pos, geom.contype = kind, size, position, 1
        return geom

    geoms = [add(_Geom.mjGEOM_BOX, half + margin, center)]
    geoms[0].quat = link.iquat
    radius, arms = max(half.min(), margin), model.body_pos[model.body_parentid == link.id] - center
    lengths = np.linalg.norm(arms, axis=1, keepdims=True).clip(radius)
    for end in (np.zeros(3), np.array(origin), *center + arms * (1 - (radius - margin) / lengths)):
        size = np.array([radius, max(np.linalg.norm(end - center) / 2, _SMALLEST)])
        geoms.append(add(_Geom.mjGEOM_CAPSULE, np.append(size, 0), (center + end) / 2))
        mujoco.mju_quatZ2Vec(geoms[-1].quat, end - center)
    return geoms


def _longest_chain(model: mujoco.MjModel) -> float:
    lengths = np.zeros(model.nbody)
    for body, parent in enumerate(model.body_parentid):
        lengths[body] = lengths[parent] + np.linalg.norm(model.body_pos[body]) if parent else 0
    return max(float(lengths.max()), 0.1)
