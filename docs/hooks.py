"""MkDocs hooks: add the pages outside docs/, and write the references from the code.

The pages link to each other by their paths in the repository, so that they also read well there.
"""

import html
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import gapmeter
from gapmeter.cli.main import app

ROOT = Path(__file__).parents[1]
# Each page's name on the site, and its path in the repository.
OUTSIDE_PAGES = {
    "index.md": "README.md",
    "changelog.md": "CHANGELOG.md",
    "contributing.md": "CONTRIBUTING.md",
    "barkour-example.md": "examples/barkour/README.md",
    "assembly.md": "examples/assembly/README.md",
    "laikago.md": "examples/laikago/README.md",
}
_RELATIVE_LINK = re.compile(r"\[([^\[\]]*)\]\((?!https?:)([^)#\s]+)(#[^)]*)?\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, path in OUTSIDE_PAGES.items():
        files.append(File.generated(config, name, abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    markdown = _with_site_links(markdown, page.file.src_uri)
    for name, lines in {"commands": _command_reference, "python": _python_reference}.items():
        if (mark := f"<!-- generated: {name} -->") in markdown:
            markdown = markdown.replace(mark, "\n".join(lines()))
    return markdown


def _with_site_links(markdown: str, name: str) -> str:
    """A link to a source file becomes plain text, because the site does not hold the sources."""
    folder = posixpath.dirname(OUTSIDE_PAGES.get(name, f"docs/{name}"))
    names = {path: name for name, path in OUTSIDE_PAGES.items()}

    def site_link(link: re.Match[str]) -> str:
        text, target, anchor = link.groups("")
        path = posixpath.normpath(posixpath.join(folder, target))
        if path not in names and not path.startswith("docs/"):
            return text
        on_site = names.get(path, path.removeprefix("docs/"))
        return f"[{text}]({posixpath.relpath(on_site, posixpath.dirname(name) or '.')}{anchor})"

    return _RELATIVE_LINK.sub(site_link, markdown)


def _python_reference() -> Iterator[str]:
    for name in sorted(gapmeter.__all__, key=lambda name: (name[0].isupper(), name)):
        yield f"::: gapmeter.{name}\n"


def _command_reference() -> Iterator[str]:
    for name, command in _commands("gapmeter", typer.main.get_command(app)):
        usage = " ".join(command.collect_usage_pieces(typer.Context(command)))
        yield f"## {name}\n\n{_escaped(command.help or '')}\n\n```text\n{name} {usage}\n```\n"
        if parameters := [own for own in command.params if not getattr(own, "hidden", False)]:
            yield "| argument or option | meaning |\n| --- | --- |"
            yield from map(_parameter_row, parameters)
        yield ""


def _commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
        return
    for word, subcommand in command.commands.items():
        yield from _commands(f"{name} {word}", subcommand)


def _parameter_row(parameter: Any) -> str:
    """The same words as in the command's help."""
    name, meaning = parameter.get_help_record(typer.Context(typer.main.get_command(app)))
    return f"| `{name}` | {' '.join(_escaped(meaning).split())} |"


def _escaped(text: str) -> str:
    """Help texts are not Markdown: a glob's star must not start an emphasis."""
    return re.sub(r"[*_|\[\]]", lambda found: f"&#{ord(found[0])};", html.escape(text, quote=False))
