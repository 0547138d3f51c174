"""A take's first plots around its moment, for a notebook or a page without scripts."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.report.canvas import BLUE, ORANGE, REAL, axis_label
from gapmeter.report.panels import Panel, line, panels_png
from gapmeter.report.viewer.layout import family
from gapmeter.report.viewer.takes import Chart, Take

_MAX_CHARTS = 8
_TARGET = "#9aa3b0"
# No plot spans less than this share of the widest of its unit, as in plots.js.
_LEAST_SPAN = 0.2


def still_png(take: Take) -> bytes:
    start, end = take.close_up
    time = take.time[take.time.searchsorted(start) : take.time.searchsorted(end, "right")]
    charts = take.charts[:_MAX_CHARTS]
    last = [own.variant for own in charts[0].lines if own.variant][-1]
    styles = {"real": (REAL, 1.7, take.real), "target": (_TARGET, 0.9, "target")}
    values = [[own.at(time).clip(*chart.bounds) for own in chart.lines] for chart in charts]
    panels = []
    for chart, series, limits in zip(charts, values, _limits(charts, values), strict=True):
        lines = []
        for own, shown in zip(chart.lines, series, strict=True):
            simulated = BLUE if own.variant == last else ORANGE, 0.9, own.variant
            lines.append(line(time, shown, *styles.get(own.role, simulated)))
        panels.append(Panel(axis_label(chart.title, chart.unit), lines, limits))
    return panels_png(panels, min(len(panels), 2))


def _limits(charts: Sequence[Chart], values: list[list[Floats]]) -> list[tuple[float, float]]:
    """Each about its own middle. Like joints span the same, and an idle one is not magnified."""
    low = np.nan_to_num([np.fmin.reduce(own, axis=None) for own in values])
    high = np.nan_to_num([np.fmax.reduce(own, axis=None) for own in values])
    families, units = np.array([(family(chart), chart.unit) for chart in charts]).T
    shares = np.where(families[:, None] == families, 1, _LEAST_SPAN * (units[:, None] == units))
    middles, halves = (low + high) / 2, 0.55 * (shares * (high - low)).max(axis=1).clip(1e-6)
    return list(zip(middles - halves, middles + halves, strict=True))
