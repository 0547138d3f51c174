"""An ablation's plots, as PNG bytes."""

import numpy as np

from gapmeter.features.ablate.result import ClosedLoop, RankedGroups
from gapmeter.report.canvas import (
    BLUE,
    ORANGE,
    REAL,
    add_legend,
    as_png,
    axis_label,
    new_figure,
    new_grid,
)


def groups_plot(study: RankedGroups) -> bytes:
    tested = [(g.group, g.rise, g.alone) for g in study.groups if g.rise and g.alone]
    names, rises, alone = zip(*tested, strict=True)
    size, high = (np.array([getattr(r, key) for r in rises], float) for key in ("size", "high"))
    unit, rows = study.full.unit, np.arange(len(names))
    with new_figure(1.2 + 0.35 * len(names)) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        left.barh(rows, size, 0.6, xerr=high - size, color=BLUE, ecolor=REAL, capsize=3)
        left.axvline(0, color=REAL, lw=0.8)
        left.set(xlabel=f"rise of the RMSE without the group, {unit}")
        left.set_yticks(rows, names)
        left.invert_yaxis()
        left.locator_params("x", nbins=4)
        right.barh(rows, np.array([errors.rmse for errors in alone], float), 0.6, color=ORANGE)
        for label, errors, dashes in (
            ("no fit", study.stock, ":"),
            ("all groups", study.full, "-"),
        ):
            if errors.rmse is not None:
                right.axvline(errors.rmse, color=REAL, ls=dashes, label=label)
        right.set(xlabel=f"RMSE with the group alone, {unit}")
        add_legend(figure, right)
        return as_png(figure)


def tolerance_plot(closed: ClosedLoop) -> bytes:
    with new_grid(len(closed.factors), 1.9) as (figure, grid):
        for axes, item in zip(grid, closed.factors, strict=True):
            values = [point.value for point in item.points]
            rates = np.array([(p.success.rate, p.success.low, p.success.high) for p in item.points])
            tolerated = item.low.tolerated, item.high.tolerated
            axes.axvspan(*tolerated, color=BLUE, alpha=0.15, lw=0, label="tolerated")
            uncertain = item.uncertain.low, item.uncertain.high
            axes.plot(uncertain, [-0.1] * 2, "|-", color=ORANGE, lw=4, ms=9, label="uncertain")
            axes.axvline(item.nominal, color=REAL, lw=0.8, ls=":", label="nominal")
            axes.vlines(values, rates[:, 1], rates[:, 2], color=BLUE, lw=0.8)
            axes.plot(values, rates[:, 0], "o-", color=BLUE, ms=3, label="success, with 95%")
            axes.set(xlabel=axis_label(item.factor, item.unit), ylabel="success rate")
            axes.set(ylim=(-0.2, 1.08), yticks=(0, 0.5, 1))
        add_legend(figure, grid[0])
        return as_png(figure)
