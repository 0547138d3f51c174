"""Finds the report of a result, for a command, a page or a notebook.

A feature's `__init__.py` names its result classes in `RESULTS`, and its `report.py` has a function
`report(result)`. So no report is imported until it is needed.
"""

import ast
import pkgutil
import sys
from functools import cache
from importlib import import_module
from importlib.resources import files

from gapmeter.core.errors import InputError
from gapmeter.report.blocks import Report

_FEATURES = "gapmeter.features"


@cache
def report_modules() -> dict[str, str]:
    """The module with the report of each kind of result, by the name of the result's class."""
    found = pkgutil.iter_modules(import_module(_FEATURES).__path__, f"{_FEATURES}.")
    features = (import_module(module.name) for module in found if module.ispkg)
    return {
        name: f"{feature.__name__}.report"
        for feature in features
        for name in getattr(feature, "RESULTS", ())
    }


def report_of(result: object) -> Report:
    kind = type(result)
    if kind.__name__ not in report_modules() or not kind.__module__.startswith("gapmeter."):
        cure = f"Pass one of {', '.join(report_modules())}"
        raise InputError("write_report", f"got a {kind.__name__}", cure)
    report: Report = import_module(report_modules()[kind.__name__]).report(result)
    return report


def register_formatters() -> None:
    """Have Jupyter show reports. It gets the classes' names, as they would load every engine."""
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
