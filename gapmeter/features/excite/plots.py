"""One period of a periodic plan beside its limits, as PNG bytes."""

from itertools import cycle

import numpy as np

from gapmeter.features.excite.dry_run import DryRun
from gapmeter.features.excite.result import PeriodicMotion
from gapmeter.report.canvas import REAL, SERIES, add_legend, as_png, new_figure, short_name

_STROKES = [(colour, dashes) for dashes in ("-", "--", ":") for colour in SERIES]


def period_plot(motion: PeriodicMotion, dry_run: DryRun) -> bytes:
    position, *others = motion.curves
    time = np.linspace(0, motion.period, len(position), endpoint=False)
    uses = dry_run.joints.values()
    limits = [[use.speed_limit, use.acceleration_limit, use.torque_limit] for use in uses]
    shares = 100 * np.array(others) / np.array(limits, float).T[:, None]
    labels = [f"{what}, % of limit" for what in ("speed", "acceleration", "|torque|")]
    with new_figure(7.6) as figure:
        rows = figure.subplots(4, sharex=True)
        for axes, curves, label in zip(
            rows, [position, *shares], ["position, rad or m", *labels], strict=True
        ):
            for name, curve, (colour, dashes) in zip(dry_run.joints, curves.T, cycle(_STROKES)):
                axes.plot(time, curve, color=colour, ls=dashes, lw=1.2, label=short_name(name))
            axes.set_ylabel(label)
        for axes, ends in zip(rows[1:], [(-100, 100), (-100, 100), (100,)], strict=True):
            axes.hlines(ends, 0, motion.period, color=REAL, lw=0.8)
        rows[-1].set(xlabel="time, s", xlim=(0, motion.period), ylim=(0, 105))
        add_legend(figure, rows[0])
        return as_png(figure)
