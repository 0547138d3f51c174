"""Finds the mesh files that a model names."""

import os
from pathlib import Path
from typing import NamedTuple

from gapmeter.core.errors import InputError
from gapmeter.simulators.model.xml_text import Node

_PACKAGE_SCHEMES = ("package://", "model://")
_FOLDERS_UP = 4


class MissingMesh(NamedTuple):
    """A collision mesh that was left out. `error` is for whatever turns out to need it."""

    link: str
    origin: tuple[float, ...]
    error: InputError


def find_mesh(reference: str, folder: Path) -> Path | None:
    """Find a path or a package:// URI. `folder` is where the model's relative paths start."""
    for place in _places_to_search(reference, folder):
        if os.path.isfile(place):  # noqa: PTH113 (Path.is_file raises on a name too long)
            return place
    return None


def find_urdf_mesh(robot: Node, reference: str, folder: Path) -> Path | None:
    """Looks where the URDF says, and then in the `meshdir` of its <mujoco><compiler> elements."""
    found = find_mesh(reference, folder)
    for compiler in robot.at("mujoco", "compiler"):
        if not found and (meshes := compiler.get("meshdir")):
            name = file_name(reference) if compiler.get("strippath") == "true" else reference
            found = find_mesh(name, folder / meshes)
    return found


def file_name(reference: str) -> str:
    """The part of a reference that MuJoCo's `strippath` keeps."""
    return reference.replace("\\", "/").rpartition("/")[2]


def _places_to_search(reference: str, folder: Path) -> list[Path]:
    scheme = next((scheme for scheme in _PACKAGE_SCHEMES if reference.startswith(scheme)), None)
    if scheme is None:
        return [folder / reference.removeprefix("file://")]
    package, _, inner = reference.removeprefix(scheme).partition("/")
    folder = folder.resolve()
    nearby = [folder, *list(folder.parents)[:_FOLDERS_UP]]
    roots = [ancestor for ancestor in (folder, *folder.parents) if ancestor.name == package]
    roots += [root / package for root in _listed("ROS_PACKAGE_PATH")]
    roots += [prefix / "share" / package for prefix in _listed("AMENT_PREFIX_PATH")]
    roots += [ancestor / package for ancestor in nearby]
    roots += nearby[:2]  # A package copied under another name.
    return list(dict.fromkeys(root / inner for root in roots))


def describe_search(reference: str, folder: Path) -> str:
    return f"was not found (searched {', '.join(map(str, _places_to_search(reference, folder)))})"


def _listed(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]
