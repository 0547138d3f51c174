"""What all plots share. No display and no global Matplotlib state are used.

Matplotlib is slow to import and the terminal does not need it. So this module, and each feature's
plots.py, imports it only inside the functions that draw.
"""

from __future__ import annotations

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

REAL, BLUE, ORANGE, RED = "#1d2430", "#1f6fd0", "#e08a1e", "#c62828"
SERIES = BLUE, ORANGE, "#1b9e77", "#8e44ad", RED, "#7f6a4d"
GRID = "#e6e8ec"
WIDTH_INCHES, DPI, FONT_POINTS = 9.6, 130, 9
MAX_COLUMNS = 3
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
    """A figure as wide as the page and `height` inches high."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    # Warnings are about glyphs that the font lacks; the page's tables still show those names.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        size = WIDTH_INCHES, round(height * DPI) / DPI
        figure = Figure(figsize=size, dpi=DPI, layout="constrained")
        FigureCanvasAgg(figure)  # The layout measures its text on this.
        yield figure


@contextmanager
def new_grid(
    count: int, row_height: float, max_columns: int = MAX_COLUMNS
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure with `count` axes in even rows, and room for a legend."""
    rows = math.ceil(count / max_columns)
    columns = math.ceil(count / rows)
    with new_figure(0.4 + rows * row_height) as figure:
        yield figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def add_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=8)


def as_png(figure: Figure) -> bytes:
    canvas: Any = figure.canvas
    renderer = canvas.get_renderer()  # The layout's own, so that text is measured only once.
    figure.draw(renderer)  # `savefig` would draw it twice.
    return pixels_as_png(renderer)


def new_renderer(width: int, height: int) -> Any:
    """Matplotlib's rasteriser, which has no type annotations. Its pixels start transparent."""
    from matplotlib.backends.backend_agg import RendererAgg

    return RendererAgg(width, height, DPI)  # type: ignore[no-untyped-call]


def pixels_as_png(renderer: Any) -> bytes:
    """Matplotlib and Pillow try five filters on each row, which gains nothing on plots.

    That takes twice as long, and made a whole page 12 to 15% slower to write.
    """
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


def axis_label(name: str, unit: str) -> str:
    return f"{short_name(name)}, {unit}" if unit else short_name(name)
