"""Writes the physics of the fit into an MJCF: step, gravity, integrator, solver and contact."""

import math
import pickle

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.engines.mujoco.pairs import PairedShapes, paired_shapes
from gapmeter.simulators.engines.mujoco.solver import SOFTNESS, portable_surfaces
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.model_files import class_setting, own_elements, setting
from gapmeter.simulators.loading.scene import ADDED
from gapmeter.simulators.model.mujoco_models import SOLVER_OPTIONS, colliding_geoms_of, pair_row
from gapmeter.simulators.model.xml_text import Node

_NEEDED_FLAGS = ("constraint", "frictionloss", "damper", "gravity", "actuation")
_SURFACE = ("friction", *SOFTNESS)


def is_implicit(exported: ExportedModel) -> bool:
    """Whether some actuator's damping was fitted as an implicit one, and so must stay that."""
    values, mechanism = exported.values, exported.mechanism
    stays = values["own_servo"].all() or values["native_on"].any()
    return bool(values["implicit_kd"].any() or (mechanism.is_implicit and stays))


def edit_options(root: Node, exported: ExportedModel, model: mujoco.MjModel) -> list[str]:
    notes, gravity = [], exported.mechanism.gravity
    option = root.ensure("option", first=True)
    if float(setting(root, "timestep", "option") or 0) != exported.timestep:
        option.set(timestep=exported.timestep)
    stated = [float(g) for g in (setting(root, "gravity", "option") or "0 0 -9.81").split()]
    if list(gravity) != stated:
        option.set(gravity=gravity)
    for name in ("iterations", "ls_iterations", "noslip_iterations"):
        count = round(exported.value(f"mujoco.{SOLVER_OPTIONS[name]}", 0))
        if count != getattr(model.opt, name):
            option.set(**{name: count})
    own = setting(root, "integrator", "option") or "Euler"
    integrator = own if exported.mechanism.is_implicit else "implicitfast"
    if not is_implicit(exported):
        integrator = own if exported.values["own_servo"].all() else "Euler"
    if integrator != own:
        option.set(integrator=integrator)
        notes.append(
            f"the integrator is now {integrator}, as under {own} kd would not act as fitted"
        )
    for flag in root.at("option", "flag"):
        if flag.get("constraint") == "disable":
            flag.set(limit="disable", equality="disable", contact="disable")
        # What these switched off is written as zero, unless it was fitted.
        flag.unset(*(name for name in _NEEDED_FLAGS if flag.get(name) == "disable"))
    damping = "enable" if exported.value("mujoco.implicit_damping", 0) >= 0.5 else "disable"
    if damping != (setting(root, "eulerdamp", "option", "flag") or "enable"):
        option.ensure("flag").set(eulerdamp=damping)
    return notes


def write_contacts(root: Node, bodies: list[Node], exported: ExportedModel) -> list[str]:
    mechanism = exported.mechanism
    if not mechanism.shapes:
        return []
    model = MujocoSimulator(mechanism).configured_model(exported.values, exported.timestep)
    source, option = pickle.loads(mechanism.mujoco_model), root.ensure("option", first=True)
    if (model.opt.cone, model.opt.impratio) != (source.opt.cone, source.opt.impratio):
        is_elliptic = model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC.value
        option.set(cone="elliptic" if is_elliptic else "pyramidal", impratio=model.opt.impratio)
    paired = list(paired_shapes(mechanism, model, exported.values))
    for name in _SURFACE:  # These are written by themselves.
        rows = [pair_row(model, *own.geoms) for own in paired]
        getattr(source, f"pair_{name}")[rows] = getattr(model, f"pair_{name}")[rows]
    notes = _write_surfaces(root, bodies, exported, model, source)
    return notes + _write_paired_shapes(root, bodies, model, paired)


