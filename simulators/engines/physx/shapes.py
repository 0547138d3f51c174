"""PhysX's collision shapes. Each belongs to one link, so every lane needs its own."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.simulators.engines.physx import physx
from gapmeter.simulators.engines.quiet import silenced
from gapmeter.simulators.model.mechanism import Mechanism, Shape
from gapmeter.simulators.model.urdf_elements import hull_obj_text

# PhysX has along x what a model has along z: a plane's normal, and the length of a rod.
_X_TO_Z = np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]])
# A hull keeps 255 faces, and n corners make 2n − 4 triangles.
_MAX_CORNERS = 129


def native_axes(shape: Shape) -> Floats:
    is_along_x = shape.kind in ("plane", "capsule", "cylinder")
    return shape.rotation @ _X_TO_Z if is_along_x else shape.rotation


def shape_notes(mechanism: Mechanism) -> list[str]:
    notes = []
    if any(shape.kind == "cylinder" for shape in mechanism.shapes):
        notes.append("PhysX has no cylinder, so a prism of 32 sides stands in for each")
    if any(s.vertices is not None and len(s.vertices) > _MAX_CORNERS for s in mechanism.shapes):
        notes.append("PhysX keeps at most 255 faces of a mesh's hull")
    return notes


class Shapes:
    """To cook a hull costs several steps, and SAPIEN shares only one that is in a file."""

    def __init__(self, mechanism: Mechanism) -> None:
        # PhysX shuts down with its last object, so this one also keeps it up between resets.
        self._material = physx.PhysxMaterial(0, 0, 0)
        self._files: dict[Shape, Path] = {}
        self._hulls = {
            shape: hull_obj_text(self._kept_corners(shape, mechanism.source))
            for shape in mechanism.shapes
            if shape.kind == "hull"
        }

    @contextmanager
    def cooking(self) -> Iterator[None]:
        """Call `new` inside this."""
        if not self._hulls:
            yield
            return
        with tempfile.TemporaryDirectory(prefix="gapmeter-") as folder:
            for number, (shape, text) in enumerate(self._hulls.items()):
                self._files[shape] = Path(folder, f"{number}.obj")
                self._files[shape].write_text(text)
            yield
        physx.clear_cache()

    def new(self, shape: Shape, material: Any) -> Any:
        if shape.kind == "hull":
            return physx.PhysxCollisionShapeConvexMesh(str(self._files[shape]), (1, 1, 1), material)
        if shape.kind == "plane":
            return physx.PhysxCollisionShapePlane(material)
        if shape.kind == "box":
            return physx.PhysxCollisionShapeBox(shape.size, material)
        if shape.kind == "sphere":
            return physx.PhysxCollisionShapeSphere(shape.size[0], material)
        if shape.kind == "capsule":
            return physx.PhysxCollisionShapeCapsule(*shape.size[:2], material)
        return physx.PhysxCollisionShapeCylinder(*shape.size[:2], material)

    def _kept_corners(self, shape: Shape, source: str) -> Floats:
        try:
            with silenced():
                hull = physx.PhysxCollisionShapeConvexMesh(
                    shape.vertices, (1, 1, 1), self._material
                )
        except RuntimeError:
            raise InputError(
                source,
                f"PhysX cannot make a hull of the mesh of {' on '.join(filter(None, shape.names))}",
                f"Give it some thickness, or use {option('sim', 'mujoco')}",
            ) from None
        return np.array(hull.vertices, float)
