"""One self-contained HTML page for a widening."""

import math
from importlib.metadata import version
from itertools import combinations
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from gapmeter.core.arrays import Floats
from gapmeter.features.widen import report
from gapmeter.features.widen.result import Widening
from gapmeter.report.canvas import (
    BLUE,
    ORANGE,
    REAL,
    RED,
    add_legend,
    as_png,
    new_figure,
    short_name,
)
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable

_COLUMNS, _MAX_PAIRED, _DRAWS, _BINS, _MAX_MARKS = 3, 4, 40_000, 24, 500
_SHADES = LinearSegmentedColormap.from_list("flow", ["white", BLUE])
_COVERAGE_TEXT = (
    "Coverage is the share of the successful region that a distribution reaches. For a box it is "
    "the share inside. Volume is the exponential of the entropy, as a share of all the ranges."
)


def write_page(result: Widening, path: Path, command: str | None) -> None:
    draws = result.flow.sample(_DRAWS, np.random.default_rng(0))
    singles = Picture("Each condition, over all values of the others", _single_plot(result, draws))
    parts = [
        Part("Flow and box", _COVERAGE_TEXT, tables=[report.rival_table(result)]),
        Part("Ranges", "", [singles], [report.range_table(result)]),
    ]
    if len(result.ranges) > 1:
        caption = (
            "Darker blue is more of the flow. A mark inside the box may fail for a third value."
        )
        parts.append(Part("Pairs", "", [Picture(caption, _pair_plot(result, draws))]))
    settings: list[tuple[str, ...]] = [
        ("model", result.model),
        ("seed", str(result.seed)),
        ("version", version("gapmeter")),
    ]
    content = {
        "title": "Randomization from a task",
        "verdict": report.verdict(result),
        "synthetic": True,
        "facts": report.facts(result),
        "summary": [],
        "parts": parts,
        "notes": result.notes,
        "settings": TextTable("", ("setting", "value"), settings),
    }
    render_page(content, path, command)


def panels(figure: Figure, count: int) -> list[Axes]:
    rows = panel_rows(count)
    return [figure.add_subplot(rows, math.ceil(count / rows), n + 1) for n in range(count)]


def panel_rows(count: int) -> int:
    return math.ceil(count / _COLUMNS)


def axis_label(name: str, unit: str) -> str:
    return ", ".join(filter(None, [short_name(name), unit]))


def _single_plot(result: Widening, draws: Floats) -> bytes:
    training, count = result.trials["training"], len(result.ranges)
    with new_figure(0.4 + 2.2 * panel_rows(count)) as figure:
        every = panels(figure, count)
        for axis, (axes, (name, ends)) in enumerate(zip(every, result.ranges.items(), strict=True)):
            heights, edges = np.histogram(draws[:, axis], _BINS, ends)
            label = "the flow, % of its peak"
            axes.stairs(100 * heights / heights.max(), edges, fill=True, alpha=0.3, label=label)
            values, edges = training.values[:, axis], edges[::2]
            wins, runs = (np.histogram(v, edges)[0] for v in (values[training.success], values))
            middles, label = (edges[1:] + edges[:-1]) / 2, "success in uniform trials, %"
            axes.plot(middles, 100 * wins / runs, "o-", color=REAL, ms=3, lw=1, label=label)
            axes.plot(result.best_box[name], [106, 106], color=ORANGE, lw=4, label="the best box")
            axes.set(xlabel=axis_label(name, result.units[name]), xlim=ends, ylim=(0, 110))
        add_legend(figure, every[0])
        return as_png(figure)


def _pair_plot(result: Widening, draws: Floats) -> bytes:
    """Of the conditions that the flow narrows most."""
    names, ranges = list(result.ranges), list(result.ranges.values())
    narrowest = np.argsort(draws.std(axis=0) / np.ptp(ranges, axis=1))[:_MAX_PAIRED]
    pairs, training = list(combinations(sorted(narrowest), 2)), result.trials["training"]
    failed = training.values[:_MAX_MARKS][~training.success[:_MAX_MARKS]]
    with new_figure(5 if len(pairs) == 1 else 0.4 + 2.8 * panel_rows(len(pairs))) as figure:
        every = panels(figure, len(pairs))
        for axes, (x, y) in zip(every, pairs, strict=True):
            limits = [ranges[x], ranges[y]]
            axes.hist2d(draws[:, x], draws[:, y], bins=_BINS, range=limits, cmap=_SHADES, vmin=0)
            axes.plot(failed[:, x], failed[:, y], "x", color=RED, ms=3, label="a failed trial")
            across, up = (np.array(result.best_box[names[axis]]) for axis in (x, y))
            outline = across[[0, 1, 1, 0, 0]], up[[0, 0, 1, 1, 0]]
            axes.plot(*outline, color=ORANGE, lw=2, clip_on=False, label="the best box")
            labels = [axis_label(names[axis], result.units[names[axis]]) for axis in (x, y)]
            axes.set(xlabel=labels[0], ylabel=labels[1], xlim=limits[0], ylim=limits[1])
        add_legend(figure, every[0])
        return as_png(figure)
