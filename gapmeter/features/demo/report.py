"""The report of the demo: the gap in each engine, and the found values beside the hidden ones."""

from gapmeter.features.demo.result import Demonstration
from gapmeter.features.fit.report import before_after_table, fit_verdict, parameter_grids
from gapmeter.report.blocks import Report
from gapmeter.report.wording import engine_name


def report(result: Demonstration) -> Report:
    engines = {engine_name(name): gaps for name, gaps in result.engines.items()}
    tables = [
        before_after_table("Synthetic holdout run in each engine", engines),
        *parameter_grids(result.fit, result.hidden),
    ]
    return Report("Demo", fit_verdict(result.fit), blocks=tables, synthetic=True)
