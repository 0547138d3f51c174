"""A log's positions beside its commands, joint by joint, with the findings named."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Recording, split_channel
from gapmeter.report.canvas import ORANGE, REAL, RED, short_name

_MAX_PANELS = 24
_STYLES = {"target": (f"{ORANGE}b0", 1.0), "position": (REAL, 0.8)}


def log_plot(run: Recording, findings: Sequence[Finding]) -> bytes:
    """The last panel has the time between rows."""
    from gapmeter.report.panels import Line, Panel, line, panels_png

    joints = list(dict.fromkeys(o for o, q in map(split_channel, run.channels) if q in _STYLES))
    marks: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        owners = dict.fromkeys(split_channel(name)[0].casefold() for name in finding.channels)
        is_common = finding.kind in ("clock", "dropout") and 2 * len(owners) > len(joints)
        for owner in ([""] if is_common else owners) if run.name in finding.runs else ():
            marks[owner].append(finding)
    shown = set(sorted(joints, key=lambda joint: not marks[joint.casefold()])[: _MAX_PANELS - 1])
    origin = min(float(channel.time[0]) for channel in run.channels.values())

    def lines_of(joint: str) -> Iterator[Line]:
        for quantity, style in _STYLES.items():
            if channel := run.channels.get(f"{joint}.{quantity}"):
                item = line(channel.time - origin, channel.values, *style, quantity)
                if quantity == "target":  # Each holds until the next.
                    time, values = item.time.repeat(2)[1:], item.values.repeat(2)[:-1]
                    item = replace(item, time=time, values=values)
                yield item

    def panel(
        title: str, joint: str, lines: list[Line], limits: tuple[float, float] | None
    ) -> Panel:
        own = marks[joint.casefold()]
        kinds = ", ".join(dict.fromkeys(finding.kind for finding in own))
        return Panel(title, lines, limits, kinds, RED if any(f.stops for f in own) else "grey")

    panels = [panel(short_name(j), j, [*lines_of(j)], None) for j in joints if j in shown]
    time = max((channel.time for channel in run.channels.values()), key=len)
    steps = line(time[1:] - origin, 1e3 * np.diff(time), "grey", 0.8)
    panels.append(
        panel("time between rows, ms", "", [steps], (0, 1.2 * steps.values.max(initial=1e-3)))
    )
    return panels_png(panels, min(len(panels), 3 if len(panels) > 4 else 2))
