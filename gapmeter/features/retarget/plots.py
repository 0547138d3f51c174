"""The toes' heights and paths in a retargeted clip, as PNG bytes."""

import numpy as np

from gapmeter.features.retarget.result import Retargeting
from gapmeter.report.canvas import SERIES, add_legend, as_png, new_figure


def motion_plot(result: Retargeting) -> bytes:
    time = np.linspace(result.start, result.end, len(result.angles))
    with new_figure(5.0) as figure:
        side, above = figure.subplots(2)
        side.plot(time, result.position[:, 2], color="gray", label="base")
        above.plot(*result.position[:, :2].T, color="gray")
        paths = zip(result.legs, result.toes.swapaxes(0, 1), result.stance.T, SERIES, strict=False)
        for leg, path, stands, colour in paths:
            side.plot(time, path[:, 2], color=colour, lw=1, label=leg.name)
            side.plot(time, np.where(stands, path[:, 2], np.nan), color=colour, lw=4)
            above.plot(*path[:, :2].T, color=colour, lw=0.6)
            above.plot(*path[stands, :2].T, "o", color=colour)
        side.set(xlabel="time in the capture, s", ylabel="height, m", ylim=(0, None))
        above.set(xlabel="x, m", ylabel="y, m", title="footprints")
        add_legend(figure, side)
        return as_png(figure)
