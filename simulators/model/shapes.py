"""Collision shapes, as every engine is given them."""

import itertools
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats, Ints

_RING = np.linspace(0, 2 * np.pi, 16, endpoint=False)


@dataclass(frozen=True, eq=False)
class Shape:
    """A collision shape, placed in the world at the reference pose. `link` is -1 for the scene.

    Attributes:
        kind: "plane", "sphere", "capsule", "cylinder", "box", or "hull" of the `vertices`.
        size: A radius; a radius and half the length along z; or a box's three half widths.
    """

    link: int
    kind: str
    size: Floats
    position: Floats
    rotation: Floats
    vertices: Floats | None = None

    @property
    def padding(self) -> float:
        """How far the surface lies outside the hull of `corners`."""
        return float(self.size[0]) if self.kind in ("sphere", "capsule") else 0.0

    def corners(self) -> Floats:
        """The shape's extreme points in the world, (n, 3). A plane has only its origin."""
        local = np.zeros((1, 3)) if self.vertices is None else self.vertices
        if self.kind == "box":
            local = np.array(list(itertools.product((-1, 1), repeat=3))) * self.size
        elif self.kind == "capsule":
            local = np.array([[0, 0, -self.size[1]], [0, 0, self.size[1]]])
        elif self.kind == "cylinder":
            radius, half = self.size[:2]
            ring = radius * np.c_[np.cos(_RING), np.sin(_RING)]
            local = np.vstack([np.c_[ring, np.full(len(ring), z)] for z in (-half, half)])
        corners: Floats = self.position + local @ self.rotation.T
        return corners


def obj_text(vertices: Floats, triangles: Ints) -> str:
    """A mesh as an OBJ file, for engines that take meshes only from files."""
    lines = [f"v {x!r} {y!r} {z!r}\n" for x, y, z in vertices.tolist()]
    return "".join(lines + [f"f {a} {b} {c}\n" for a, b, c in (triangles + 1).tolist()])
