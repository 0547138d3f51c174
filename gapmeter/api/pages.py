"""The verb that writes a report."""

from pathlib import Path

from gapmeter.errors import InputError
from gapmeter.files import PathLike, check_suffix
from gapmeter.metrics.results import Gap
from gapmeter.sysid.results import Fit
from gapmeter.workflows.comparing.results import Comparison
from gapmeter.workflows.inspecting import Inspection


def write_report(
    result: Gap | Fit | Comparison | Inspection, path: PathLike, *, command: str | None = None
) -> None:
    """Write one self-contained HTML page. `command` is shown as the way to reproduce it."""
    # Matplotlib is slow to import.
    from gapmeter.reports.compare_page import write_comparison_page
    from gapmeter.reports.pages import write_page

    if not isinstance(result, Gap | Fit | Comparison | Inspection):
        raise InputError(
            "write_report",
            f"got a {type(result).__name__}",
            "Pass a Gap, a Fit, a Comparison or an Inspection",
        )
    file = check_suffix(Path(path), (".html", ".htm"))
    if isinstance(result, Comparison):
        write_comparison_page(result, file, command)
    else:
        write_page(result, file, command)
