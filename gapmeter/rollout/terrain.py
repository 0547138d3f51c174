"""The height of the scene under points of the world, as a policy's height map shows it."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.simulators.model.height_field import height_fields, surface_height
from gapmeter.simulators.model.mechanism import Mechanism, Shape

# In metres. No height reads further from the base, and a pit or no ground at all reads as this.
REACH = 1.0
_UPRIGHT = 1e-9
_AXES = np.stack(np.meshgrid(*[(-1.0, 0.0, 1.0)] * 3), axis=-1).reshape(-1, 3)
_ROUND = _AXES / np.maximum(np.linalg.norm(_AXES, axis=1, keepdims=True), 1)


class _Solid(NamedTuple):
    """A convex shape: the points p with `faces` @ (p, 1) ≤ 0, which lie within a bounding box."""

    names: tuple[str, ...]
    faces: Floats
    lowest: Floats
    highest: Floats

    def top(self, points: Floats) -> Floats:
        """Where a vertical line through each of (n, 2) leaves it, or −inf if it misses."""
        rise, beside = self.faces[:, 2:3], self.faces[:, :2] @ points.T + self.faces[:, 3:]
        # An upright wall leans in a little, so that it is one more roof.
        heights = -beside / np.where(abs(rise) < _UPRIGHT, _UPRIGHT, rise)
        is_roof = rise[:, 0] > -_UPRIGHT
        top = heights[is_roof].min(axis=0, initial=np.inf)
        return np.where(top >= heights[~is_roof].max(axis=0, initial=-np.inf), top, -np.inf)


class Terrain:
    """The shapes of the scene that stand still. Of several over one point, the highest counts."""

    def __init__(self, mechanism: Mechanism) -> None:
        self._mechanism = mechanism

    def heights(self, points: Floats, pits: Sequence[str] = (), under: float = np.inf) -> Floats:
        """The world's z at (…, 2). It is −inf over no ground, and over the shapes named `pits`.

        Shapes that lie wholly above `under` are left out.
        """
        x, y = (flat := points.reshape(-1, 2)).T.copy()
        ground, is_pit = np.full(len(flat), -np.inf), np.zeros(len(flat), bool)
        for field in height_fields(self._mechanism):
            ground = np.maximum(ground, surface_height(field, np.c_[flat, np.zeros(len(flat))]))
        for solid in self._solids:
            (west, south, bottom), (east, north, _) = solid.lowest, solid.highest
            near = np.flatnonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
            if len(near) and bottom < under:
                top = solid.top(flat[near])
                ground[near] = np.maximum(ground[near], top)
                if any(fnmatchcase(name, pit) for name in solid.names for pit in pits):
                    is_pit[near] |= np.isfinite(top)
        return np.where(is_pit, -np.inf, ground).reshape(points.shape[:-1])

    def height_map(self, pose: Floats, points: Floats, pits: Sequence[str] = ()) -> Floats:
        """(poses, points): the ground's height above each base, at (n, 2) ahead and to its left."""
        heading = np.exp(1j * quaternions.heading(pose[:, 3:]))
        world = (pose[:, :2] @ [1, 1j])[:, None] + heading[:, None] * (points @ [1, 1j])
        ground = self.heights(world.view(float).reshape(*world.shape, 2), pits)
        return np.asarray(np.clip(ground - pose[:, 2:3], -REACH, REACH))

    @cached_property
    def _solids(self) -> list[_Solid]:
        mechanism = self._mechanism
        return [
            _solid(shape)
            for shape in mechanism.shapes
            if shape.heights is None and mechanism.is_scene(shape)
        ]


def _solid(shape: Shape) -> _Solid:
    if shape.kind == "plane":
        normal, far = shape.rotation[:, 2], np.full(3, np.inf)
        return _Solid(shape.names, np.r_[normal, -normal @ shape.position][None], -far, far)
    from scipy.spatial import ConvexHull

    corners = (shape.corners()[:, None] + shape.padding * _ROUND).reshape(-1, 3)
    faces = np.unique(ConvexHull(corners).equations.round(12), axis=0)
    return _Solid(shape.names, faces, corners.min(axis=0), corners.max(axis=0))
