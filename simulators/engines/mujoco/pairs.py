"""The contacts of `contact.<pair>.*` in a configured model, for use in another model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.loading.contacts import contact_of
from gapmeter.simulators.loading.scene import OF_FIVE
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.contact_pairs import has_own_values

PAIR_FIELDS = ("condim", "friction", "solref", "solimp", "margin")


class PairedShapes(NamedTuple):
    """Two geoms of a pair of materials, with the attributes of their <pair>.

    `on_scene` is the geom that moves, if the other does not.
    """

    name: str
    geoms: tuple[int, int]
    attributes: dict[str, Any]
    on_scene: int | None

    def as_surface(self, priority: int) -> dict[str, Any]:
        """The attributes with which that geom alone has this contact with a plain floor."""
        friction = self.attributes["friction"][OF_FIVE]
        return self.attributes | {"friction": friction, "priority": max(priority, 1)}


def paired_shapes(
    mechanism: Mechanism, model: mujoco.MjModel, values: LaneValues
) -> Iterator[PairedShapes]:
    """Those of the pairs that have values of their own."""
    moves = model.body_dofnum[model.body_weldid[model.geom_bodyid]] > 0
    for place in np.flatnonzero(has_own_values(values)[0]):
        pair = mechanism.contact_pairs[place]
        for geoms in pair.geoms:
            contact, moving = contact_of(model, *geoms), [geom for geom in geoms if moves[geom]]
            attributes = {name: contact[name] for name in PAIR_FIELDS}
            yield PairedShapes(pair.name, geoms, attributes, None if moving[1:] else moving[0])
