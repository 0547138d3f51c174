"""One self-contained HTML page for trials."""

import math
from collections import defaultdict
from importlib.metadata import version
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gapmeter.core.arrays import Floats
from gapmeter.features.gap.report import engine_name
from gapmeter.features.trials import report
from gapmeter.features.trials.result import TrialCase, Trials
from gapmeter.report.canvas import (
    BLUE,
    RED,
    SERIES,
    add_legend,
    as_png,
    new_figure,
    short_name,
)
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable

_MARKERS = "osD^vP"
_COLUMNS, _MAX_DRAWN = 3, 9
_DRAWS_TEXT = "Each mark is one trial, at the value that it drew."


def write_page(result: Trials, path: Path, command: str | None) -> None:
    plot = _sweep_plot(result) if result.units else _case_plot(result)
    pictures = [Picture("Success rates with their 95% intervals", plot)]
    parts = [
        Part("Success", "", pictures, [report.case_table(result)]),
        Part("Why trials failed", tables=report.failure_tables(result)),
        Part("Outcome against what was drawn", _DRAWS_TEXT, _draw_pictures(result)),
    ]
    settings: list[tuple[str, ...]] = [
        ("model", result.model),
        ("seed", str(result.seed)),
        ("version", version("gapmeter")),
    ]
    content = {
        "title": "Trials report",
        "verdict": report.verdict(result),
        "synthetic": True,
        "facts": report.facts(result),
        "summary": [],
        "parts": [part for part in parts if part.pictures or part.tables],
        "notes": result.notes,
        "settings": TextTable("", ("setting", "value"), settings),
    }
    render_page(content, path, command)


def _case_plot(result: Trials) -> bytes:
    cases = result.cases
    with new_figure(0.8 + 0.35 * len(cases)) as figure:
        axes, places = figure.subplots(), range(len(cases))
        rates, errors = _percent(list(cases))
        axes.errorbar(rates, places, xerr=errors, fmt="o", color=BLUE, capsize=3, clip_on=False)
        axes.set_yticks(places, [short_name(report.describe(c, result)) for c in cases])
        axes.set(xlim=(0, 100), ylim=(len(cases) - 0.5, -0.5), xlabel="success, %")
        return as_png(figure)


def _sweep_plot(result: Trials) -> bytes:
    has_policies = len({case.policy for case in result.cases}) > 1
    with new_figure(0.4 + 2.7 * math.ceil(len(result.units) / _COLUMNS)) as figure:
        panels = _panels(figure, len(result.units))
        for axes, (name, unit) in zip(panels, result.units.items(), strict=True):
            lines = defaultdict(list)
            for case in (case for case in result.cases if case.swept == name):
                label = f"{short_name(case.policy)}, " * has_policies + engine_name(case.simulator)
                lines[label].append(case)
            styles = zip(lines.items(), cycle(SERIES), cycle(_MARKERS))
            for place, ((label, cases), colour, marker) in enumerate(styles):
                values = np.array([case.value for case in cases])
                # Side by side, so that equal rates do not hide each other.
                values = values + 0.012 * np.ptp(values) * (place - (len(lines) - 1) / 2)
                rates, errors = _percent(cases)
                style = {"color": colour, "marker": marker, "ms": 4, "elinewidth": 0.8}
                axes.errorbar(values, rates, errors, label=label, **style)  # type: ignore[arg-type]
            axes.set(xlabel=", ".join(filter(None, [short_name(name), unit])), ylim=(-3, 103))
        panels[0].set_ylabel("success, %")
        add_legend(figure, panels[0])
        return as_png(figure)


def _draw_pictures(result: Trials) -> list[Picture]:
    """Of the case with the most mixed outcomes, the conditions that best tell them apart."""
    case = min(result.cases, key=lambda case: abs(case.rate - 0.5))
    if case.count in (0, case.runs):
        return []
    success = np.array([trial.success for trial in case.trials])
    draws = {
        name: np.array([trial.conditions.get(name, np.nan) for trial in case.trials])
        for name in case.trials[0].conditions
    }
    links = {n: abs(np.corrcoef(v, success)[0, 1]) for n, v in draws.items() if np.ptp(v) > 0}
    names = sorted(links, key=lambda name: -links[name])[:_MAX_DRAWN]
    if not names:
        return []
    with new_figure(1.5 * math.ceil(len(names) / _COLUMNS)) as figure:
        for axes, name in zip(_panels(figure, len(names)), names, strict=True):
            axes.scatter(draws[name], success, c=np.where(success, BLUE, RED), marker="|", s=200)
            axes.set(xlabel=short_name(name), ylim=(-0.6, 1.6))
            axes.set_yticks([0, 1], ["fails", "succeeds"])
        return [Picture(report.describe(case, result), as_png(figure))]


def _panels(figure: Figure, count: int) -> list[Axes]:
    columns = min(count, _COLUMNS)
    return [figure.add_subplot(math.ceil(count / columns), columns, n + 1) for n in range(count)]


def _percent(cases: list[TrialCase]) -> tuple[Floats, Floats]:
    low, rate, high = 100 * np.array([(case.low, case.rate, case.high) for case in cases]).T
    return rate, np.array([rate - low, high - rate])
