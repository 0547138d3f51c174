"""The surface of a height field, in the triangles that MuJoCo collides with."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.model.mechanism import Mechanism, Shape


def height_fields(mechanism: Mechanism) -> list[Shape]:
    """Those that stand still."""
    return [own for own in mechanism.shapes if own.heights is not None and mechanism.is_scene(own)]


def surface_height(field: Shape, points: Floats) -> Floats:
    """The world's z of the surface under points (…, 3), and −inf beside the field."""
    assert field.heights is not None
    grid, cells = field.heights.T, np.subtract(field.heights.T.shape, 1)
    local = ((points - field.position) @ field.rotation)[..., :2]
    is_over = (np.abs(local) <= field.size[:2]).all(axis=-1)
    place = np.where(np.expand_dims(is_over, -1), (local / field.size[:2] + 1) / 2 * cells, 0)
    cell = np.minimum(place.astype(int), cells - 1)
    (i, j), (u, v) = np.moveaxis(cell, -1, 0), np.moveaxis(place - cell, -1, 0)
    # The cell's diagonal joins its first and its last corner.
    side = np.where(u > v, grid[i + 1, j], grid[i, j + 1])
    height = (1 - np.maximum(u, v)) * grid[i, j] + np.minimum(u, v) * grid[i + 1, j + 1]
    on_surface = np.concatenate([local, (height + np.abs(u - v) * side)[..., None]], axis=-1)
    return np.where(is_over, field.position[2] + on_surface @ field.rotation[2], -np.inf)
