"""Reads the triangles of STL, OBJ and COLLADA files.

MuJoCo reads neither COLLADA nor STL as text, and most URDFs have their looks in one of those.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.files import MEGABYTE

_MAX_BYTES = 128 * MEGABYTE
# A small COLLADA file may place one mesh any number of times.
_MAX_PLACED_CORNERS = 9_000_000
# No robot is this many metres long.
FARTHEST = 1e6
_STL_HEAD, _STL_FACE = 84, np.dtype([("normal", "<f4", 3), ("corners", "<f4", 9), ("spare", "<u2")])


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Floats
    faces: Ints


def read_mesh(path: Path, scale: Floats) -> Mesh | None:
    """None for a file that is damaged, too large or of another format."""
    read = {".stl": _stl, ".obj": _obj, ".dae": _collada}.get(path.suffix.lower())
    try:
        if read is None or path.stat().st_size > _MAX_BYTES:
            return None
        corners = np.ascontiguousarray(read(path.read_bytes()).reshape(-1, 3) * scale)
        points, faces = np.unique(corners.view("V24").ravel(), return_inverse=True)
        mesh = Mesh(points.view(float).reshape(-1, 3), faces.reshape(-1, 3))
    except (OSError, ValueError, LookupError, OverflowError, ParseError, RecursionError):
        return None
    return mesh if len(corners) and (abs(corners) < FARTHEST).all() else None


def _stl(data: bytes) -> Floats:
    """A binary file may start with "solid" too, so only its length tells."""
    faces = int.from_bytes(data[_STL_HEAD - 4 : _STL_HEAD], "little")
    if len(data) >= _STL_HEAD + faces * _STL_FACE.itemsize:
        return np.frombuffer(data, _STL_FACE, faces, _STL_HEAD)["corners"].astype(float)
    return np.array(re.findall(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", data), float)


def _obj(data: bytes) -> Floats:
    vertices, corners, counts = list[list[bytes]](), list[int](), list[int]()
    for kind, rest in re.findall(rb"^[ \t]*([vf])[ \t]+([^#\n]*)", data, re.MULTILINE):
        if kind == b"v":
            vertices.append(rest.split()[:3])
        else:
            numbers = [int(word.partition(b"/")[0]) for word in rest.split()]
            corners += [own - 1 if own > 0 else len(vertices) + own for own in numbers]
            counts.append(len(numbers))
    return np.array(vertices, float)[_fans(np.array(corners, int), np.array(counts, int))]


def _fans(corners: Ints, counts: Ints) -> Ints:
    """Triangles, from the corners of polygons that have so many each."""
    if counts.sum() != len(corners) or (counts < 0).any():
        raise ValueError("the polygons have other corners")
    firsts, places = np.repeat(counts.cumsum() - counts, counts), np.arange(len(corners))
    return np.asarray(corners[np.c_[firsts, places - 1, places][places - firsts >= 2]])


def _collada(data: bytes) -> Floats:
    """As in ROS, the file's unit counts and its up axis does not."""
    if b"<!ENTITY" in data:
        raise ValueError("it declares XML entities")
    root = fromstring(data)
    by_url = {f"#{own.get('id')}": own for own in root.iter()}
    unit = root.find("{*}asset/{*}unit")
    metres = 1.0 if unit is None else float(unit.get("meter", 1))

    @cache
    def corners_of(url: str) -> Floats:
        return np.concatenate([np.empty((0, 3)), *_triangles(by_url[url], by_url)])

    def placed(node: Element, matrix: Floats) -> Iterator[tuple[Floats, Floats]]:
        if node.find("{*}instance_node") is not None:
            raise ValueError("it would be drawn only in part")
        for child in node:
            matrix = matrix @ _transform(child)
        for instance in node.findall("{*}instance_geometry"):
            yield corners_of(instance.attrib["url"]), matrix
        for inner in node.findall("{*}node"):
            yield from placed(inner, matrix)

    scenes = root.findall("{*}library_visual_scenes/{*}visual_scene")
    parts = list(placed(scenes[0], np.diag([metres] * 3 + [1])))
    if sum(len(corners) for corners, _ in parts) > _MAX_PLACED_CORNERS:
        raise ValueError("it has too many triangles")
    return np.concatenate([own @ matrix[:3, :3].T + matrix[:3, 3] for own, matrix in parts])


def _transform(element: Element) -> Floats:
    matrix = np.eye(4)
    match element.tag.rpartition("}")[2]:
        case "matrix":
            matrix[:] = _numbers(element).reshape(4, 4)
        case "translate":
            matrix[:3, 3] = _numbers(element)
        case "scale":
            matrix[:3, :3] *= _numbers(element)
        case "rotate":
            axis, degrees = np.split(_numbers(element), [3])
            turn = axis * np.radians(degrees) / (np.linalg.norm(axis) or 1)
            matrix[:3, :3] = quaternions.to_matrix(quaternions.from_rotation_vector(turn))
    return matrix


def _triangles(geometry: Element, by_url: dict[str, Element]) -> Iterator[Floats]:
    for part in (x for tag in ("triangles", "polylist") for x in geometry.findall(f"*/{{*}}{tag}")):
        inputs = {own.get("semantic"): own for own in part.findall("{*}input")}
        stride = 1 + max(int(own.get("offset", 0)) for own in part.findall("{*}input"))
        vertices = by_url[inputs["VERTEX"].attrib["source"]]
        (position,) = vertices.findall("{*}input[@semantic='POSITION']")
        points = _numbers(by_url[position.attrib["source"]].find("{*}float_array")).reshape(-1, 3)
        corners = _numbers(part.find("{*}p"))[int(inputs["VERTEX"].get("offset", 0)) :: stride]
        counts = _numbers(part.find("{*}vcount")).astype(int)
        yield points[
            _fans(corners.astype(int), counts).ravel() if len(counts) else corners.astype(int)
        ]


def _numbers(element: Element | None) -> Floats:
    return np.array([] if element is None else (element.text or "").split(), float)
