"""Renders a report as HTML that needs no other file and runs no script."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import jinja2

from gapmeter.core.files import Output, PathLike, check_suffix, write_text
from gapmeter.report.blocks import Plot, Report, Table, shown_in
from gapmeter.report.lookup import report_of


def page_html(report: Report, command: str | None) -> str:
    """A whole document. `command` is shown as the way to reproduce the result."""
    return _render("page.html", report, command=command, level=1)


def notebook_html(report: Report) -> str:
    """A cell's output: lower headings, and no style, which would change the whole notebook."""
    return _render("body.html", report, command=None, level=3)


def _render(template: str, report: Report, command: str | None, level: int) -> str:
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
    )


def _data_uri(plot: Plot) -> str:
    return f"data:{plot.media_type};base64,{base64.b64encode(plot.draw()).decode()}"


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
