"""A log's positions beside its commands, joint by joint, with the findings named."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D

from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Recording, split_channel
from gapmeter.reports.canvas import ORANGE, REAL, RED, as_png, new_figure, short_name, thinned

_MAX_PANELS = 24
_STYLES = {"target": (f"{ORANGE}b0", 1.0, "steps-post"), "position": (REAL, 0.8, "default")}


def log_plot(run: Recording, findings: Sequence[Finding]) -> bytes:
    """The last panel has the time between rows."""
    joints = list(dict.fromkeys(o for o, q in map(split_channel, run.channels) if q in _STYLES))
    marks: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        owners = dict.fromkeys(split_channel(name)[0].casefold() for name in finding.channels)
        is_common = finding.kind in ("clock", "dropout") and 2 * len(owners) > len(joints)
        for owner in ([""] if is_common else owners) if run.name in finding.runs else ():
            marks[owner].append(finding)
    shown = set(sorted(joints, key=lambda joint: not marks[joint.casefold()])[: _MAX_PANELS - 1])
    panels = [*(joint for joint in joints if joint in shown), ""]
    origin = min(float(channel.time[0]) for channel in run.channels.values())
    columns = min(len(panels), 3 if len(panels) > 4 else 2)
    lines = math.ceil(len(panels) / columns)
    with new_figure(0.8 + lines * (1.45 if lines > 1 else 2.2)) as figure:
        grid = figure.subplots(lines, columns, sharex=True, squeeze=False)
        for axes, joint in zip(grid.flat, panels, strict=False):
            for quantity, (colour, width, style) in _STYLES.items():
                if channel := run.channels.get(f"{joint}.{quantity}"):
                    points = thinned(channel.time - origin, channel.values)
                    axes.plot(*points, color=colour, lw=width, drawstyle=style)
            own = marks[joint.casefold()]
            axes.set_title(short_name(joint) or "time between rows, ms", loc="left")
            kinds = ", ".join(dict.fromkeys(finding.kind for finding in own))
            axes.set_title(kinds, loc="right", color=RED if any(f.stops for f in own) else "grey")
        time = max((channel.time for channel in run.channels.values()), key=len)
        steps = grid.flat[len(panels) - 1]
        steps.plot(*thinned(time[1:] - origin, 1e3 * np.diff(time)), color="grey", lw=0.8)
        steps.set_ylim(0, 1.2e3 * np.diff(time).max(initial=1e-6))
        for axes in grid.flat[len(panels) :]:
            axes.set_visible(False)
        for axes in grid.flat[max(len(panels) - columns, 0) : len(panels)]:
            axes.tick_params(labelbottom=True)
        figure.supxlabel("time, s", fontsize=9)
        keys = [Line2D([], [], color=style[0], label=name) for name, style in _STYLES.items()]
        figure.legend(handles=keys, loc="outside upper right", ncols=2)
        return as_png(figure)
