"""Both fits' values with their intervals, as PNG bytes."""

import math

from gapmeter.features.diff.result import Reading, ValueDiff
from gapmeter.report.canvas import BLUE, RED, as_png, axis_label, new_figure, short_name

_GREY, _COLUMNS = "#6b7280", 2


def values_plot(kinds: dict[str, dict[str, ValueDiff]]) -> bytes:
    """A panel for each kind and unit, with a line for each of its parts."""
    from matplotlib.lines import Line2D

    panels = list(kinds.items())
    rows = [panels[start : start + _COLUMNS] for start in range(0, len(panels), _COLUMNS)]
    heights = [0.3 * max(len(parts) for _, parts in row) + 0.2 for row in rows]
    with new_figure(0.4 + sum(heights) + 0.6 * len(rows)) as figure:
        grid = figure.add_gridspec(len(rows), min(len(panels), _COLUMNS), height_ratios=heights)
        for place, (kind, parts) in enumerate(panels):
            axes = figure.add_subplot(grid[divmod(place, _COLUMNS)])
            readings = [x for own in parts.values() for x in (own.old, own.new) if x]
            ends = [0, *(x for own in readings for x in (own.value, own.low, own.high) if x)]
            ends = [end for end in ends if math.isfinite(end)]
            room = 0.05 * (max(ends) - min(ends)) or 1
            left, right = min(ends) - room, max(ends) + room
            for line, own in enumerate(parts.values()):
                drawn = (own.old, -0.17, _GREY), (own.new, 0.17, RED if own.moved else BLUE)
                for reading, offset, colour in drawn:
                    if reading:
                        height, (span, style) = line + offset, _bar(reading, left, right)
                        axes.plot(span, [height] * 2, style, color=colour, lw=1.6)
                        axes.plot(reading.value, height, "o", color=colour, ms=3.5)
            axes.set_yticks(range(len(parts)), [short_name(name) for name in parts])
            for label, own in zip(axes.get_yticklabels(), parts.values(), strict=True):
                label.set(**{"color": RED, "fontweight": "bold"} if own.moved else {})
            axes.set(xlim=(left, right), ylim=(len(parts) - 0.4, -0.6))
            axes.set_title(axis_label(kind, next(iter(parts.values())).unit), loc="left")
            axes.grid(axis="y", visible=False)
        colours = {"old": _GREY, "new": BLUE, "new, and moved": RED}
        marks = [Line2D([], [], marker="o", ms=3.5, color=own) for own in colours.values()]
        figure.legend(marks, colours, loc="outside upper right", ncols=len(marks))
        return as_png(figure)


def _bar(own: Reading, left: float, right: float) -> tuple[list[float], str]:
    """An open interval is dotted, and runs to the edge."""
    span = [left if own.low is None else own.low, right if own.high is None else own.high]
    return span, ":" if own.low is None or own.high is None else "-"
