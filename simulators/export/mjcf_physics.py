"""Writes the physics of the fit into an MJCF: step, gravity, integrator, solver and contact."""

import pickle

import mujoco
import numpy as np

from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.engines.mujoco.solver import SOFTNESS, portable_surfaces
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.model_files import class_setting, own_elements, setting
from gapmeter.simulators.model.mujoco_models import SOLVER_OPTIONS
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
    fields = [f"{kind}_{name}" for kind in ("geom", "pair") for name in _SURFACE]
    if mechanism.settings.get("mujoco.hard_contact") == 0 and all(
        np.array_equal(getattr(model, name), getattr(source, name)) for name in fields
    ):
        return []  # The file's own contact was replayed as it is.
    _write_pairs(root, model)
    friction = exported.values["contact_friction"][0, 0]
    for node, link in zip(bodies, mechanism.links, strict=True):
        surfaces = portable_surfaces(model, link.name, friction).values()
        shapes = (geom for geom in own_elements(node, "geom") if _collides(root, geom))
        for shape, surface in zip(shapes, surfaces, strict=False):
            shape.set(**surface)
    return [
        "the contact is written onto the moving shapes, for this time step and these masses; no "
        "floor is added, and the shapes collide with each other as the model has it"
    ]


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
