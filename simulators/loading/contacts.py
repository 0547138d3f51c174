"""Reads a compiled model's collision shapes and contact settings."""

import math
from collections.abc import Callable

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.simulators.loading.scene import GEOM_TYPES
from gapmeter.simulators.model.mechanism import Shape
from gapmeter.simulators.model.mujoco_models import SOLVER_OPTIONS, is_on

SHAPE_KINDS = {kind.value: name for name, kind in GEOM_TYPES.items()}
_ELLIPSOID_POINTS = 200
_FRICTION_RULES: dict[int, Callable[[list[float]], float]] = {
    mujoco.mjtFricMix.mjFRICMIX_MAX.value: max,
    mujoco.mjtFricMix.mjFRICMIX_MIN.value: min,
    mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC.value: lambda own: math.prod(own) ** (1 / len(own)),
}


def describe_shapes(model: mujoco.MjModel, data: mujoco.MjData, source: str) -> tuple[Shape, ...]:
    shapes = []
    for geom in _colliding(model):
        kind, vertices = SHAPE_KINDS.get(model.geom_type[geom]), None
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_ELLIPSOID.value:
            kind, vertices = "hull", _on_sphere() * model.geom_size[geom]
        elif kind == "hull":
            vertices = _hull_vertices(model, model.geom_dataid[geom])
        elif kind is None:
            where = f"{source}, link {model.body(model.geom_bodyid[geom]).name}"
            raise InputError(where, "has a height field or SDF", "Use planes, boxes or meshes")
        position, rotation = data.geom_xpos[geom].copy(), data.geom_xmat[geom].reshape(3, 3).copy()
        link, size = int(model.geom_bodyid[geom]) - 1, model.geom_size[geom].copy()
        shapes.append(Shape(link, kind, size, position, rotation, vertices))
    return tuple(shapes)


def pair_friction(model: mujoco.MjModel, data: mujoco.MjData) -> float:
    """The friction between the scene and the shape most likely to stand on it, by MuJoCo's rule.

    What floats must have its free joint in this model.
    """
    geoms, bodies = _colliding(model), model.geom_bodyid
    moving = [geom for geom in geoms if model.body_dofnum[model.body_weldid[bodies[geom]]]]
    if not moving:
        return 1.0
    is_obstacle = (bodies > 0) & (model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE.value)
    scene = sorted(set(geoms) - set(moving), key=lambda geom: (is_obstacle[geom], geom))
    foot = max(moving, key=lambda geom: (model.geom_priority[geom], -data.geom_xpos[geom, 2]))
    pair = [foot, *scene[:1]]
    for stated in range(model.npair):
        if {model.pair_geom1[stated], model.pair_geom2[stated]} == set(pair):
            return float(model.pair_friction[stated, 0] * (model.pair_dim[stated] > 1))
    leading = [g for g in pair if model.geom_priority[g] == model.geom_priority[pair].max()]
    friction = _FRICTION_RULES[model.opt.fricmix](model.geom_friction[leading, 0].tolist())
    return float(friction * (model.geom_condim[leading].max() > 1))


def surface_features(model: mujoco.MjModel) -> dict[str, str]:
    """The `Mechanism.features` for what shapes do beyond friction and softness."""
    kinds = {"moving surfaces": model.geom_surfacevel, "adhesive shapes": model.geom_adhesion}
    return {
        kind: model.geom(geom).name or f"a shape of {model.body(model.geom_bodyid[geom]).name}"
        for kind, values in kinds.items()
        for geom in _colliding(model)
        if values[geom].any()
    }


def own_settings(model: mujoco.MjModel, is_urdf: bool) -> dict[str, float]:
    """The solver settings that a file states: all for an MJCF, and a URDF's <mujoco> changes."""
    settings = _settings(model)
    if not is_urdf:
        # A file with no dry friction says nothing of how it acts.
        sticks = float(not model.dof_frictionloss.any())
        return settings | {"mujoco.hard_contact": 0.0, "mujoco.sticking_friction": sticks}
    usual = _settings(mujoco.MjSpec().compile())
    return {name: value for name, value in settings.items() if value != usual[name]}


def touches_itself(model: mujoco.MjModel) -> bool:
    """Whether masks or pairs let two links of one tree collide, other than across a joint."""
    geoms = np.array(_colliding(model), int)
    roots, welds = (of[model.geom_bodyid] for of in (model.body_rootid, model.body_weldid))
    above = model.body_weldid[model.body_parentid[welds]]
    first, second = geoms[np.transpose(np.triu_indices(len(geoms), 1))].T
    masks = model.geom_contype[first] & model.geom_conaffinity[second]
    masks |= model.geom_contype[second] & model.geom_conaffinity[first]
    apart = (welds[first] != welds[second]) & (welds[first] != above[second])
    is_paired = roots[model.pair_geom1] == roots[model.pair_geom2]
    return bool(((masks != 0) & apart & (roots[first] == roots[second])).any() or is_paired.any())


def _settings(model: mujoco.MjModel) -> dict[str, float]:
    is_euler = model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER.value
    settings = {name: getattr(model.opt, field) for field, name in SOLVER_OPTIONS.items()}
    settings["implicit_damping"] = (
        is_on(model, mujoco.mjtDisableBit.mjDSBL_EULERDAMP) or not is_euler
    )
    return {f"mujoco.{name}": float(value) for name, value in settings.items()}


def _colliding(model: mujoco.MjModel) -> list[int]:
    masked = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    geoms: list[int] = np.unique(np.r_[masked, model.pair_geom1, model.pair_geom2]).tolist()
    return geoms


def _hull_vertices(model: mujoco.MjModel, mesh: int) -> Floats:
    first, count = model.mesh_vertadr[mesh], model.mesh_vertnum[mesh]
    vertices: Floats = model.mesh_vert[first : first + count].astype(float)
    if (graph := model.mesh_graphadr[mesh]) < 0:
        return vertices
    on_hull = model.mesh_graph[graph]  # The graph lists edge addresses, then the vertices' ids.
    return np.asarray(vertices[model.mesh_graph[graph + 2 + on_hull : graph + 2 + 2 * on_hull]])


def _on_sphere() -> Floats:
    height = np.linspace(-1, 1, _ELLIPSOID_POINTS)
    angle, radius = np.arange(_ELLIPSOID_POINTS) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - height**2)
    points: Floats = np.c_[radius * np.cos(angle), radius * np.sin(angle), height]
    return points
