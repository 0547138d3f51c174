"""The report of a randomization that was learnt from a policy's task."""

from functools import cache
from itertools import combinations

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.widen.result import Estimate, Widening
from gapmeter.report.blocks import Plot, Report, Section, Table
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
from gapmeter.report.wording import engine_name, span
from gapmeter.tasks.intervals import Rate

_DRAWS = 40_000
_COVERAGE_TEXT = (
    "Coverage is the share of the successful region that a distribution reaches. For a box it is "
    "the share inside. Volume is the exponential of the entropy, as a share of all the ranges."
)
_SINGLES_TEXT = "Each condition, over all values of the others"
_PAIRS_TEXT = "Darker blue is more of the flow. A mark inside the box may fail for a third value."
_MAX_PAIRED, _BINS, _MAX_MARKS = 4, 24, 500


def report(result: Widening) -> Report:
    draws = cache(lambda: result.flow.sample(_DRAWS, np.random.default_rng(0)))
    singles = Plot(_SINGLES_TEXT, lambda: _marginal_plot(result, draws()))
    pairs = Plot(_PAIRS_TEXT, lambda: _pair_plot(result, draws()))
    return Report(
        "Randomization from a task",
        _verdict(result),
        _facts(result),
        [
            Section("Flow and box", [_coverage_table(result)], _COVERAGE_TEXT),
            Section("Ranges", [singles, _range_table(result)]),
            Section("Pairs", [pairs]) if len(result.ranges) > 1 else None,
        ],
        result.notes,
        synthetic=True,
        settings={"model": result.model, "seed": result.seed},
    )


def _verdict(result: Widening) -> str:
    flow, box = result.by_flow, result.by_box
    if result.alpha is None and not result.is_given:
        return (
            f"In simulation, {result.policy} succeeds at {_rate(result.whole)} on all the ranges."
        )
    if flow.coverage is None or box.coverage is None:
        return (
            f"In simulation, {result.policy} succeeds at {flow.success.rate:.0%} under the flow "
            f"and {box.success.rate:.0%} in the best box. The region is too small for a coverage."
        )
    return (
        f"In simulation, the flow covers {flow.coverage.value:.0%} of the region where "
        f"{result.policy} succeeds, at {flow.success.rate:.0%} success. The best box covers "
        f"{box.coverage.value:.0%}, at {box.success.rate:.0%}."
    )


def _facts(result: Widening) -> list[str]:
    aims = "The flow is that of the training. The box aims" if result.is_given else "Both aim"
    lines = [
        f"The task is “{result.task}”, in {engine_name(result.simulator)}.",
        f"{aims} at {result.aimed_at:.0%} success, learnt from {result.training_trials} trials.",
        f"Each rate is from {result.whole.runs} fresh trials, and each coverage from the "
        f"{result.whole.count} on all the ranges that succeed. Intervals are at 95%.",
    ]
    if (gain := result.gain) is not None and result.alpha is not None:
        lines.append(
            f"The flow's coverage less the box's is {100 * gain.value:.0f} points "
            f"({100 * gain.low:.0f} to {100 * gain.high:.0f})."
        )
    return lines


def _coverage_table(result: Widening) -> Table:
    rows = [
        (name, _rate(own.success), _share(own.coverage), f"{own.volume:.0%}")
        for name, own in (("the flow", result.by_flow), ("the best box", result.by_box))
    ]
    rows.append(("all the ranges", _rate(result.whole), "–", "100%"))
    return Table("", ("drawn from", "success", "coverage", "volume"), rows, range(1, 4))


def _range_table(result: Widening) -> Table:
    middles = np.quantile(result.trials["flow"].values, [0.05, 0.95], axis=0).T
    rows = [
        (name, span(*ends), span(*result.best_box[name]), span(*middle), result.units[name])
        for (name, ends), middle in zip(result.ranges.items(), middles, strict=True)
    ]
    header = "condition", "searched", "best box", "90% of the flow's draws", "unit"
    return Table("Ranges", header, rows, range(1, 4))


def _rate(rate: Rate) -> str:
    return _share(Estimate(rate.rate, rate.low, rate.high))


def _share(own: Estimate | None) -> str:
    return "–" if own is None else f"{own.value:.0%} ({own.low:.0%} to {own.high:.0%})"


def _marginal_plot(result: Widening, draws: Floats) -> bytes:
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


def _pair_plot(result: Widening, draws: Floats) -> bytes:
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
