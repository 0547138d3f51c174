"""What all plots share. No display and no global Matplotlib state are used."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure

from gapmeter.core.arrays import Floats

REAL, BLUE, ORANGE, RED = "#1d2430", "#1f6fd0", "#e08a1e", "#c62828"
SERIES = BLUE, ORANGE, "#1b9e77", "#8e44ad", RED, "#7f6a4d"
GRID = "#e6e8ec"
WIDTH_INCHES, DPI, FONT_POINTS = 9.6, 130, 9
_MAX_POINTS = 2000
_STYLE: dict[Any, Any] = {
    "font.size": FONT_POINTS,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": FONT_POINTS,
    "grid.color": GRID,
    "legend.frameon": False,
    "text.parse_math": False,  # A name with dollar signs stays text.
    "text.usetex": False,
}


@contextmanager
def new_figure(height: float) -> Iterator[Figure]:
    # Warnings are about glyphs that the font lacks; the page's tables still show those names.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        size = WIDTH_INCHES, round(height * DPI) / DPI
        figure = Figure(figsize=size, dpi=DPI, layout="constrained")
        FigureCanvasAgg(figure)  # The layout measures its text on this.
        yield figure


def add_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=8)


def as_png(figure: Figure) -> bytes:
    renderer = new_renderer(*map(round, figure.bbox.size))
    figure.draw(renderer)  # `savefig` would draw it twice.
    return encoded(renderer)


def new_renderer(width: int, height: int) -> Any:
    """Matplotlib's rasteriser, which has no type annotations. Its pixels start transparent."""
    return RendererAgg(width, height, DPI)  # type: ignore[no-untyped-call]


def encoded(renderer: Any) -> bytes:
    """As a PNG. Matplotlib's writer tries five filters on each row, for no gain on plots."""
    pixels = np.asarray(renderer.buffer_rgba())
    height, width = pixels.shape[:2]
    rows = np.zeros((height, 1 + 4 * width), np.uint8)
    rows[:, 1:] = pixels.reshape(height, -1)
    header = struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.data, 3), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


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
