"""Convex hulls as OBJ files for PyBullet, which pads each one with a margin."""

import numpy as np

from gapmeter.core.arrays import Floats

MARGIN = 0.001


def hull_obj(vertices: Floats) -> str:
    """With every face moved in by the margin, so that padding puts it back."""
    points = _inset(vertices)
    # PyBullet takes the hull of whichever vertices some face uses.
    faces = np.resize(np.arange(len(points)) + 1, (-(-len(points) // 3), 3))
    lines = [f"v {x!r} {y!r} {z!r}\n" for x, y, z in points.tolist()]
    return "".join(lines + [f"f {a} {b} {c}\n" for a, b, c in faces.tolist()])


def _inset(vertices: Floats) -> Floats:
    # Imported here, as it would double the start-up time of a worker that has no hulls.
    from scipy.spatial import ConvexHull, HalfspaceIntersection, QhullError

    try:
        faces = ConvexHull(vertices).equations + np.array([0, 0, 0, MARGIN])
        corners = HalfspaceIntersection(faces, vertices.mean(axis=0)).intersections
        return np.asarray(corners[ConvexHull(corners).vertices])
    except QhullError:  # It is thinner than two margins.
        return vertices
