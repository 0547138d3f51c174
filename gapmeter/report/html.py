"""Renders a report as HTML that needs no other file and runs no script."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import jinja2

from gapmeter.report.blocks import Plot, Report, Table, shown_in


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
