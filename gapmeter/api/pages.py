"""The verb that writes a report."""

from pathlib import Path

from gapmeter.errors import InputError
from gapmeter.files import PathLike, check_suffix
from gapmeter.metrics.results import Gap
from gapmeter.sysid.results import Fit
from gapmeter.workflows.inspecting import Inspection


def write_report(
    result: Gap | Fit | Inspection, path: PathLike, *, command: str | None = None
) -> None:
    """Write one self-contained HTML page. `command` is shown as the way to reproduce it."""
    from gapmeter.reports.pages import write_page  # Matplotlib is slow to import.

    if not isinstance(result, Gap | Fit | Inspection):
        raise InputError(
            "write_report", f"got a {type(result).__name__}", "Pass a Gap, a Fit or an Inspection"
        )
    write_page(result, check_suffix(Path(path), (".html", ".htm")), command)
