"""The one script of a page, and the hash by which the page's security policy lets it run."""

import base64
import hashlib
from importlib.resources import files
from typing import NamedTuple

# They share one scope, and each uses only those before it.
_SOURCES = (
    "three/three.min.js",
    "unpacking.js",
    "take.js",
    "plots.js",
    "robot.js",
    "stage.js",
    "controls.js",
)


class Script(NamedTuple):
    text: str
    hash: str


def viewer_script() -> Script:
    folder = files("gapmeter.report.viewer")
    licence = folder.joinpath("three/LICENSE").read_text("utf-8")
    sources = (folder.joinpath(name).read_text("utf-8") for name in _SOURCES)
    text = "\n".join([f"/* This page holds three.js, under this licence:\n\n{licence}*/", *sources])
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return Script(text, f"sha256-{digest}")
