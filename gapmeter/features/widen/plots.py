"""The plots of a flow and its best box, as PNG bytes."""

from itertools import combinations

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.widen.result import Widening
from gapmeter.report.canvas import (
    BLUE,
    ORANGE,
    REAL,
    RED,
    add_legend,
    as_png,
    axis_label,
    new_grid,
)

_MAX_PAIRED, _BINS, _MAX_MARKS = 4, 24, 500


def marginal_plot(result: Widening, draws: Floats) -> bytes:
    training = result.trials["training"]
    with new_grid(len(result.ranges), 2.2) as (figure, grid):
        for axis, (axes, (name, ends)) in enumerate(zip(grid, result.ranges.items(), strict=True)):
            heights, edges = np.histogram(draws[:, axis], _BINS, ends)
            label = "the flow, % of its peak"
            axes.stairs(100 * heights / heights.max(), edges, fill=True, alpha=0.3, label=label)
            values, edges = training.values[:, axis], edges[::2]
            wins, runs = (np.histogram(v, edges)[0] for v in (values[training.success], values))
            middles, label = (edges[1:] + edges[:-1]) / 2, "success in uniform trials, %"
            axes.plot(middles, 100 * wins / runs, "o-", color=REAL, ms=3, lw=1, label=label)
            axes.plot(result.best_box[name], [106, 106], color=ORANGE, lw=4, label="the best box")
            axes.set(xlabel=axis_label(name, result.units[name]), xlim=ends, ylim=(0, 110))
        add_legend(figure, grid[0])
        return as_png(figure)


def pair_plot(result: Widening, draws: Floats) -> bytes:
    """Of the conditions that the flow narrows most."""
    from matplotlib.colors import LinearSegmentedColormap

    shades = LinearSegmentedColormap.from_list("flow", ["white", BLUE])
    names, ranges = list(result.ranges), list(result.ranges.values())
    narrowest = np.argsort(draws.std(axis=0) / np.ptp(ranges, axis=1))[:_MAX_PAIRED]
    pairs, training = list(combinations(sorted(narrowest), 2)), result.trials["training"]
    failed = training.values[:_MAX_MARKS][~training.success[:_MAX_MARKS]]
    with new_grid(len(pairs), 4.6 if len(pairs) == 1 else 2.8) as (figure, grid):
        for axes, (x, y) in zip(grid, pairs, strict=True):
            limits = [ranges[x], ranges[y]]
            axes.hist2d(draws[:, x], draws[:, y], bins=_BINS, range=limits, cmap=shades, vmin=0)
            axes.plot(failed[:, x], failed[:, y], "x", color=RED, ms=3, label="a failed trial")
            across, up = (np.array(result.best_box[names[axis]]) for axis in (x, y))
            outline = across[[0, 1, 1, 0, 0]], up[[0, 0, 1, 1, 0]]
            axes.plot(*outline, color=ORANGE, lw=2, clip_on=False, label="the best box")
            labels = [axis_label(names[axis], result.units[names[axis]]) for axis in (x, y)]
            axes.set(xlabel=labels[0], ylabel=labels[1], xlim=limits[0], ylim=limits[1])
        add_legend(figure, grid[0])
        return as_png(figure)
