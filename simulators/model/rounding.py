"""Boxes with rounded edges: a smaller box, the core, and all that is within a radius of it.

The faces stay where they were. A body that lands on a rounded corner has a shorter lever, which a
fit with sharp corners would take for more inertia.
"""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.model.mechanism import Mechanism, Shape

# Engines refuse a box of no thickness.
_LARGEST_SHARE = 0.99
CORNERS_ONLY = (
    "has no rounded box, so balls stand at the corners of a smaller one; only a flat surface meets "
    "that as it would the rounded box"
)


def moving_boxes(mechanism: Mechanism) -> list[Shape]:
    """The shapes that `contact.edge_radius` rounds."""
    carriers, floaters = mechanism.carriers, mechanism.floaters
    boxes = (shape for shape in mechanism.shapes if shape.kind == "box" and shape.link >= 0)
    return [box for box in boxes if max(carriers[box.link], floaters[box.link]) >= 0]


def radius_within(half_widths: Floats, radius: float) -> Floats:
    """The radius that each box has room for, (..., 1)."""
    radii: Floats = np.minimum(radius, _LARGEST_SHARE * half_widths.min(axis=-1, keepdims=True))
    return radii


def rounded(mechanism: Mechanism, shapes: list[Shape], radius: float) -> list[Shape]:
    """Those shapes in their order with each moving box's core in its place, then its corners."""
    boxes = moving_boxes(mechanism) if radius else []
    radii = {box: radius_within(box.size, radius) for box in shapes if box in boxes}
    cores = {box: replace(box, size=box.size - own) for box, own in radii.items()}
    balls = [
        replace(box, kind="sphere", size=radii[box], position=corner)
        for box, core in cores.items()
        for corner in core.corners()
    ]
    return [*(cores.get(shape, shape) for shape in shapes), *balls]
