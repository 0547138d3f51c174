"""The public verbs. Each raises InputError for bad input. See docs/python.md."""

from gapmeter.api.comparisons import compare
from gapmeter.api.fits import apply_parameters, export, fit, save_fit
from gapmeter.api.inputs import load_robot, load_runs
from gapmeter.api.logs import get_dataset, import_runs, import_with_details, init, inspect, save_run
from gapmeter.api.pages import write_report
from gapmeter.api.records import excite, record
from gapmeter.api.replays import gap, replay

__all__ = [
    "apply_parameters",
    "compare",
    "excite",
    "export",
    "fit",
    "gap",
    "get_dataset",
    "import_runs",
    "import_with_details",
    "init",
    "inspect",
    "load_robot",
    "load_runs",
    "record",
    "replay",
    "save_fit",
    "save_run",
    "write_report",
]
