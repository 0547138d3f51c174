"""A randomization's plots, as PNG bytes."""

from collections.abc import Mapping

import numpy as np

from gapmeter.report.canvas import (
    BLUE,
    ORANGE,
    REAL,
    add_legend,
    as_png,
    axis_label,
    new_figure,
    new_grid,
    short_name,
)
from gapmeter.sysid.randomization.results import Coverage, RandomParameter


def ranges_plot(parameters: Mapping[str, RandomParameter]) -> bytes:
    """A panel for each kind in which something varies."""
    by_kind: dict[tuple[str, str], dict[str, RandomParameter]] = {}
    for name, own in parameters.items():
        group, *middle, kind = name.split(".")
        by_kind.setdefault((f"{group} {kind}", own.unit), {})[".".join(middle) or group] = own
    by_kind = {key: part for key, part in by_kind.items() if any(p.std for p in part.values())}
    tallest = max(len(part) for part in by_kind.values())
    with new_grid(len(by_kind), 0.7 + 0.17 * tallest, max_columns=2) as (figure, grid):
        for axes, ((kind, unit), part) in zip(grid, by_kind.items(), strict=True):
            low, mean, high, std = np.array(
                [(p.low, p.mean, p.high, p.std) for p in part.values()]
            ).T
            places = np.arange(len(part))
            axes.hlines(places, low, high, color=BLUE, lw=1, label="all draws")
            axes.hlines(places, mean - std, mean + std, color=BLUE, lw=5, label="± std")
            axes.plot(mean, places, "|", color=REAL, ms=10, mew=1.5, label="mean")
            axes.set_yticks(places, ["all" if n == "*" else short_name(n) for n in part])
            axes.set(xlabel=axis_label(kind, unit), ylim=(len(part) - 0.4, -0.6))
            axes.locator_params(axis="x", nbins=5)
        add_legend(figure, grid[0])
        return as_png(figure)


def coverage_plot(holdout: Coverage) -> bytes:
    levels = np.linspace(0, 0.95, 20)
    with new_figure(3.2) as figure:
        axes = figure.subplots()
        axes.plot([0, 100], [0, 100], color=REAL, lw=0.8, ls=":", label="as promised")
        for label, ranks, color in (
            ("parameters and epsilon", holdout.ranks, BLUE),
            ("parameters alone", holdout.ranks_by_parameters, ORANGE),
        ):
            held = np.less.outer(ranks, levels - 1e-9).mean(axis=0)
            axes.plot(100 * levels, 100 * held, "o-", ms=3, color=color, label=label)
        axes.set(xlabel="level of the band, %", ylabel="held-out windows held, %")
        add_legend(figure, axes)
        return as_png(figure)
