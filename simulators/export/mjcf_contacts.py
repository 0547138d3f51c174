"""Writes the contact that a fit was replayed with onto an MJCF's moving shapes."""

import pickle

import mujoco
import numpy as np

from gapmeter.simulators.engines.mujoco.contacts import SOFTNESS, portable_surfaces
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.model_files import class_setting
from gapmeter.simulators.model.xml_text import Node

_SURFACE = ("friction", *SOFTNESS)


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
        for shape, surface in zip(_colliding(root, node), surfaces, strict=False):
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


def _colliding(root: Node, body: Node) -> list[Node]:
    return [
        geom
        for node in body.children("geom", "frame")
        for geom in (_colliding(root, node) if node.tag == "frame" else [node])
        if any(class_setting(root, geom, mask) != "0" for mask in ("contype", "conaffinity"))
    ]
