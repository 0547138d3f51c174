"""Writes the contact that a fit was replayed with onto an MJCF's moving shapes."""

import pickle

import mujoco
import numpy as np

from gapmeter.simulators.engines.mujoco_engine import MujocoSimulator
from gapmeter.simulators.writers.blueprint import Blueprint
from gapmeter.simulators.writers.model_files import geom_setting
from gapmeter.simulators.writers.xml_text import Node


def write_contacts(root: Node, bodies: list[Node], blueprint: Blueprint) -> list[str]:
    """The shapes get a priority, so that their values are the pair's on any plain floor."""
    mechanism = blueprint.mechanism
    if not mechanism.shapes:
        return []
    model = MujocoSimulator(mechanism).configured_model(blueprint.values, blueprint.timestep)
    is_elliptic = model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC.value
    option = root.ensure("option", first=True)
    option.set(cone="elliptic" if is_elliptic else "pyramidal", impratio=model.opt.impratio)
    source = pickle.loads(mechanism.mujoco_model).opt
    for name in ("iterations", "ls_iterations", "noslip_iterations"):
        if (count := getattr(model.opt, name)) != getattr(source, name):
            option.set(**{name: str(count)})
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    friction = blueprint.values["contact_friction"][0, 0]
    for node, link in zip(bodies, mechanism.links, strict=True):
        body = model.body(link.name)
        geoms = np.flatnonzero(collides & (model.geom_bodyid == body.id) & (body.weldid > 0))
        for shape, geom in zip(_colliding(root, node), geoms, strict=False):
            shape.set(
                priority=str(max(model.geom_priority[geom], 1)),
                condim=str(max(model.geom_condim[geom], 3)),
                friction=[friction, *model.geom_friction[geom, 1:]],
                solref=model.geom_solref[geom],
                solimp=model.geom_solimp[geom],
                margin=model.geom_margin[geom],
            )
    return [
        "the contact is written onto the moving shapes, for this time step and these masses; no "
        "floor is added, and the shapes collide with each other as the model has it"
    ]


def _colliding(root: Node, body: Node) -> list[Node]:
    return [
        geom
        for node in body.children("geom", "frame")
        for geom in (_colliding(root, node) if node.tag == "frame" else [node])
        if any(geom_setting(root, geom, mask) != "0" for mask in ("contype", "conaffinity"))
    ]
