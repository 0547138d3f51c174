"""Which charts stand side by side, and which share a scale. Only the joints' names tell."""

import re
from collections.abc import Collection, Mapping, Sequence

from gapmeter.report.viewer.takes import Chart

_LEFT = re.compile("left|Left|LEFT|l|L")
_RIGHT = {"left": "right", "Left": "Right", "LEFT": "RIGHT", "l": "r", "L": "R"}
_LIMB = re.compile(
    r"left|right|front|rear|hind|back|(?<![a-z])([fmrhb]?[lr]|[lr][fmrhb])(?![a-z])", re.IGNORECASE
)


def side_by_side(charts: Mapping[str, Sequence[Chart]]) -> list[list[Chart]]:
    """A group for each joint in the order given, or for a left one and its right one, in turn."""
    pairs = {name: (name, right) for name in charts if (right := _right_of(name, charts))}
    pairs |= {pair[1]: pair for pair in pairs.values()}
    groups = []
    for names in dict.fromkeys(pairs.get(name, (name,)) for name in charts):
        own = [chart for name in names for chart in charts[name]]
        quantities = [chart.quantity for chart in own]
        groups.append(sorted(own, key=lambda chart: quantities.index(chart.quantity)))
    return groups


def family(chart: Chart) -> str:
    """What the charts of like joints, such as all the knees, have in common."""
    return f"{_LIMB.sub('', chart.owner)} {chart.unit}"


def _right_of(name: str, names: Collection[str]) -> str | None:
    mirrored = (name[: x.start()] + _RIGHT[x[0]] + name[x.end() :] for x in _LEFT.finditer(name))
    return next((other for other in mirrored if other in names), None)
