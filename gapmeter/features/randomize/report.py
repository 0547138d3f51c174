"""The report of a randomization that was fitted to logs."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from gapmeter.core.names import count, listing
from gapmeter.report.blocks import Plot, Report, Section, Table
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
from gapmeter.report.wording import count_runs, engine_name, engine_package, number, seconds
from gapmeter.sysid.randomization.results import Coverage, Randomization, RandomParameter

_MAX_RUN_NAMES = 40
_RANGES_TEXT = (
    "Each parameter is drawn by itself, from a normal distribution that is cut at low and high. "
    "A std of 0 means that these runs show no spread, not that another robot would have none."
)
_BAND_TEXT = (
    "Each window is replayed from the log under the same draws, and noise of size epsilon is "
    "added to where they end. The 90% band holds a window unless the log's end is among the tenth "
    "that lie farthest from the middle, over all signals together."
)


def report(result: Randomization) -> Report:
    listed, holdout = _distinct(result), result.holdout
    varies = any(own.std for own in listed.values())
    ranges = Plot("The ranges, by kind", partial(_ranges_plot, listed)) if varies else None
    blocks = [Section("What to randomize", [ranges, _parameter_table(result)], _RANGES_TEXT)]
    if holdout:
        plot = Plot("Below the dotted line, a band is too narrow", partial(_coverage_plot, holdout))
        blocks.append(Section("The band", [plot, _signal_table(holdout)], _BAND_TEXT, only="page"))
    settings = {
        "model": result.model,
        "engine": result.simulator,
        "searched in": result.searched_in,
        "seed": result.seed,
        "fitted on": listing(result.runs, _MAX_RUN_NAMES),
        "held out": listing(holdout.runs, _MAX_RUN_NAMES) if holdout else "none",
    }
    return Report(
        "Randomization",
        _verdict(result),
        _facts(result),
        blocks,
        result.notes,
        synthetic=result.synthetic,
        settings=settings,
        packages=[engine_package(result.simulator), "nevergrad"],
    )


def _distinct(result: Randomization) -> dict[str, RandomParameter]:
    """Those that share a draw are listed once, under their glob."""
    listed = {}
    for name, own in result.parameters.items():
        kind, glob = name.rpartition(".")[2], own.tied_as
        listed[name if not glob else glob if glob.endswith(kind) else f"{glob} ({kind})"] = own
    return listed


def _verdict(result: Randomization) -> str:
    listed = _distinct(result).values()
    varied, holdout = sum(own.std > 0 for own in listed), result.holdout
    found = (
        f"{varied} of {count(len(listed), 'parameter')} {'vary' if varied > 1 else 'varies'} "
        f"{result.varies}"
        if varied
        else "No parameter varies by more than chance explains"
    )
    if holdout is None:
        return f"{found}."
    return (
        f"{found}, and the 90% band holds {holdout.held:.0%} of "
        f"{count(holdout.windows, 'held-out window')} in {engine_name(result.simulator)}."
    )


def _facts(result: Randomization) -> list[str]:
    runs = count_runs(len(result.runs), result.synthetic)
    lines = [f"Fitted on {runs}, in windows of {seconds(result.window)}."]
    if holdout := result.holdout:
        lines.append(
            f"The parameters make {holdout.parameter_share:.0%} of the band's variance, and alone "
            f"hold {holdout.held_by_parameters:.0%} of the windows. The rest is epsilon: noise "
            "that was added until the band held 90% of the train windows."
        )
    return lines


def _parameter_table(result: Randomization) -> Table:
    rows = [
        (
            name,
            number(own.mean),
            "no effect" if own.no_effect else number(own.std),
            *(number(end) if own.std else "" for end in (own.low, own.high)),
            own.unit,
        )
        for name, own in _distinct(result).items()
    ]
    header = "parameter", "mean", "std", "low", "high", "unit"
    return Table("What to randomize", header, rows, range(1, 5))


def _signal_table(holdout: Coverage) -> Table:
    rows = [
        (name, number(own.error), number(own.parameters), number(own.epsilon), own.unit)
        for name, own in holdout.signals.items()
    ]
    header = "signal", "error", "parameters", "epsilon", "unit"
    return Table("RMS at the ends of held-out windows", header, rows, range(1, 4))


def _ranges_plot(parameters: Mapping[str, RandomParameter]) -> bytes:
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


def _coverage_plot(holdout: Coverage) -> bytes:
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
