"""An XML tree that gives back its text unchanged wherever it was not edited.

ElementTree would reflow tags, lose what stands before the root, and refuse the `--` that MuJoCo
allows in comments. The text must be well formed, which `root_tag` checks.
"""

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from xml.parsers import expat
from xml.sax.saxutils import escape

from gapmeter.core.errors import InputError

_TOKEN = re.compile(
    r"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<[?!].*?>|<(?:[^>\"']++|\"[^\"]*\"|'[^']*')*>|[^<]+",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"(\s+)([^\s=]+)\s*=\s*(\"[^\"]*\"|'[^']*')")
# MuJoCo accepts `--` inside a comment, and a declaration that does not come first. XML does not.
_NOT_XML = re.compile(r"<!--.*?(?:-->|\Z)|<\?xml\s.*?(?:\?>|\Z)", re.DOTALL)
_ESCAPES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}

Value = str | float | Iterable[float]


class Node:
    """An element. `included` is the root of the file that an <include> stands for."""

    def __init__(self, tag: str, opening: str | None = None, parent: "Node | None" = None) -> None:
        self.tag, self.parent = tag, parent
        self.opening = f"<{tag}/>" if opening is None else opening
        self.closing, self.line = "", 1
        self.content: list[Node | str] = []
        self.included: Node | None = None
        self._text_as_included = ""

    @property
    def root(self) -> "Node":
        """A document's root element."""
        return self.children()[0]

    def get(self, name: str, default: str = "") -> str:
        match = self._match(name)
        return html.unescape(match[3][1:-1]) if match else default

    def numbers(self, name: str, default: str = "") -> list[float]:
        return [float(word) for word in self.get(name, default).split()]

    def set(self, **values: Value) -> None:
        for name, value in values.items():
            written = f'{name}="{escape(as_text(value), _ESCAPES)}"'
            if match := self._match(name):
                if self.get(name) != as_text(value):
                    self._splice(match.start(2), match.end(), written)
            else:
                end = len(self.opening.rstrip("/>").rstrip())
                self._splice(end, end, f" {written}")

    def unset(self, *names: str) -> None:
        for name in names:
            if match := self._match(name):
                self._splice(*match.span(), "")

    def children(self, *tags: str) -> list["Node"]:
        """The children with one of the tags, or all of them. An <include> stands for its file's."""
        found = []
        for child in self.content:
            if isinstance(child, str):
                continue
            if child.included:
                found += child.included.children(*tags)
            elif child.tag in tags or not tags:
                found.append(child)
        return found

    def at(self, *path: str) -> list["Node"]:
        nodes = [self]
        for tag in path:
            nodes = [child for node in nodes for child in node.children(tag)]
        return nodes

    def descendants(self, *tags: str) -> Iterator["Node"]:
        for child in self.children():
            if child.tag in tags or not tags:
                yield child
            yield from child.descendants(*tags)

    def ensure(self, tag: str, first: bool = False) -> "Node":
        """The last child with this tag, which is added if there is none."""
        return (self.children(tag) or [self.add(tag, first=first)])[-1]

    def add(
        self, tag: str, attributes: Mapping[str, Value] | None = None, first: bool = False
    ) -> "Node":
        child = Node(tag, parent=self)
        child.set(**attributes or {})
        margin = "\n" + self._indent()
        if not self.closing:
            self.opening, self.closing = self.opening.rstrip("/>").rstrip() + ">", f"</{self.tag}>"
        if not (self.content and _is_blank(self.content[-1])):
            self.content.append(margin)
        place = 0 if first else len(self.content) - 1
        self.content[place:place] = [margin + "  ", child]
        return child

    def remove(self) -> None:
        if self.parent and self in (siblings := self.parent.content):
            place = siblings.index(self)
            del siblings[place - (place > 0 and _is_blank(siblings[place - 1])) : place + 1]

    def keep_only(self, *tags: str) -> None:
        """Blank all content but the children with these tags, which stay on their lines."""
        self.content = [
            item if isinstance(item, Node) and item.tag in tags else _line_breaks(str(item))
            for item in self.content
        ]

    def comment_out(self) -> None:
        if self.parent and self in (siblings := self.parent.content):
            siblings[siblings.index(self)] = _comment(f" {self} ")

    def become(self, tag: str) -> None:
        """Turn into an empty element of another kind, in the same place."""
        self.tag, self.opening, self.closing, self.content = tag, f"<{tag}/>", "", []

    def rename(self, tag: str) -> None:
        self.opening = self.opening.replace(self.tag, tag, 1)
        self.tag, self.closing = tag, self.closing and f"</{tag}>"

    def comment(self, lines: Iterable[str]) -> None:
        """Add a comment as the first content."""
        text = "".join(f"\n    {line}" for line in lines)
        self.content.insert(0, "\n  " + _comment(f"{text}\n  "))

    def include(self, root: "Node") -> None:
        """The included file's content takes this element's place if it is edited."""
        self.included, root.parent = root, self.parent
        self._text_as_included = str(root)

    def __str__(self) -> str:
        if self.included and str(self.included) != self._text_as_included:
            return "".join(map(str, self.included.content)).strip()
        return self.opening + "".join(map(str, self.content)) + self.closing

    def _match(self, name: str) -> re.Match[str] | None:
        for match in _ATTRIBUTE.finditer(self.opening):
            if match[2] == name:
                return match
        return None

    def _splice(self, start: int, end: int, text: str) -> None:
        self.opening = self.opening[:start] + text + self.opening[end:]

    def _indent(self) -> str:
        siblings = self.parent.content if self.parent else []
        place = siblings.index(self) if self in siblings else 0
        before = siblings[place - 1] if place else ""
        return str(before).rpartition("\n")[2] if _is_blank(before) else ""


