"""Renders a report as HTML that needs no other file, and runs no script but the viewer's."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import jinja2

from gapmeter.core.files import Output, PathLike, check_suffix, write_text
from gapmeter.report.blocks import Block, Plot, Report, Section, Table, View, shown_in
from gapmeter.report.lookup import report_of
from gapmeter.report.viewer.script import Script, viewer_script


def page_html(report: Report, command: str | None) -> str:
    """A whole document. `command` is shown as the way to reproduce the result."""
    script = viewer_script() if _has_view(shown_in("page", report.blocks)) else None
    return _render("page.html", report, command=command, level=1, script=script)


def notebook_html(report: Report) -> str:
    """A cell's output: lower headings, and no style, which would change the whole notebook."""
    return _render("body.html", report, command=None, level=3, script=None)


def _has_view(blocks: Iterable[Block | None]) -> bool:
    return any(_has_view(x.blocks) if isinstance(x, Section) else type(x) is View for x in blocks)


def _render(
    template: str, report: Report, command: str | None, level: int, script: Script | None
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gapmeter.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "data_uri": _data_uri}
    settings = {**report.settings, "versions": ", ".join(_versions(report.packages))}
    return environment.get_template(template).render(
        report=report,
        blocks=shown_in("page", report.blocks),
        settings=Table("", ("setting", "value"), [(k, str(v)) for k, v in settings.items()]),
        command=command,
        level=level,
        script=script,
    )


def _data_uri(plot: Plot) -> str:
    return f"data:image/png;base64,{base64.b64encode(plot.draw()).decode()}"


def _versions(packages: Iterable[str]) -> Iterator[str]:
    for package in dict.fromkeys(["gapmeter", "numpy", *packages]):
        with suppress(PackageNotFoundError):  # An engine need not be named after its package.
            yield f"{package} {version(package)}"


def write_report(
    result: object, path: PathLike, *, command: str | None = None, overwrite: bool = False
) -> None:
    """Write one self-contained HTML page. `command` is shown as the way to reproduce it."""
    report, output = report_of(result), Output("report", overwrite)
    file = check_suffix(Path(path), (".html", ".htm"))
    output.check(file)
    with output.file(file) as scratch:
        write_text(scratch, page_html(report, command))
