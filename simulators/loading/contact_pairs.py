"""The pairs of materials that robot.toml names, each as MuJoCo's pairs of the shapes in it."""

import re
from collections.abc import Sequence

import mujoco
import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import select
from gapmeter.core.settings import Section
from gapmeter.simulators.loading.contacts import (
    can_touch,
    contact_of,
    shape_names,
    sliding_friction,
)
from gapmeter.simulators.model.mechanism import ContactPair

# Stands for every shape that does not move.
SCENE = "scene"


def parse_contact_pairs(file: Section) -> tuple[ContactPair, ...]:
    table, pairs = file.section("contact_pairs"), []
    for name, sides in table.entries.items():
        if not re.fullmatch(r"[\w-]+", name):
            raise table.error(name, "cannot name a parameter", "Use letters, digits, _ and -")
        if not (isinstance(sides, list) and len(sides) == 2):
            cure = 'Write it as ["*_foot", "floor"], where each side may also be a list'
            raise table.error(name, "does not have two sides", cure)
        first, second = (Section(table.source, table.name, {name: x}).texts(name) for x in sides)
        pairs.append(ContactPair(name, (first, second), f"{table.source}, {table.name}.{name}"))
    return tuple(pairs)


def add_contact_pairs(
    spec: mujoco.MjSpec, model: mujoco.MjModel, pairs: Sequence[ContactPair]
) -> tuple[ContactPair, ...]:
    """Add a <pair> for each two shapes, with the values that they have anyway.

    `model` is the spec compiled. Nothing collides that did not before, and later pairs win.
    """
    touches, elements = can_touch(model), {geom.id: geom for geom in spec.geoms}
    own_pairs = set(map(frozenset, zip(model.pair_geom1, model.pair_geom2, strict=True)))
    placed = []
    for pair in reversed(pairs):
        sides = (_selected(model, side, pair.where) for side in pair.sides)
        is_in = np.outer(*sides)
        is_in = touches & (is_in | is_in.T)
        if not is_in.any():
            cure = "Check the model's masks and excludes, and that no later pair has them all"
            raise InputError(pair.where, "has no two shapes that can touch", cure)
        touches[is_in] = False
        geoms = [(one, other) for one, other in np.argwhere(np.triu(is_in)).tolist()]
        contacts = [contact_of(model, *ends) for ends in geoms]
        for ends, contact in zip(geoms, contacts, strict=True):
            if frozenset(ends) not in own_pairs:
                for geom in ends:
                    elements[geom].name = elements[geom].name or f"unnamed_geom_{geom}"
                first, second = (elements[geom].name for geom in ends)
                spec.add_pair(geomname1=first, geomname2=second, **contact)
        friction = np.median([*map(sliding_friction, contacts)])
        placed.append(pair._replace(geoms=tuple(geoms), friction=float(friction)))
    return tuple(reversed(placed))


def _selected(model: mujoco.MjModel, globs: Sequence[str], where: str) -> Flags:
    names = [shape_names(model, geom) for geom in range(model.ngeom)]
    for geom in np.flatnonzero(model.body_dofnum[model.body_weldid[model.geom_bodyid]] == 0):
        names[geom].append(SCENE)
    known = sorted({name for own in names for name in own})
    chosen: set[str] = set()
    for glob in globs:
        if not (matches := select(glob, known)):
            raise InputError(where, f"{glob!r} matches no shape or link", suggest(glob, known))
        chosen.update(matches)
    return np.array([not chosen.isdisjoint(own) for own in names])
