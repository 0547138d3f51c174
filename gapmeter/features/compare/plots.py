"""All the engines' Δ(T) curves on one plot, as PNG bytes."""

from itertools import cycle

import numpy as np

from gapmeter.features.compare.result import Comparison
from gapmeter.report.canvas import SERIES, add_legend, as_png, new_figure
from gapmeter.report.wording import NORM_NAMES, engine_name

# Later lines are thinner and broken, so that engines that agree do not hide each other.
_STROKES = ((5.0, "-"), (3.4, "--"), (2.4, ":"), (1.4, "-."), (0.7, "-"))


def engines_plot(result: Comparison, part: str) -> bytes:
    """A row for each round. With several runs or windows, their median is beside the largest."""
    evaluations = {
        label: {name: engine.gap.all_parts[part] for name, engine in item.engines.items()}
        for label, item in result.evaluations.items()
    }
    first = evaluations["stock"][result.simulators[0]]
    each = "window" if first.windows else "run"
    curves = {"delta": ""}
    if first.windows or len(first.runs) > 1:
        curves = {"delta": f"worst {each}", "median": f"median {each}"}
    norm = f"{NORM_NAMES[first.norm]}, " if first.joints else ""
    with new_figure(0.6 + 2.5 * len(evaluations)) as figure:
        grid = figure.subplots(
            len(evaluations), len(curves), squeeze=False, sharex=True, sharey="col"
        )
        for row, (label, gaps) in zip(grid, evaluations.items(), strict=True):
            for axes, (curve, title) in zip(row, curves.items(), strict=True):
                for (name, gap), colour, (width, dashes) in zip(
                    gaps.items(), cycle(SERIES), cycle(_STROKES)
                ):
                    values = np.array(getattr(gap.curve, curve), float)
                    style = {"color": colour, "lw": width, "ls": dashes}
                    axes.plot(gap.curve.horizon, values, label=engine_name(name), **style)
                    if np.isnan(values[-1]) and (reached := np.flatnonzero(~np.isnan(values))).size:
                        end = gap.curve.horizon[reached[-1]], values[reached[-1]]
                        axes.plot(*end, "x", color=colour, ms=9, mew=2, clip_on=False)
                axes.set_title(", ".join(filter(None, [label * (len(evaluations) > 1), title])))
            row[0].set_ylabel(f"Δ(T), {norm}{first.unit}")
        for axes in grid[-1]:
            axes.set(xlabel="horizon T, s", xlim=(0, first.horizon))
            axes.set_ylim(bottom=0)
        add_legend(figure, grid[0, 0])
        return as_png(figure)
