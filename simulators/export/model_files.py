"""Reads a model for editing, and keeps an MJCF's files in reach from another folder."""

import os
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import read_text
from gapmeter.simulators.loading.load import MAX_BYTES
from gapmeter.simulators.loading.meshes import file_name, find_mesh
from gapmeter.simulators.model.xml_text import Node, parse_document

_CUBE_FILES = ("fileright", "fileleft", "fileup", "filedown", "filefront", "fileback")
_FOLDERS = ("meshdir", "texturedir", "assetdir")


def path_from(folder: Path, file: Path) -> str:
    """A path to the file, relative if the two share a folder, so that they can move together."""
    folder, file = folder.resolve(), file.resolve()
    if folder.parts[:2] != file.parts[:2]:
        return file.as_posix()
    return Path(os.path.relpath(file, folder)).as_posix()


class ModelFiles:
    """A model file with its includes attached. `paths` lists every file that was read."""

    def __init__(self, path: Path) -> None:
        self.document = parse_document(read_text(path, MAX_BYTES))
        self.root = self.document.root
        self.paths = [path]
        self._folder = path.parent
        self._includes: dict[Node, Path] = {}
        self._homes: dict[Node, Path] = {}
        if self.root.tag == "mujoco":
            self._attach(self.root, path.parent)

    def move_to(self, folder: Path) -> list[str]:
        """Point every path at its file from `folder`, and return the files that are not found.

        MuJoCo loads no model that names one, so the elements that need them become comments.
        """
        moves = folder.resolve() != self._folder.resolve()
        missing: list[str] = []
        needs_folder = False
        for asset in self.root.descendants("mesh", "texture", "hfield", "skin", "flexcomp"):
            stated = setting(self.root, "texturedir" if asset.tag == "texture" else "meshdir")
            stated = stated or setting(self.root, "assetdir")
            lost = self._point_at_files(asset, stated)
            missing += lost
            needs_folder |= not (lost or stated) and any(map(asset.get, ("file", *_CUBE_FILES)))
            if lost:
                self._comment_out(asset)
        if moves:
            for compiler in self.root.children("compiler"):
                for name in filter(compiler.get, _FOLDERS):
                    compiler.set(**{name: path_from(folder, self._folder / compiler.get(name))})
            if needs_folder:
                compilers = self.root.children("compiler")
                compiler = compilers[0] if compilers else self.root.add("compiler", first=True)
                compiler.set(assetdir=path_from(folder, self._folder))
            for model in self.root.at("asset", "model"):
                model.set(file=path_from(folder, self._homes[model] / model.get("file")))
        for include, file in self._includes.items():
            if moves or not (folder / include.get("file")).is_file():
                include.set(file=path_from(folder, file))
        return missing

    def _attach(self, root: Node, home: Path) -> None:
        for node in list(root.descendants()):
            self._homes[node] = home
            if node.tag == "include":
                file = find_mesh(node.get("file"), self._folder) or home / node.get("file")
                if file in self.paths:
                    raise InputError(file, "is included twice", "Include it once")
                self.paths.append(file)
                self._includes[node] = file
                included = parse_document(read_text(file, MAX_BYTES)).root
                self._attach(included, file.parent)
                node.include(included)

    def _point_at_files(self, asset: Node, stated_folder: str) -> list[str]:
        """Rewrite the references that the asset folder does not cover, and return the lost ones."""
        start, home, lost = self._folder / stated_folder, self._homes[asset], []
        for name in filter(asset.get, ("file", *_CUBE_FILES)):
            reference = asset.get(name)
            if setting(self.root, "strippath") == "true":
                reference = file_name(reference)
            places = (start, home, home / stated_folder)
            found = next(filter(None, (find_mesh(reference, place) for place in places)), None)
            if found is None:
                lost.append(reference)
            elif found != start / reference:
                asset.set(**{name: path_from(start, found)})
        return lost

    def _comment_out(self, asset: Node) -> None:
        kind, name = asset.tag, asset.get("name") or Path(asset.get("file")).stem
        if kind == "texture":
            for user in list(self.root.descendants("material", "layer", "light")):
                if user.get("texture") == name:
                    user.comment_out() if user.tag == "layer" else user.unset("texture")
        elif kind in ("mesh", "hfield"):
            geoms = [g for top in self.root.children("worldbody") for g in top.descendants("geom")]
            for geom in [geom for geom in geoms if class_setting(self.root, geom, kind) == name]:
                geom.comment_out()
                for pair in self.root.at("contact", "pair"):
                    if geom.get("name") in (pair.get("geom1"), pair.get("geom2")):
                        pair.comment_out()
            for default in self.root.descendants("geom"):
                if default.get(kind) == name:
                    default.unset(kind)
        asset.comment_out()


def own_elements(body: Node, tag: str) -> list[Node]:
    """A body's own joints or geoms, which may stand in frames."""
    return [
        element
        for node in body.children(tag, "frame")
        for element in (own_elements(node, tag) if node.tag == "frame" else [node])
    ]


def class_setting(root: Node, element: Node, name: str) -> str:
    """An attribute of the element itself, or else of its default class."""
    group, ancestor = element.get("class"), element.parent
    while ancestor and not group:
        group, ancestor = ancestor.get("childclass"), ancestor.parent
    defaults = (d for top in root.children("default") for d in (top, *top.descendants("default")))
    default = next((d for d in defaults if d.get("class", "main") == (group or "main")), None)
    value = element.get(name)
    while default and default.tag == "default" and not value:
        value = next((node.get(name) for node in default.children(element.tag)), "")
        default = default.parent
    return value


def setting(root: Node, name: str, *path: str) -> str:
    """An attribute of a section that may repeat, by default <compiler>. The last one wins."""
    stated = [node.get(name) for node in root.at(*path or ("compiler",))]
    return next(filter(None, reversed(stated)), "")
