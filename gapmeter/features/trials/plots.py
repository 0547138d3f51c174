"""The plots of trials, as PNG bytes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.features.trials.result import TrialCase, Trials
from gapmeter.report.canvas import (
    BLUE,
    RED,
    SERIES,
    add_legend,
    as_png,
    axis_label,
    new_figure,
    new_grid,
    short_name,
)
from gapmeter.report.wording import engine_name

_MARKERS = "osD^vP"


def case_plot(cases: Sequence[TrialCase], labels: Sequence[str]) -> bytes:
    with new_figure(0.8 + 0.35 * len(cases)) as figure:
        axes, places = figure.subplots(), range(len(cases))
        rates, errors = _percent(cases)
        axes.errorbar(rates, places, xerr=errors, fmt="o", color=BLUE, capsize=3, clip_on=False)
        axes.set_yticks(places, [short_name(label) for label in labels])
        axes.set(xlim=(0, 100), ylim=(len(cases) - 0.5, -0.5), xlabel="success, %")
        return as_png(figure)


def sweep_plot(result: Trials) -> bytes:
    has_policies = len({case.policy for case in result.cases}) > 1
    with new_grid(len(result.units), 2.7) as (figure, grid):
        for axes, (name, unit) in zip(grid, result.units.items(), strict=True):
            lines = defaultdict(list)
            for case in (case for case in result.cases if case.swept == name):
                label = f"{short_name(case.policy)}, " * has_policies + engine_name(case.simulator)
                lines[label].append(case)
            styles = zip(lines.items(), cycle(SERIES), cycle(_MARKERS))
            for place, ((label, cases), colour, marker) in enumerate(styles):
                values = np.array([case.value for case in cases])
                # Side by side, so that equal rates do not hide each other.
                values = values + 0.012 * np.ptp(values) * (place - (len(lines) - 1) / 2)
                rates, errors = _percent(cases)
                style = {"color": colour, "marker": marker, "ms": 4, "elinewidth": 0.8}
                axes.errorbar(values, rates, errors, label=label, **style)  # type: ignore[arg-type]
            axes.set(xlabel=axis_label(name, unit), ylim=(-3, 103))
        grid[0].set_ylabel("success, %")
        add_legend(figure, grid[0])
        return as_png(figure)


def outcome_plot(draws: Mapping[str, Floats], success: Flags) -> bytes:
    """Each trial's outcome against the value that it drew for each condition."""
    with new_grid(len(draws), 1.3) as (figure, grid):
        for axes, (name, values) in zip(grid, draws.items(), strict=True):
            axes.scatter(values, success, c=np.where(success, BLUE, RED), marker="|", s=200)
            axes.set(xlabel=short_name(name), ylim=(-0.6, 1.6))
            axes.set_yticks([0, 1], ["fails", "succeeds"])
        return as_png(figure)


def _percent(cases: Sequence[TrialCase]) -> tuple[Floats, Floats]:
    low, rate, high = 100 * np.array([(case.low, case.rate, case.high) for case in cases]).T
    return rate, np.array([rate - low, high - rate])
