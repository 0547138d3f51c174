"""Simplifies meshes by merging the vertices in each cell of a grid (Lindstrom, 2000)."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Ints
from gapmeter.simulators.loading.mesh_files import Mesh

# The first grid has this many cells across the largest mesh, which no screen can tell apart.
_FINEST, _COARSER = 500, 1.15
# How much a vertex is drawn to its cell's mean, beside the planes of the faces around it.
_PULL = 0.02
_AS_ONE_NUMBER = np.array([1 << 42, 1 << 21, 1])


def simplified(meshes: Sequence[Mesh], triangles: int) -> list[Mesh]:
    """All on one grid, which is just coarse enough for that many triangles in all."""
    if sum(len(mesh.faces) for mesh in meshes) <= triangles:
        return list(meshes)
    cell = max(np.ptp(mesh.vertices, axis=0).max() for mesh in meshes) / _FINEST
    while sum(len(_proper(_cells(mesh, cell)[mesh.faces])) for mesh in meshes) > triangles:
        cell *= _COARSER
    return [_merged(mesh, cell) for mesh in meshes]


def _cells(mesh: Mesh, cell: float) -> Ints:
    """A number for each vertex's cell."""
    places = (mesh.vertices - mesh.vertices.min(axis=0)) / cell
    return np.asarray(places.astype(np.intp) @ _AS_ONE_NUMBER)


def _proper(faces: Ints) -> Ints:
    """Those that still have three corners."""
    return faces.compress((faces != np.roll(faces, 1, axis=1)).all(axis=1), axis=0)


def _merged(mesh: Mesh, cell: float) -> Mesh:
    _, cells, sizes = np.unique(_cells(mesh, cell), return_inverse=True, return_counts=True)
    mean = np.column_stack([np.bincount(cells, own) for own in mesh.vertices.T]) / sizes[:, None]
    corners, faces = mesh.vertices[mesh.faces], cells[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    units = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    planes = normals[:, :, None] * units[:, None]
    quadrics, pulls = np.zeros((len(mean), 3, 3)), np.zeros((len(mean), 3, 1))
    for own, corner in zip(faces.T, corners.swapaxes(0, 1), strict=True):
        np.add.at(quadrics, own, planes)
        np.add.at(pulls, own, planes @ (corner - mean[own])[..., None])
    quadrics += (_PULL * np.einsum("cxx->c", quadrics) + 1e-30)[:, None, None] * np.eye(3)
    vertices = mean + np.linalg.solve(quadrics, pulls)[..., 0].clip(-cell, cell)
    faces = _proper(faces)
    faces = faces[np.unique(np.sort(faces) @ _AS_ONE_NUMBER, return_index=True)[1]]
    used, renumbered = np.unique(faces, return_inverse=True)
    return Mesh(vertices[used], renumbered.reshape(-1, 3))
