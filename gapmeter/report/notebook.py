"""Results as tables and plots in Jupyter. Their classes themselves know nothing of HTML."""

import re
import sys
import tempfile
from pathlib import Path

import gapmeter
from gapmeter.report import PAGES


def show_results_as_pages() -> None:
    shell = sys.modules["IPython"].get_ipython()
    if shell is None:
        return
    formatters = shell.display_formatter.formatters
    for name in PAGES:
        formatters["text/html"].for_type(getattr(gapmeter, name), as_html)


def as_html(result: object) -> str:
    """The body of its report, without the style that would change the whole notebook."""
    with tempfile.TemporaryDirectory(prefix="gapmeter-") as folder:
        gapmeter.write_report(result, Path(folder, "page.html"))
        page = Path(folder, "page.html").read_text(encoding="utf-8")
    body = page.partition("<main>")[2].rpartition("</main>")[0]
    # Lower headings, so that it reads as a cell's output.
    return re.sub(r"<(/?)h([12])\b", lambda tag: f"<{tag[1]}h{int(tag[2]) + 2}", body)
