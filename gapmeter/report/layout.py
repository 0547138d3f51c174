"""The pieces that every page is made of, and the template that draws them."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from gapmeter.core.files import write_text
from gapmeter.report.tables import TextTable


@dataclass(frozen=True)
class Picture:
    """A folded picture opens on a click. `png` holds an image of type `media`."""

    caption: str
    png: bytes
    folded: bool = False
    media: str = "image/png"

    @property
    def uri(self) -> str:
        return f"data:{self.media};base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Part:
    heading: str
    text: str = ""
    pictures: list[Picture] = field(default_factory=list)
    tables: list[TextTable] = field(default_factory=list)
    points: list[str] = field(default_factory=list)


def render_page(content: dict[str, object], path: Path, command: str | None) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gapmeter.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    write_text(path, environment.get_template("page.html").render(content, command=command))
