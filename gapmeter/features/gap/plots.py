"""The plots of a gap, or of the gaps before and after a fit, as PNG bytes."""

from collections.abc import Mapping

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.gap.source_report import SOURCE_NAMES, named_sources
from gapmeter.metrics.results import Gap, RunGap, RunTraces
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

_MAX_JOINT_PANELS = 12
_FEW_RUNS, _MAX_RUN_LINES = 10, 50
_CLOSE_UP_SECONDS = 2.0
_COLOURS = {"simulated": BLUE, "predicted": BLUE, "after": BLUE, "before": ORANGE}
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


def trace_plot(runs: Mapping[str, RunGap], units: Mapping[str, str], close_up: bool) -> bytes:
    """One run's joints, real against each replay; `close_up` shows only around the worst error."""
    from gapmeter.report.panels import Panel, line, panels_png

    last = list(runs.values())[-1]
    time, rows = last.traces.time, slice(None)
    if close_up:
        rows = _around(time, last.worst.time if last.worst else last.diverged_at or 0)
    panels = []
    for joint in _worst_joints(last.traces):
        name, measured = last.traces.joints[joint], last.traces.measured[rows, joint]
        present, limits = ~np.isnan(measured), None
        label = "synthetic log" if last.synthetic else "real"
        lines = [line(time[rows][present], measured[present], REAL, 1.7, label)]
        for label, run in runs.items():
            simulated = run.traces.simulated[rows, joint]
            lines.append(line(time[rows], simulated, _COLOURS[label], 0.9, label))
        if any(run.diverged_at is not None for run in runs.values()) and present.any():
            margin = np.ptp(measured[present]) + 0.1
            limits = measured[present].min() - margin, measured[present].max() + margin
        panels.append(Panel(f"{short_name(name)}, {units.get(name, '')}", lines, limits))
    return panels_png(panels, _columns(len(panels)))


def torque_plot(
    runs: Mapping[str, RunTraces], units: Mapping[str, str], label: str, close_up: bool
) -> bytes:
    """One run's torques, measured (under that `label`) against each prediction."""
    from gapmeter.report.panels import Panel, line, panels_png

    last, rows, panels = list(runs.values())[-1], slice(None), []
    if close_up:
        errors = np.nansum(np.square(last.simulated - last.measured), axis=1)
        rows = _around(last.time, last.time[errors.argmax()])
    for joint in _worst_joints(last):
        name, time = last.joints[joint], last.time[rows]
        lines = [line(time, last.measured[rows, joint], REAL, 1.7, label)]
        lines += [
            line(time, x.simulated[rows, joint], _COLOURS[k], 0.9, k) for k, x in runs.items()
        ]
        panels.append(Panel(f"{short_name(name)}, {units[name]}", lines))
    return panels_png(panels, _columns(len(panels)))


def _around(time: Floats, middle: float) -> slice:
    start = max(min(middle - _CLOSE_UP_SECONDS / 2, time[-1] - _CLOSE_UP_SECONDS), time[0])
    return slice(*np.searchsorted(time, [start, start + _CLOSE_UP_SECONDS]))


def _columns(panels: int) -> int:
    return min(panels, 3 if panels != 4 else 2)


def _worst_joints(traces: RunTraces) -> list[int]:
    joints = range(len(traces.joints))
    if len(joints) <= _MAX_JOINT_PANELS:
        return list(joints)
    errors = [np.nansum(np.square(traces.measured[:, j] - traces.simulated[:, j])) for j in joints]
    return sorted(sorted(joints, key=lambda joint: -errors[joint])[:_MAX_JOINT_PANELS])


def has_close_up(traces: RunTraces) -> bool:
    return bool(np.ptp(traces.time) > 2 * _CLOSE_UP_SECONDS)


def _numbers(values: tuple[float | None, ...]) -> Floats:
    return np.array(values, dtype=float)
