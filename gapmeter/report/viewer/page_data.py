"""Takes as the data of a page, in a size that does not grow with the logs."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.report.viewer.figure import figure_data
from gapmeter.report.viewer.layout import family
from gapmeter.report.viewer.packing import Packer
from gapmeter.report.viewer.takes import EFFORTS, Chart, Poses, Take
from gapmeter.report.viewer.thinning import extremes, thinned
from gapmeter.simulators.model.mechanism import Mechanism

# Of all takes together. A number takes under 2 bytes of a page, or 3 if it is pure noise.
_MAX_NUMBERS = 1_300_000
# Any further takes are shown only if there is room for all of them whole.
_MIN_TAKES = 3
_TIME_BITS, _PLACE_BITS, _POSITION_BITS, _EFFORT_BITS = 29, 20, 16, 12
# In metres or radians. A replay that gets further has blown up.
_FARTHEST = 1e4


def page_data(mechanism: Mechanism, takes: Sequence[Take]) -> dict[str, object]:
    widths = [_width(mechanism, take) for take in takes]
    sizes = [width * len(take.time) for width, take in zip(widths, takes, strict=True)]
    count = max(sum(total <= _MAX_NUMBERS for total in accumulate(sizes)), _MIN_TAKES)
    packer, shown, room = Packer(), [], _MAX_NUMBERS
    for place, take in enumerate(takes[:count]):
        # Each may take half of the room that is left, or more if the later ones leave it.
        share = max(room // 2, room - sum(sizes[place + 1 : count]))
        room -= min(share, sizes[place])
        is_whole = sizes[place] <= share
        # A thinned line has its least and greatest values too.
        rows = len(take.time) if is_whole else share // (3 * widths[place])
        shown.append(_take_data(take, thinned(take.time, take.moment, rows), packer))
    return {"figure": figure_data(mechanism, packer), "takes": shown, **packer.packed()}


def _width(mechanism: Mechanism, take: Take) -> int:
    """About how many numbers a row has. A joint's line and its part in a pose are stored once."""
    lines = [line for chart in take.charts for line in chart.lines]
    robots = 1 + len({line.variant for line in lines} - {""})
    unplotted = set(mechanism.joint_names) - {chart.owner for chart in take.charts}
    return 1 + len(lines) + robots * (len(unplotted) + 7 * len(mechanism.bodies))


def _take_data(take: Take, time: Floats, packer: Packer) -> dict[str, object]:
    def chart_data(chart: Chart) -> dict[str, object]:
        is_effort = (chart.quantity, chart.unit) in EFFORTS.values()
        lines, bits = [], _EFFORT_BITS if is_effort else _POSITION_BITS
        for line in chart.lines:
            series = [line.at(time), *(extremes(line, time) if len(time) < len(take.time) else ())]
            places = [packer.add(own.clip(*chart.bounds), bits) for own in series]
            lines.append({"role": line.role, "variant": line.variant, "series": places})
        names = {"title": chart.title, "unit": chart.unit, "family": family(chart)}
        return {**names, "colours": chart.owner if chart.colours else None, "lines": lines}

    def poses_data(poses: Poses) -> dict[str, object]:
        joints, bodies = (np.where(np.abs(own) < _FARTHEST, own, np.nan) for own in poses)
        return {
            "joints": [packer.add(own, _POSITION_BITS) for own in joints.T],
            "bodies": [
                [packer.add(own, _PLACE_BITS) for own in body] for body in bodies.transpose(1, 2, 0)
            ],
        }

    return {
        "name": take.name,
        "time": packer.add(time, _TIME_BITS),
        "moment": take.moment,
        "event": take.event,
        "closeUp": take.close_up,
        "remark": take.remark,
        "real": take.real,
        "hasScene": take.has_scene,
        "isThinned": len(time) < len(take.time),
        "groups": [list(map(chart_data, group)) for group in take.groups],
        "variants": [
            {"name": name, "robots": list(map(poses_data, robots))}
            for name, robots in take.poses(time).items()
        ],
    }
