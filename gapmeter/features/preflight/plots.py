"""The plot of a preflight check, as PNG bytes."""

import numpy as np

from gapmeter.features.preflight.result import Preflight
from gapmeter.report.canvas import (
    BLUE,
    ORANGE,
    REAL,
    add_legend,
    as_png,
    axis_label,
    new_grid,
)

_BINS = 60


def belief_plot(result: Preflight) -> bytes:
    with new_grid(len(result.parameters), 2.2) as (figure, grid):
        for axes, (name, own) in zip(grid, result.parameters.items(), strict=True):
            heights, edges = np.histogram(own.draws, _BINS, own.range)
            shares, label = 100 * heights / heights.max(), "the belief, % of its peak"
            axes.stairs(shares, edges, fill=True, color=BLUE, alpha=0.5, label=label)
            places = np.linspace(*own.range, len(own.chances))
            axes.plot(places, 100 * own.chances, color=REAL, label="chance of success, %")
            axes.axhline(100 * result.min_chance, color=ORANGE, ls="--", lw=1, label="needed")
            axes.set(xlabel=axis_label(name, own.unit), xlim=own.range, ylim=(0, 103))
        add_legend(figure, grid[0])
        return as_png(figure)
