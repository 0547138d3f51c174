"""What reports say of named frames."""

from collections.abc import Mapping

from gapmeter.metrics.results import Gap
from gapmeter.report.blocks import Table
from gapmeter.report.wording import number_or_diverged

_FIGURES = {
    "delta": "Δ, mm",
    "rmse": "RMSE, mm",
    "rotation_delta": "rotation Δ, rad",
    "rotation_rmse": "rotation RMSE, rad",
}


def frame_table(series: Mapping[str, Gap], of_runs: str = "") -> Table:
    """A row for each frame in each of some gaps on the same runs, which are given by label."""
    rows = [
        (
            f"{name}, {label}" if len(series) > 1 else name,
            *(number_or_diverged(getattr(gap.frames[name], figure)) for figure in _FIGURES),
        )
        for name in next(iter(series.values())).frames
        for label, gap in series.items()
    ]
    header = ("frame", *_FIGURES.values())
    return Table(f"Error by frame{of_runs}", header, rows, range(1, len(header)))
