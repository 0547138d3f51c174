"""A randomization's plots, as PNG bytes."""

import math

import numpy as np

from gapmeter.features.randomize.report import distinct
from gapmeter.report.canvas import BLUE, ORANGE, REAL, add_legend, as_png, new_figure, short_name
from gapmeter.sysid.randomization.results import Coverage, Randomization, RandomParameter

_COLUMNS = 2


def ranges_plot(result: Randomization) -> bytes:
    """A panel for each kind in which something varies."""
    by_kind: dict[tuple[str, str], dict[str, RandomParameter]] = {}
    for name, own in distinct(result).items():
        group, *middle, kind = name.split(".")
        by_kind.setdefault((f"{group} {kind}", own.unit), {})[".".join(middle) or group] = own
    by_kind = {key: part for key, part in by_kind.items() if any(p.std for p in part.values())}
    columns = min(len(by_kind), _COLUMNS)
    rows = math.ceil(len(by_kind) / columns)
    tallest = max(len(part) for part in by_kind.values())
    with new_figure(0.4 + rows * (0.7 + 0.17 * tallest)) as figure:
        grid = figure.subplots(rows, columns, squeeze=False)
        for axes, ((kind, unit), part) in zip(grid.flat, by_kind.items(), strict=False):
            low, mean, high, std = np.array(
                [(p.low, p.mean, p.high, p.std) for p in part.values()]
            ).T
            places = np.arange(len(part))
            axes.hlines(places, low, high, color=BLUE, lw=1, label="all draws")
            axes.hlines(places, mean - std, mean + std, color=BLUE, lw=5, label="± std")
            axes.plot(mean, places, "|", color=REAL, ms=10, mew=1.5, label="mean")
            axes.set_yticks(places, ["all" if n == "*" else short_name(n) for n in part])
            axes.set(xlabel=", ".join(filter(None, [kind, unit])), ylim=(len(part) - 0.4, -0.6))
            axes.locator_params(axis="x", nbins=5)
        for axes in grid.flat[len(by_kind) :]:
            axes.set_visible(False)
        add_legend(figure, grid[0, 0])
        return as_png(figure)


def coverage_plot(unseen: Coverage) -> bytes:
    levels = np.linspace(0, 0.95, 20)
    with new_figure(3.2) as figure:
        axes = figure.subplots()
        axes.plot([0, 100], [0, 100], color=REAL, lw=0.8, ls=":", label="as promised")
        for label, ranks, color in (
            ("parameters and epsilon", unseen.ranks, BLUE),
            ("parameters alone", unseen.ranks_by_parameters, ORANGE),
        ):
            held = np.less.outer(ranks, levels - 1e-9).mean(axis=0)
            axes.plot(100 * levels, 100 * held, "o-", ms=3, color=color, label=label)
        axes.set(xlabel="level of the band, %", ylabel="held-out windows held, %")
        add_legend(figure, axes)
        return as_png(figure)
