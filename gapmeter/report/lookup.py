"""Finds the report of a result.

A feature's `__init__.py` names its result classes in `RESULTS`, and its `report.py` has a function
`report(result)`. So no report is imported until it is needed.
"""

import pkgutil
from functools import cache
from importlib import import_module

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
