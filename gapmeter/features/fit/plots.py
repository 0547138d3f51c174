"""What a fit leaves unexplained, as PNG bytes."""

import math

from gapmeter.report.canvas import BLUE, REAL, add_legend, as_png, new_figure, short_name
from gapmeter.sysid.results import Band, Residuals


def residual_plot(residuals: Residuals, unit: str) -> bytes:
    with new_figure(max(2.8, 1.2 + 0.2 * len(residuals.joints))) as figure:
        by_frequency, by_speed = figure.subplots(1, 2, width_ratios=(3, 2))
        grid = [[band.rms for band in joint.by_frequency] for joint in residuals.joints.values()]
        image = by_frequency.imshow(grid, cmap="Blues", vmin=0, aspect="auto")
        by_frequency.set_yticks(range(len(grid)), [short_name(name) for name in residuals.joints])
        by_frequency.set_xticks(range(len(grid[0])), _band_labels(residuals.by_frequency))
        by_frequency.set_xlabel("frequency of the error, Hz")
        by_frequency.grid(visible=False)
        figure.colorbar(image, ax=by_frequency, label=f"RMS error, {unit}")
        places, errors = range(len(residuals.by_speed)), [band.rms for band in residuals.by_speed]
        by_speed.bar(places, errors, color=BLUE)
        by_speed.axhline(residuals.noise, color=REAL, ls=":", label="noise")
        by_speed.set_xticks(places, [f"{band.high:.2g}" for band in residuals.by_speed])
        by_speed.set(xlabel=f"fifths of joint speed, up to ({unit}/s)", ylabel=f"RMS error, {unit}")
        by_speed.grid(axis="x", visible=False)
        add_legend(figure, by_speed)
        return as_png(figure)


def _band_labels(bands: tuple[Band, ...]) -> list[str]:
    return [f"{b.low:g}–{b.high:g}" if math.isfinite(b.high) else f"{b.low:g}+" for b in bands]
