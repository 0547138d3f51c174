"""A grid of small plots over one time axis, drawn straight onto pixels.

Matplotlib's own axes would look the same, but they are slow to make. With them, the gap report of
a 12-joint robot took 3.0 s of CPU time, or 1.9 s with a fixed layout. With this it takes 0.6 s.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, IdentityTransform
from numpy.typing import ArrayLike, NDArray

from gapmeter.core.arrays import Floats
from gapmeter.report.canvas import DPI, FONT_POINTS, GRID, WIDTH_INCHES, new_renderer, pixels_as_png

# In pixels: the legend above and the time axis below; a panel's title, ticks and right margin.
_HEAD, _FOOT, _TITLE, _TICK, _MARGIN = 38, 62, 30, 6, 18
_LETTER_HEIGHT, _KEY_LENGTH, _BETWEEN_LINES = 12, 32, 10
# The least pixels from tick to tick.
_TIME_TICKS, _VALUE_TICKS = 68, 36
_AXIS_POINTS = 0.8
_MAX_POINTS = 2000

_Span = tuple[float, float]
_Ticks = dict[float, str]


@dataclass(frozen=True, eq=False)
class Line:
    """`width` is in points. A line with a label is in the legend."""

    time: Floats
    values: Floats
    colour: str
    width: float
    label: str = ""


@dataclass(frozen=True)
class Panel:
    """`remark` stands to the right of the title."""

    title: str
    lines: Sequence[Line]
    limits: _Span | None = None
    remark: str = ""
    remark_colour: str = "black"


def line(time: Floats, values: Floats, colour: str, width: float, label: str = "") -> Line:
    return Line(*_thinned(time, values, _MAX_POINTS // 2), colour, width, label)


def _thinned(time: Floats, values: Floats, buckets: int) -> tuple[Floats, Floats]:
    """A long line keeps only each bucket's least and greatest value, so that no spike is lost."""
    if (size := len(time) // buckets) <= 2:
        return time, values
    starts = np.arange(0, len(time), size)
    ends = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
    ends[1::2] = ends[1::2, ::-1]  # One stroke a bucket, as each across a wide band is slow.
    return np.repeat(time[starts], 2), ends.ravel()


def panels_png(panels: Sequence[Panel], columns: int) -> bytes:
    rows = math.ceil(len(panels) / columns)
    sheet = _Sheet(0.9 + rows * (1.45 if rows > 1 else 2.2))
    lines = [item for panel in panels for item in panel.lines]
    times = _padded([item.time for item in lines])
    width, height = sheet.width / columns, (sheet.height - _HEAD - _FOOT + _BETWEEN_LINES) / rows
    longest = max(map(_length, _ticks(times, width / _TIME_TICKS).values()), default=0)
    time_ticks = _ticks(times, width / max(_TIME_TICKS, 1.5 * longest))
    # Warnings are about glyphs that the font lacks; the page's tables still show those names.
    with warnings.catch_warnings(action="ignore"):
        for column in range(columns):
            own = panels[column::columns]
            limits = [panel.limits or _padded([i.values for i in panel.lines]) for panel in own]
            room = height - _TITLE - _BETWEEN_LINES
            ticks = [_ticks(span, room / _VALUE_TICKS) for span in limits]
            indent = 3 * _TICK + max(_length(text) for t in ticks for text in t.values())
            for row, panel in enumerate(own):
                top = sheet.height - _HEAD - row * height - _TITLE
                edges = column * width + indent, top - room, (column + 1) * width - _MARGIN, top
                frame = _Frame(sheet, Bbox.from_extents(*np.round(edges)), times, limits[row])
                frame.draw(panel, time_ticks, ticks[row], is_lowest=row == len(own) - 1)
        sheet.text(sheet.width / 2, _LETTER_HEIGHT, "time, s", anchor=0.5)
        _legend(sheet, lines)
    return pixels_as_png(sheet.renderer)


class _Sheet:
    """Pixels count from the lower left."""

    def __init__(self, inches: float) -> None:
        self.width, self.height = round(WIDTH_INCHES * DPI), round(inches * DPI)
        self.renderer = new_renderer(self.width, self.height)
        np.asarray(self.renderer.buffer_rgba())[:] = 255

    def stroke(self, points: ArrayLike, colour: str, width: float, box: Bbox | None = None) -> None:
        pen = self.renderer.new_gc()
        pen.set_foreground(colour)
        pen.set_linewidth(width)
        pen.set_clip_rectangle(box)
        self.renderer.draw_path(pen, Path(points), IdentityTransform())

    def text(self, x: float, y: float, text: str, anchor: float = 0, colour: str = "black") -> None:
        """On the baseline `y`, with the share `anchor` of it to the left of `x`."""
        corner = round(x - anchor * _length(text)), round(y) - _LETTER_HEIGHT
        self.renderer.draw_image(self.renderer.new_gc(), *corner, _lettering(text, colour))


@lru_cache(maxsize=512)
def _lettering(text: str, colour: str) -> NDArray[np.uint8]:
    """As pixels, bottom row first. Titles and ticks recur, and are slow to typeset."""
    strip = new_renderer(2 * _LETTER_HEIGHT * (len(text) + 1), 3 * _LETTER_HEIGHT)
    pen = strip.new_gc()
    pen.set_foreground(colour)
    strip.draw_text(pen, 0, 2 * _LETTER_HEIGHT, text, FontProperties(size=FONT_POINTS), 0)
    pixels = np.asarray(strip.buffer_rgba())
    return pixels[::-1, : 1 + np.flatnonzero(pixels[..., 3].any(axis=0)).max(initial=0)].copy()


def _length(text: str) -> int:
    return int(_lettering(text, "black").shape[1])


@dataclass(frozen=True)
class _Frame:
    """One panel's place on the sheet, and the times and values at its edges."""

    sheet: _Sheet
    box: Bbox
    times: _Span
    limits: _Span

    def draw(self, panel: Panel, time_ticks: _Ticks, ticks: _Ticks, is_lowest: bool) -> None:
        sheet, (left, bottom, right, top) = self.sheet, self.box.extents
        for time, text in time_ticks.items():
            x = self._placed(time, 0)[0]
            sheet.stroke([(x, bottom), (x, top)], GRID, _AXIS_POINTS)
            sheet.stroke([(x, bottom), (x, bottom - _TICK)], "black", _AXIS_POINTS)
            if is_lowest:
                sheet.text(x, bottom - 2 * _TICK - _LETTER_HEIGHT, text, anchor=0.5)
        for value, text in ticks.items():
            y = self._placed(0, value)[1]
            sheet.stroke([(left, y), (right, y)], GRID, _AXIS_POINTS)
            sheet.stroke([(left - _TICK, y), (left, y)], "black", _AXIS_POINTS)
            sheet.text(left - 2 * _TICK, y - _LETTER_HEIGHT / 2, text, anchor=1)
        for item in panel.lines:
            points = self._placed(*_thinned(item.time, item.values, round(self.box.width)))
            sheet.stroke(points, item.colour, item.width, self.box)
        sheet.stroke([(left, top), (left, bottom), (right, bottom)], "black", _AXIS_POINTS)
        sheet.text(left, top + _BETWEEN_LINES, panel.title)
        if panel.remark:
            sheet.text(right, top + _BETWEEN_LINES, panel.remark, 1, panel.remark_colour)

    def _placed(self, time: Floats | float, values: Floats | float) -> Floats:
        low, high = np.array([self.times, self.limits]).T
        shares = (np.stack([time, values], axis=-1) - low) / (high - low)
        # The rows before a blow-up lie too far off for the rasteriser.
        placed: Floats = self.box.min + np.clip(shares, -100, 100) * self.box.size
        return placed


def _legend(sheet: _Sheet, lines: Sequence[Line]) -> None:
    x, y = float(sheet.width - _MARGIN), sheet.height - _HEAD * 0.6
    for label, item in reversed({item.label: item for item in lines if item.label}.items()):
        x -= _length(label) + _LETTER_HEIGHT + _KEY_LENGTH
        sheet.stroke([(x, y), (x + _KEY_LENGTH, y)], item.colour, item.width)
        sheet.text(x + _KEY_LENGTH + _LETTER_HEIGHT, y - _LETTER_HEIGHT / 2, label)
        x -= _KEY_LENGTH


def _padded(series: Sequence[Floats]) -> _Span:
    known = np.concatenate([np.empty(0), *series])
    known = np.clip(known[np.isfinite(known)], -1e300, 1e300)
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    size = max(-low, high)
    margin = 0.05 * (high - low if high - low > 1e-12 * size + 1e-100 else max(size, 1))
    return low - margin, high + margin


def _ticks(span: _Span, max_count: float) -> _Ticks:
    """Round values within the span, all written with as many decimals as any needs."""
    values = MaxNLocator(max(int(max_count), 2), steps=[1, 2, 2.5, 5, 10]).tick_values(*span)
    step, size = values[1] - values[0], max(map(abs, span))
    decimals = -math.floor(math.log10(step) + 1e-6)
    decimals += round(step * 10.0**decimals, 1) == 2.5
    digits = max(decimals + math.floor(math.log10(size)), 0)
    form = f"z.{max(decimals, 0)}f" if 1e-4 < size < 1e6 else f"z.{digits}e"
    inside = (float(value) for value in values if span[0] <= value <= span[1])
    return {value: format(value, form).replace("-", "\N{MINUS SIGN}") for value in inside}
