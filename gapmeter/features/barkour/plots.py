"""The course from above, with paths over it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gapmeter.features.barkour.result import BarkourRuns
from gapmeter.report.canvas import BLUE, MAX_COLUMNS, REAL, RED, as_png, new_grid, short_name
from gapmeter.report.wording import engine_name
from gapmeter.tasks import barkour_course as course
from gapmeter.tasks.barkour import BarkourScore

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.patches import Patch

_GREEN, _DONE, _FAILED, _OTHER = "#1b7f4b", "#cfe9da", "#f7d4d4", "#9db4d0"
_MAX_POINTS, _MAX_OTHERS = 5000, 20
_LABELS = {
    course.START: (0.5, -1.22),
    course.WEAVE: (2.45, -1.3),
    course.A_FRAME: (1.55, -2.1),
    course.JUMP: (2.75, -5.22),
    course.END: (4.5, -5.22),
}


def course_plot(result: BarkourScore | BarkourRuns) -> bytes:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    panels = _panels(result)
    has_others = any(others for *_, others in panels)
    with new_grid(len(panels), min(9.9 / min(len(panels), MAX_COLUMNS), 6.8)) as (figure, grid):
        for axes, panel in zip(grid, panels, strict=True):
            _draw(axes, *panel)
        handles = [
            Line2D([], [], color=BLUE, label="path"),
            Line2D([], [], color=REAL, marker="X", ls="", label="its end"),
            *[Line2D([], [], color=_OTHER, label="other runs")] * has_others,
            Line2D([], [], color=_GREEN, label="gate passed"),
            Line2D([], [], color=RED, ls="--", label="gate missed"),
            Patch(color=_DONE, label="obstacle done"),
            Patch(facecolor=_FAILED, edgecolor=RED, hatch="//", label="failed"),
        ]
        figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
        return as_png(figure)


def _panels(
    result: BarkourScore | BarkourRuns,
) -> list[tuple[str, BarkourScore, list[BarkourScore]]]:
    """Each title, the run that its gates are coloured for, and others that are drawn faintly."""
    if isinstance(result, BarkourScore):
        return [
            (f"{result.name}{', simulated' * result.simulated}: {result.score:.3f}", result, [])
        ]
    panels = []
    for case in result.cases:
        scores = sorted((trial.result for trial in case.trials), key=lambda own: own.score)
        median = scores.pop((len(scores) - 1) // 2)
        title = f"{engine_name(case.simulator)}, simulated: {median.score:.3f}"
        panels.append((title, median, scores))
    return panels


def _draw(axes: Axes, title: str, shown: BarkourScore, others: list[BarkourScore]) -> None:
    from matplotlib.patches import Rectangle

    (left, bottom), (right, top) = course.CORNERS
    axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, ec=_OTHER))
    for name, own in shown.obstacles.items():
        colour = _GREEN if own.done else RED
        for patch in _patches(name):
            hatch = None if own.done else "//"
            patch.set(facecolor=_DONE if own.done else _FAILED, edgecolor=colour, hatch=hatch)
            patch.set(linewidth=0.5, alpha=1 if name == course.WEAVE else 0.6)
            axes.add_patch(patch)
        for number, gate in enumerate(course.OBSTACLES[name].gates):
            is_passed = number < len(own.passed_at)
            style = "-" if is_passed else "--"
            axes.plot(*zip(*gate, strict=True), style, color=_GREEN if is_passed else RED, lw=1.6)
        label = f"{'✓' if own.done else '✗'} {course.OBSTACLES[name].title}"
        axes.text(*_LABELS[name], label, color=colour, ha="center", va="center")
    for other in others[:_MAX_OTHERS]:
        _draw_path(axes, other, _OTHER, _OTHER, 0.8)
    _draw_path(axes, shown, BLUE, REAL, 1.6)
    axes.update_datalim([(left - 0.1, bottom - 0.25), (right + 0.1, top + 0.1)])
    axes.margins(0.03)
    axes.set(aspect="equal", xlabel="x, m", ylabel="y, m", title=short_name(title))
    axes.grid(False)


def _draw_path(axes: Axes, result: BarkourScore, colour: str, end: str, width: float) -> None:
    """As far as it was scored, thinned by distance so that a long wait costs no detail."""
    path = result.path
    counted = path.time - path.time[0] <= result.ended_at
    x, y = path.x[counted], path.y[counted]
    if len(x) > _MAX_POINTS:
        along = np.r_[0, np.cumsum(np.hypot(np.diff(x), np.diff(y)))]
        rows = np.searchsorted(along, np.linspace(0, along[-1], _MAX_POINTS))
        x, y = x[rows], y[rows]
    axes.plot(x, y, color=colour, lw=width)
    axes.plot(x[-1], y[-1], "X", color=end, ms=5 * width)


def _patches(name: str) -> list[Patch]:
    from matplotlib.patches import Circle, Polygon, Rectangle

    if name == course.WEAVE:
        return [Circle(place, 0.05, zorder=3) for place in course.POLES]
    if name == course.A_FRAME:
        length, half = course.RAMP_LENGTH, course.RAMP_WIDTH / 2
        corners = (0, half), (length, half), (length, -half), (0, -half)
        return [Polygon([course.from_ramp_frame(*corner) for corner in corners])]
    slabs = {course.START: course.START_TABLE, course.JUMP: course.BOARD}
    (x, y), (half_x, half_y), _ = slabs.get(name, course.END_TABLE)
    return [Rectangle((x - half_x, y - half_y), 2 * half_x, 2 * half_y)]
