"""What all plots share. No display and no global Matplotlib state are used."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gapmeter.arrays import Floats

REAL, BLUE, ORANGE, RED = "#1d2430", "#1f6fd0", "#e08a1e", "#c62828"
_WIDTH_INCHES, _DPI = 9.6, 130
_MAX_POINTS = 3000
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "grid.color": "#e6e8ec",
    "legend.frameon": False,
    "text.parse_math": False,  # A name with dollar signs stays text.
    "text.usetex": False,
}


@contextmanager
def new_figure(height: float) -> Iterator[Figure]:
    # Warnings are about glyphs that the font lacks; the page's tables still show those names.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield Figure(figsize=(_WIDTH_INCHES, height), dpi=_DPI, layout="constrained")


def add_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=8)


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def short_name(name: str) -> str:
    return name if len(name) <= 40 else f"{name[:19]}…{name[-20:]}"


def thinned(time: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Each bucket's least and greatest value, so that no spike is thinned away."""
    size = 2 * len(time) // _MAX_POINTS
    if size <= 2:
        return time, values
    starts = np.arange(0, len(time), size)
    extremes = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    return np.repeat(time[starts], 2), np.column_stack(extremes).ravel()
