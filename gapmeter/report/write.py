"""`gapmeter.write_report`."""

from pathlib import Path

from gapmeter.core.files import Output, PathLike, check_suffix, write_text
from gapmeter.report.html import page_html
from gapmeter.report.lookup import report_of


def write_report(
    result: object, path: PathLike, *, command: str | None = None, overwrite: bool = False
) -> None:
    """Write one self-contained HTML page. `command` is shown as the way to reproduce it."""
    report, output = report_of(result), Output("report", overwrite)
    file = check_suffix(Path(path), (".html", ".htm"))
    output.check(file)
    with output.file(file) as scratch:
        write_text(scratch, page_html(report, command))
