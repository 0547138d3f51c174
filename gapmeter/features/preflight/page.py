"""One self-contained HTML page for a preflight check."""

from importlib.metadata import version
from pathlib import Path

import numpy as np

from gapmeter.core.names import listing
from gapmeter.features.preflight import report
from gapmeter.features.preflight.result import Preflight
from gapmeter.features.widen.page import axis_label, panel_rows, panels
from gapmeter.report.canvas import BLUE, ORANGE, REAL, add_legend, as_png, new_figure
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable

_BINS = 60
_CAPTION = "The chance along each range is with the other conditions as believed."
_UNEXPLAINED = "These values come closest to the runs, but do not explain them."


def write_page(result: Preflight, path: Path, command: str | None) -> None:
    belief = Part(
        "The belief",
        _UNEXPLAINED * (result.chance is None),
        [Picture(_CAPTION, _belief_plot(result))],
        [report.belief_table(result)],
    )
    settings: list[tuple[str, ...]] = [
        ("model", result.model),
        ("runs", listing(result.runs)),
        ("seed", str(result.seed)),
        ("version", version("gapmeter")),
    ]
    content = {
        "title": "Preflight check",
        "verdict": report.verdict(result),
        "synthetic": result.synthetic,
        "facts": report.facts(result),
        "summary": [],
        "parts": [belief],
        "notes": result.notes,
        "settings": TextTable("", ("setting", "value"), settings),
    }
    render_page(content, path, command)


def _belief_plot(result: Preflight) -> bytes:
    count = len(result.parameters)
    with new_figure(0.4 + 2.2 * panel_rows(count)) as figure:
        every = panels(figure, count)
        for axes, (name, own) in zip(every, result.parameters.items(), strict=True):
            heights, edges = np.histogram(own.draws, _BINS, own.range)
            shares, label = 100 * heights / heights.max(), "the belief, % of its peak"
            axes.stairs(shares, edges, fill=True, color=BLUE, alpha=0.5, label=label)
            places = np.linspace(*own.range, len(own.chances))
            axes.plot(places, 100 * own.chances, color=REAL, label="chance of success, %")
            axes.axhline(100 * result.min_chance, color=ORANGE, ls="--", lw=1, label="needed")
            axes.set(xlabel=axis_label(name, own.unit), xlim=own.range, ylim=(0, 103))
        add_legend(figure, every[0])
        return as_png(figure)
