"""The frame in which a payload is given."""

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.simulators.model.mechanism import Mechanism


def bearing_frame(mechanism: Mechanism, name: str | None) -> str:
    """By default that of the one link at the end of the arm."""
    if name is None:
        parents = {link.parent for link in mechanism.links}
        tips = [
            link.name
            for index, link in enumerate(mechanism.links)
            if index not in parents and mechanism.carriers[index] >= 0
        ]
        if len(tips) != 1:
            cure = f"Name the link or site that bears the payload with {option('frame')}"
            raise InputError(mechanism.source, f"has no single tip: {listing(tips, 12)}", cure)
        return tips[0]
    if mechanism.carriers[mechanism.frame(name, option("frame")).link] < 0:
        raise InputError(option("frame"), f"no joint moves {name}", "Name a frame on the arm")
    return name
