"""Shows results as tables and plots in Jupyter. Their classes themselves know nothing of HTML."""

import ast
import sys
from importlib.resources import files

from gapmeter.report.lookup import report_modules, report_of


def register_formatters() -> None:
    """IPython is given the names of the classes, as importing them would load every engine."""
    shell = sys.modules["IPython"].get_ipython()
    if shell is None:
        return
    formatter = shell.display_formatter.formatters["text/html"]
    public_names = ast.parse((files("gapmeter") / "__init__.pyi").read_text("utf-8"))
    for line in public_names.body:
        if isinstance(line, ast.ImportFrom) and (name := line.names[0].name) in report_modules():
            formatter.for_type_by_name(f"gapmeter.{line.module}", name, _as_html)


def _as_html(result: object) -> str:
    from gapmeter.report.html import notebook_html

    return notebook_html(report_of(result))
