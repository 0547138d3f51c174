"""Reads a model's XML, and writes it again with each element on the line where the user has it."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from gapmeter.core.errors import InputError

Lines = dict[ElementTree.Element, int]
# MuJoCo accepts `--` inside a comment, and a declaration that does not come first. XML does not.
_SKIPPED = re.compile(r"<!--.*?(?:-->|\Z)|<\?xml\s.*?(?:\?>|\Z)", re.DOTALL)


def parse_xml(path: Path, text: str) -> tuple[ElementTree.Element, Lines]:
    if "<!ENTITY" in text:
        raise InputError(path, "declares XML entities", "Write their values out")
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    lines: Lines = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    try:
        parser.Parse(_SKIPPED.sub(lambda found: "\n" * found[0].count("\n"), text), True)
    except expat.ExpatError as error:
        cure = "Correct it there, if it is a URDF or an MJCF"
        raise InputError(path, f"not valid XML ({error})", cure) from None
    root = builder.close()
    if root.tag not in ("robot", "mujoco"):
        cure = "Use a URDF (<robot>) or an MJCF (<mujoco>)"
        raise InputError(path, f"starts with <{root.tag}>", cure)
    return root, lines


def on_own_lines(root: ElementTree.Element, lines: Lines) -> str:
    """The edited tree as text, with each element on its old line so that errors cite that line."""
    parents = {child: (own, place) for own in root.iter() for place, child in enumerate(own)}
    line = lines[root]
    for element in root.iter():
        breaks = "\n" * (lines.get(element, line) - line)
        line += len(breaks)
        if breaks:
            parent, place = parents[element]
            if place:
                parent[place - 1].tail = breaks
            else:
                parent.text = breaks
    return "\n" * (lines[root] - 1) + ElementTree.tostring(root, encoding="unicode")