def _write_surfaces(
    root: Node,
    bodies: list[Node],
    exported: ExportedModel,
    model: mujoco.MjModel,
    source: mujoco.MjModel,
) -> list[str]:
    mechanism = exported.mechanism
    fields = [f"{kind}_{name}" for kind in ("geom", "pair") for name in _SURFACE]
    if mechanism.settings.get("mujoco.hard_contact") == 0 and all(
        np.array_equal(getattr(model, name), getattr(source, name)) for name in fields
    ):
        return []  # The file's own contact was replayed as it is.
    _write_pairs(root, model)
    friction = exported.values["contact_friction"][0, 0]
    for node, link in zip(bodies, mechanism.links, strict=True):
        surfaces = portable_surfaces(model, link.name, friction)
        shapes = (geom for geom in own_elements(node, "geom") if _collides(root, geom))
        for shape, (geom, surface) in zip(shapes, surfaces.items(), strict=False):
            shape.set(**surface)
            if (model.geom_size[geom] != source.geom_size[geom]).any():
                _resize_box(shape, model.geom_size[geom])
    return [
        "the contact is written onto the moving shapes, for this time step and these masses; no "
        "floor is added, and the shapes collide with each other as the model has it"
    ]


def _write_paired_shapes(
    root: Node, bodies: list[Node], model: mujoco.MjModel, paired: list[PairedShapes]
) -> list[str]:
    """As a <pair>, or on the moving shape if the file does not have the other."""
    if not paired:
        return []
    nodes = _geom_nodes(root, bodies, model)
    pairs = {frozenset(map(own.get, ("geom1", "geom2"))): own for own in root.at("contact", "pair")}
    on_shapes, lost = [], []
    for own in paired:
        names = [model.geom(geom).name for geom in own.geoms]
        if all(name in nodes for name in names):
            for name in names:
                nodes[name].set(name=name)
            node = pairs.get(frozenset(names)) or root.ensure("contact").add("pair")
            node.set(geom1=names[0], geom2=names[1], **own.attributes)
        elif own.on_scene is not None and (shape := nodes.get(model.geom(own.on_scene).name)):
            shape.set(**own.as_surface(model.geom_priority[own.on_scene]))
            on_shapes.append(own.name)
        else:
            lost.append(own.name)
    notes = {
        "the scene is not in the file, so these pairs' values are written onto their moving "
        "shapes, and hold for all that those touch": on_shapes,
        "these pairs have shapes that are not in the file, whose values are left out": lost,
    }
    return [f"{note}: {listing(dict.fromkeys(names))}" for note, names in notes.items() if names]


def _geom_nodes(root: Node, bodies: list[Node], model: mujoco.MjModel) -> dict[str, Node]:
    """The file's geoms by their names in the model, which has named those in a pair."""
    worlds, nodes = root.children("worldbody"), {}
    for body, owners in enumerate([worlds, *([node] for node in bodies)]):
        shapes = (own for node in owners for own in own_elements(node, "geom"))
        solid = (shape for shape in shapes if _collides(root, shape))
        for shape, geom in zip(solid, colliding_geoms_of(model, body), strict=False):
            if not (shape.get("name") or model.geom(geom).name.startswith(ADDED)):
                nodes[model.geom(geom).name] = shape
    return nodes | {own.get("name"): own for top in worlds for own in top.descendants("geom")}


def _resize_box(box: Node, half_widths: Floats) -> None:
    box.set(size=half_widths)
    if box.get("fromto"):  # That overrules the third half width.
        first, last = np.reshape(box.numbers("fromto"), (2, 3))
        middle, half = (first + last) / 2, half_widths[2] * (last - first) / math.dist(first, last)
        box.set(fromto=np.r_[middle - half, middle + half])


def _write_pairs(root: Node, model: mujoco.MjModel) -> None:
    """A <pair> overrules its shapes' values."""
    ends = zip(model.pair_geom1, model.pair_geom2, strict=True)
    places = {frozenset(model.geom(g).name for g in pair): i for i, pair in enumerate(ends)}
    for node in root.at("contact", "pair"):
        if (pair := places.get(frozenset(map(node.get, ("geom1", "geom2"))))) is not None:
            node.set(**{name: getattr(model, f"pair_{name}")[pair] for name in _SURFACE})
            node.set(condim=model.pair_dim[pair])


def _collides(root: Node, geom: Node) -> bool:
    return any(class_setting(root, geom, mask) != "0" for mask in ("contype", "conaffinity"))
