"""Success rates with their intervals, as PNG bytes."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

from gapmeter.features.success.result import REAL, SourceRate, SuccessRates, source_order
from gapmeter.report import canvas
from gapmeter.report.canvas import as_png, new_figure, new_grid, short_name
from gapmeter.report.wording import engine_name

MAX_POLICIES, MAX_SIMULATORS = 30, 6
_MAX_LABELS = 12
_LIMITS = (-3, 103)


def rates_plot(result: SuccessRates) -> bytes:
    """A row for each policy, with a bar for each source."""
    policies = list(dict.fromkeys(rate.policy for rate in result.rates))[:MAX_POLICIES]
    styles = _styles(result)
    step = 1 / (len(styles) + 1.5)
    with new_figure(1.0 + len(policies) * (0.16 + 0.13 * len(styles))) as figure:
        axes = figure.subplots()
        for rate in result.rates:
            if rate.policy in policies and rate.source in styles:
                offset = list(styles).index(rate.source) - (len(styles) - 1) / 2
                row = policies.index(rate.policy) + step * offset
                axes.errorbar(100 * rate.rate, row, xerr=_reach(rate), **styles[rate.source])
        for row in range(1, len(policies)):
            axes.axhline(row - 0.5, color=canvas.GRID)
        axes.set_yticks(range(len(policies)), [short_name(name) for name in policies])
        axes.set(xlabel="success, %", xlim=_LIMITS, ylim=(len(policies) - 0.5, -0.5))
        axes.grid(False, axis="y")
        handles = [axes.plot([], [], **style)[0] for style in styles.values()]
        labels = [short_name(engine_name(name)) for name in styles]
        figure.legend(handles, labels, loc="outside upper right", ncols=4)
        return as_png(figure)


def agreement_plot(result: SuccessRates) -> bytes:
    """A panel for each simulator, with a point for each policy."""
    styles = _styles(result)
    names = [name for name, item in result.ranking.items() if item.policies > 1][:MAX_SIMULATORS]
    real = {rate.policy: rate for rate in result.rates if rate.source == REAL}
    compared = [rate for rate in result.rates if rate.policy in real]
    with new_grid(len(names), 3.2 if len(names) > 2 else 4.0) as (figure, grid):
        for axes, name in zip(grid, names, strict=True):
            axes.set_aspect("equal")
            axes.plot((0, 100), (0, 100), color="#9aa3b0", lw=1, ls="--")
            style = styles.get(name, {"color": canvas.BLUE, "marker": "o"})
            labels: dict[tuple[float, float], list[str]] = {}
            for rate in sorted(compared, key=lambda rate: real[rate.policy].rate):
                if rate.source == name:
                    truth = real[rate.policy]
                    point = 100 * truth.rate, 100 * rate.rate
                    axes.errorbar(*point, xerr=_reach(truth), yerr=_reach(rate), lw=0.6, **style)
                    labels.setdefault(_crowded_by(point, labels), []).append(rate.policy)
            for point, policies in labels.items() if len(labels) <= _MAX_LABELS else ():
                side = -1 if point[0] > 50 else 1
                axes.annotate(
                    short_name(", ".join(policies)),
                    point,
                    (5 * side, 4),
                    textcoords="offset points",
                    ha="right" if side < 0 else "left",
                    in_layout=False,
                )
            axes.set(xlabel="real success, %", ylabel="simulated success, %")
            axes.set(title=short_name(engine_name(name)), xlim=_LIMITS, ylim=(-3, 108))
        return as_png(figure)


def _styles(result: SuccessRates) -> dict[str, dict[str, Any]]:
    sources = sorted({rate.source for rate in result.rates}, key=source_order)
    styles = {REAL: {"color": canvas.REAL, "marker": "o"}} if REAL in sources else {}
    simulators = [name for name in sources if name != REAL][:MAX_SIMULATORS]
    for name, colour, marker in zip(simulators, cycle(canvas.SERIES), cycle("sD^vPX")):
        styles[name] = {"color": colour, "marker": marker}
    return {name: style | {"ms": 5} for name, style in styles.items()}


def _crowded_by(
    point: tuple[float, float], taken: Iterable[tuple[float, float]]
) -> tuple[float, float]:
    """Points whose labels would overlap share one."""
    near = (
        other for other in taken if abs(other[0] - point[0]) < 15 and abs(other[1] - point[1]) < 4
    )
    return next(near, point)


def _reach(rate: SourceRate) -> list[list[float]]:
    return [[100 * max(rate.rate - rate.low, 0)], [100 * max(rate.high - rate.rate, 0)]]
