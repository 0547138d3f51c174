"""Reads a compiled model's collision shapes and contact settings."""

from typing import Any

import mujoco
import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.simulators.loading.scene import ADDED, GEOM_TYPES
from gapmeter.simulators.model.mechanism import HEIGHT_FIELDS, Shape
from gapmeter.simulators.model.mujoco_models import SOLVER_OPTIONS, is_on, pair_row

SHAPE_KINDS = {kind.value: name for name, kind in GEOM_TYPES.items()}
_ELLIPSOID_POINTS = 200
_MIXED, _SUMMED = ("friction", "solref", "solreffriction", "solimp", "adhesion"), ("margin", "gap")
# They overlap, so MuJoCo shows how it mixes any two shapes' values.
_TWO_BALLS = (
    '<mujoco><size memory="64K"/><worldbody><geom size="1" adhesion="1"/>'
    '<body pos="0 0 1"><freejoint/><geom size="1"/></body></worldbody></mujoco>'
)


def describe_shapes(model: mujoco.MjModel, data: mujoco.MjData, source: str) -> tuple[Shape, ...]:
    shapes = []
    for geom in colliding_geoms(model):
        kind, vertices = SHAPE_KINDS.get(model.geom_type[geom]), None
        size, heights = model.geom_size[geom].copy(), None
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_ELLIPSOID.value:
            kind, vertices = "hull", _on_sphere() * model.geom_size[geom]
        elif kind == "hull":
            vertices = _hull_vertices(model, model.geom_dataid[geom])
        elif kind == "field":
            field = model.hfield(model.geom_dataid[geom])
            size, heights = field.size[[0, 1, 3]], field.size[2] * field.data.astype(float)
        elif kind is None:
            where = f"{source}, link {model.body(model.geom_bodyid[geom]).name}"
            raise InputError(where, "has an SDF", "Use planes, boxes, meshes or height fields")
        position, rotation = data.geom_xpos[geom].copy(), data.geom_xmat[geom].reshape(3, 3).copy()
        link, names = int(model.geom_bodyid[geom]) - 1, tuple(shape_names(model, geom))
        shapes.append(Shape(link, kind, size, position, rotation, vertices, names, heights))
    return tuple(shapes)


def pair_friction(model: mujoco.MjModel, data: mujoco.MjData) -> float:
    """The friction between the scene and the shape most likely to stand on it, by MuJoCo's rule.

    What floats must have its free joint in this model.
    """
    geoms, bodies = colliding_geoms(model), model.geom_bodyid
    moving = [geom for geom in geoms if model.body_dofnum[model.body_weldid[bodies[geom]]]]
    if not moving:
        return 1.0
    is_obstacle = (bodies > 0) & (model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE.value)
    scene = sorted(set(geoms) - set(moving), key=lambda geom: (is_obstacle[geom], geom))
    foot = max(moving, key=lambda geom: (model.geom_priority[geom], -data.geom_xpos[geom, 2]))
    return sliding_friction(contact_of(model, foot, scene[0] if scene else foot))


def sliding_friction(contact: dict[str, Any]) -> float:
    """Of a `contact_of`. MuJoCo raises a friction of zero to its minimum."""
    friction = float(contact["friction"][0])
    return friction if contact["condim"] > 1 and friction > mujoco.mjMINMU else 0.0


def contact_of(model: mujoco.MjModel, first: int, second: int) -> dict[str, Any]:
    """The attributes of two geoms' <pair>, or else those that MuJoCo mixes from the geoms' own."""
    if (row := pair_row(model, first, second)) is not None:
        stated = {name: getattr(model, f"pair_{name}")[row] for name in (*_MIXED, *_SUMMED)}
        return stated | {"condim": model.pair_dim[row]}
    probe, ends = mujoco.MjModel.from_xml_string(_TWO_BALLS), [first, second]
    probe.opt.fricmix, probe.opt.solmix = model.opt.fricmix, model.opt.solmix
    for name in ("priority", "condim", "friction", "solref", "solimp", "adhesion"):
        getattr(probe, f"geom_{name}")[:] = getattr(model, f"geom_{name}")[ends]
    mujoco.mj_kinematics(probe, data := mujoco.MjData(probe))
    mujoco.mj_collision(probe, data)
    mixed = {name: getattr(data.contact, name).copy()[0] for name in _MIXED}
    summed = {name: getattr(model, f"geom_{name}")[ends].sum() for name in _SUMMED}
    return mixed | summed | {"condim": data.contact.dim[0]}


def can_touch(model: mujoco.MjModel) -> Flags:
    """(geoms, geoms): whether MuJoCo tests the two for contact."""
    bodies = model.geom_bodyid
    welds = model.body_weldid[bodies]
    above, moves = model.body_weldid[model.body_parentid[welds]], model.body_dofnum[welds] > 0
    by_masks = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    is_barred = (welds[:, None] == welds) | ~(moves[:, None] | moves)
    if is_on(model, mujoco.mjtDisableBit.mjDSBL_FILTERPARENT):
        is_barred |= (welds[:, None] == above) & (above > 0)
    is_barred |= np.isin((bodies[:, None] << 16) + bodies, model.exclude_signature)
    touches: Flags = (by_masks | by_masks.T) & ~(is_barred | is_barred.T)
    touches[model.pair_geom1, model.pair_geom2] = touches[model.pair_geom2, model.pair_geom1] = True
    return touches


def shape_names(model: mujoco.MjModel, geom: int) -> list[str]:
    """Its own and its link's, or for an added shape those that it had in the scene's file."""
    name, body = model.geom(geom).name, model.geom_bodyid[geom]
    if name.startswith(ADDED):
        return [*name.split("\n")[1:]]
    return [own for own in (name, model.body(body).name * bool(body)) if own]


def surface_features(model: mujoco.MjModel) -> dict[str, str]:
    """The `Mechanism.features` for shapes and surfaces that not every engine has."""
    kinds = {"moving surfaces": model.geom_surfacevel, "adhesive shapes": model.geom_adhesion}
    kinds[HEIGHT_FIELDS] = model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD.value
    return {
        kind: next(iter(shape_names(model, geom)), "a shape of the scene")
        for kind, values in kinds.items()
        for geom in colliding_geoms(model)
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
    """Whether masks, pairs and excludes let two links of one tree collide."""
    roots = model.body_rootid[model.geom_bodyid]
    return bool((can_touch(model) & (roots[:, None] == roots)).any())


def _settings(model: mujoco.MjModel) -> dict[str, float]:
    is_euler = model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER.value
    settings = {name: getattr(model.opt, field) for field, name in SOLVER_OPTIONS.items()}
    settings["implicit_damping"] = (
        is_on(model, mujoco.mjtDisableBit.mjDSBL_EULERDAMP) or not is_euler
    )
    return {f"mujoco.{name}": float(value) for name, value in settings.items()}


def colliding_geoms(model: mujoco.MjModel) -> list[int]:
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
