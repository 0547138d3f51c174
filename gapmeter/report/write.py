"""The verb that writes a report."""

from importlib import import_module
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike, check_suffix
from gapmeter.report import PAGES


def write_report(
    result: object, path: PathLike, *, command: str | None = None, overwrite: bool = False
) -> None:
    """Write one self-contained HTML page. `command` is shown as the way to reproduce it."""
    kind = type(result)
    if kind.__name__ not in PAGES or not kind.__module__.startswith("gapmeter."):
        cure = f"Pass one of {', '.join(PAGES)}"
        raise InputError("write_report", f"got a {kind.__name__}", cure)
    file = check_suffix(Path(path), (".html", ".htm"))
    output, pages = (
        Output("report", overwrite),
        import_module(f"gapmeter.features.{PAGES[kind.__name__]}.page"),
    )
    output.check(file)
    with output.file(file) as scratch:
        pages.write_page(result, scratch, command)
