"""The plots of a gap, or of the gaps before and after a fit, as PNG bytes."""

from collections.abc import Mapping

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.gap.source_report import SOURCE_NAMES, named_sources
from gapmeter.metrics.results import Gap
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
from gapmeter.report.wording import NORM_NAMES

_FEW_RUNS, _MAX_RUN_LINES = 10, 50
_COLOURS = {"simulated": BLUE, "after": BLUE, "before": ORANGE}
_SOURCE_STYLES = {
    "noise": ("#5b6575", ":"),
    "repeats": ("#1b8a5a", "-."),
    "start": ("#b5379b", "--"),
    "timestep": (ORANGE, "-."),
    "model": (RED, "--"),
}

# Keys are "simulated", or "before" and "after".
Series = Mapping[str, Gap]


def delta_plot(series: Series) -> bytes:
    last = list(series.values())[-1]
    with new_figure(3.2) as figure:
        axes = figure.subplots()
        for label, gap in series.items():
            horizon, colour = gap.curve.horizon, _COLOURS[label]
            prefix = "" if len(series) == 1 else f"{label}: "
            several = gap.windows is not None or len(gap.runs) > 1
            name = f"{prefix}largest" if several else label
            axes.plot(horizon, _numbers(gap.curve.delta), color=colour, lw=2, label=name)
            if gap.windows:
                median = _numbers(gap.curve.median)
                axes.plot(horizon, median, color=colour, ls="--", label=f"{prefix}median window")
            elif several:
                faint = 0.55 if len(gap.runs) <= _FEW_RUNS else 0.25
                each = "each run" if len(gap.runs) <= _MAX_RUN_LINES else f"{_MAX_RUN_LINES} runs"
                for index, run in enumerate(gap.runs[:_MAX_RUN_LINES]):
                    name = f"{prefix}{each}" if index == 0 else "_"
                    reached = np.where(
                        np.array(horizon) <= run.duration, _numbers(run.curve), np.nan
                    )
                    axes.plot(horizon, reached, color=colour, lw=0.8, alpha=faint, label=name)
        for key, source in named_sources(last.sources).items() if last.sources else ():
            (colour, dashes), name = _SOURCE_STYLES[key], SOURCE_NAMES[key].removeprefix("the ")
            curve = _numbers(source.curve)
            axes.plot(last.curve.horizon, curve, color=colour, ls=dashes, lw=1.5, label=name)
        if last.tolerance is not None:
            axes.axhline(last.tolerance, color=REAL, ls=":", label="tolerance")
        norm = f"{NORM_NAMES[last.norm]}, " if last.joints else ""
        axes.set(xlabel="horizon T, s", ylabel=f"Δ(T), {norm}{last.unit}")
        axes.set_xlim(0, last.horizon)
        axes.set_ylim(bottom=0)
        add_legend(figure, axes)
        return as_png(figure)


def joint_plot(series: Series) -> bytes:
    joints = list(series.values())[-1].joints
    places, thickness = np.arange(len(joints)), 0.8 / len(series)
    units = sorted({joint.unit for joint in joints.values()})
    with new_figure(1.0 + len(joints) * (0.12 + 0.09 * len(series))) as figure:
        axes = figure.subplots()
        for index, (label, gap) in enumerate(series.items()):
            errors = _numbers(tuple(gap.joints[name].rmse for name in joints))
            offset = (index + 0.5) * thickness - 0.4
            bars = axes.barh(places + offset, errors, thickness, color=_COLOURS[label], label=label)
            axes.bar_label(bars, fmt="%.2g", padding=3, fontsize=7.5)
        axes.set_yticks(places, [short_name(name) for name in joints])
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        axes.margins(x=0.08, y=0.02)
        axes.set_xlabel(f"RMSE, {' or '.join(units)}")
        if len(series) > 1:
            add_legend(figure, axes)
        return as_png(figure)


def _numbers(values: tuple[float | None, ...]) -> Floats:
    return np.array(values, dtype=float)