def root_tag(path: Path, text: str) -> str:
    """Check that the text is well formed, and return the tag of its root."""
    if "<!ENTITY" in text:
        raise InputError(path, "declares XML entities", "Write their values out")
    parser, tags = expat.ParserCreate(), list[str]()
    parser.StartElementHandler = lambda tag, _: tags.append(tag)
    try:
        parser.Parse(_NOT_XML.sub(lambda found: _line_breaks(found[0]), text), True)
    except expat.ExpatError as error:
        cure = "Correct it there, if it is a URDF or an MJCF"
        raise InputError(path, f"not valid XML ({error})", cure) from None
    return tags[0]


def parse_document(text: str) -> Node:
    """A nameless node that holds the root element and what stands around it."""
    document = current = Node("", "")
    line = 1
    for token in _TOKEN.findall(text):
        if token.startswith("<?xml"):  # It is written back as UTF-8.
            token = re.sub(r"(?i)(encoding\s*=\s*[\"'])(?!utf-8)[^\"']*", r"\1utf-8", token)
        if not token.startswith("<") or token[1] in "!?":
            current.content.append(token)
        elif token[1] == "/":
            current.closing, current = token, current.parent or document
        else:
            node = Node(token[1:-1].split(maxsplit=1)[0].rstrip("/"), token, current)
            node.line = line
            current.content.append(node)
            current = current if token.endswith("/>") else node
        line += token.count("\n")
    return document


def as_text(value: Value) -> str:
    if isinstance(value, str):
        return value
    numbers = value if isinstance(value, Iterable) else [value]
    return " ".join(repr(float(number) + 0.0).removesuffix(".0") for number in numbers)


def _is_blank(item: Node | str) -> bool:
    return isinstance(item, str) and not item.strip()


def _line_breaks(text: str) -> str:
    return "\n" * text.count("\n")


def _comment(text: str) -> str:
    """Nothing in the text can end the comment."""
    return f"<!--{re.sub(r'-(?=-)', '- ', text)}-->"
