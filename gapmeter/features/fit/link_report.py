"""The many fitted values of several links, in a sentence."""

import math
from collections import defaultdict
from collections.abc import Mapping

from gapmeter.core.names import listing
from gapmeter.report.wording import number
from gapmeter.simulators.link_inertia import CENTER
from gapmeter.sysid.results import FittedParameter

_MAX_NAMED = 3
# In metres. Less is no news about a robot.
_LEAST_SHIFT = 1e-4


def link_change(values: Mapping[str, FittedParameter]) -> str | None:
    """What the change amounts to. None unless all the values are of links, and of several."""
    links: dict[str, dict[str, FittedParameter]] = defaultdict(dict)
    for name, own in values.items():
        if own.tied_as or not name.startswith("link."):
            return None
        link, _, kind = name.removeprefix("link.").rpartition(".")
        links[link][kind] = own
    if len(links) < 2:
        return None
    masses = [(link, own["mass"]) for link, own in links.items() if "mass" in own]
    masses.sort(key=lambda pair: -abs(pair[1].value - pair[1].start))
    moved = [
        f"{link} {number(own.start)} → {number(own.value, own.unit)}"
        for link, own in masses[:_MAX_NAMED]
        if number(own.start) != number(own.value)
    ]
    parts = [f"the mass moves most in {', '.join(moved)}"] if moved else []
    if moved and any(own.identifiable is False for _, own in masses[: len(moved)]):
        parts[0] += ", though the runs do not determine each alone"
    shift, link = max(
        (math.hypot(*(own[kind].value - own[kind].start for kind in CENTER if kind in own)), link)
        for link, own in links.items()
    )
    if shift >= _LEAST_SHIFT:
        parts.append(f"a centre of mass moves by up to {number(1e3 * shift, 'mm')}, in {link}")
    return "; ".join(parts) or f"the inertias of {listing(links, _MAX_NAMED)} change"
