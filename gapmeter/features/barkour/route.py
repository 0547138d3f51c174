"""The waypoints through each obstacle and round it, and a file that replaces some of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gapmeter.core.settings import Section, read_settings
from gapmeter.tasks.barkour_course import (
    A_FRAME,
    CORNERS,
    END,
    END_TABLE,
    JUMP,
    OBSTACLES,
    RAMP_LENGTH,
    START,
    WEAVE,
    Place,
    from_ramp_frame,
)

MIN_SPEED, MAX_SPEED = 0.1, 5.0
# How far outside the course a waypoint may lie, in metres.
_OUTSKIRTS = 2.0
# Midway between the A-frame's side and the board's corner.
_LANE = 0.85
BELOW_THE_RAMP = from_ramp_frame(-0.55)


class Waypoint(NamedTuple):
    """The skill and speed hold on the way to it. By default they are the first and the plan's."""

    place: Place
    skill: str = ""
    speed: float | None = None


Route = Mapping[str, list[Waypoint]]


def _plain(*places: Place) -> list[Waypoint]:
    return [Waypoint(place) for place in places]


_THROUGH = {
    START: _plain((1.2, -0.42), (1.5, -0.38)),
    WEAVE: _plain(
        *[(1.8, -0.36), (2.1, -0.6), (2.35, -0.85), (2.62, -0.85), (2.85, -0.6), (3.05, -0.36)],
        *[(3.35, -0.36), (3.5, -0.6), (3.65, -0.84), (3.92, -0.84), (4.05, -0.6), (4.18, -0.35)],
        *[(4.55, -0.35), (4.68, -0.8)],
    ),
    A_FRAME: [
        *_plain((4.65, -1.0), BELOW_THE_RAMP),
        Waypoint(from_ramp_frame(RAMP_LENGTH + 0.4), "slope"),
    ],
    JUMP: [Waypoint((1.25, -4.5)), Waypoint((3.3, -4.5), "jump")],
    END: _plain(END_TABLE.centre),
}
# No detour passes all of its obstacle's gates.
_AROUND: dict[str, list[Place]] = {
    START: [],
    WEAVE: [*((x, -0.15) for x in np.arange(1.9, 4.7, 0.3).tolist()), (4.75, -0.8)],
    A_FRAME: [(4.75, -1.6), from_ramp_frame(0, _LANE)],
    JUMP: [
        (1.2, -4.4),
        from_ramp_frame(RAMP_LENGTH, _LANE),
        from_ramp_frame(2.2, _LANE),
        (4.5, -3.2),
    ],
    END: [(3.86, -4.5)],  # Past the jump's last gate, and short of the table.
}


def through(route: Route, obstacle: str, start: Place) -> list[Waypoint]:
    """The jump's run-up is from the west, whichever side of the A-frame the robot is on."""
    if obstacle == JUMP and start[0] > 2:
        beside = Waypoint(from_ramp_frame(RAMP_LENGTH + 0.1, _LANE))
        return [beside, *route.get(JUMP, _THROUGH[JUMP])]
    turn = _plain((0.85, -4.2)) if obstacle == JUMP else []
    return route.get(obstacle) or turn + _THROUGH[obstacle]


def around(obstacle: str, start: Place) -> list[Waypoint]:
    """The weave and the jump run along x, so their detours are joined at the next waypoint."""
    places = _AROUND[obstacle]
    if obstacle in (WEAVE, JUMP):
        return _plain(*(place for place in places[:-1] if place[0] > start[0]), places[-1])
    return [] if obstacle == END and start[1] > -4 else _plain(*places)


def read_route(path: Path) -> Route:
    keys = {name.replace("-", "_"): name for name in OBSTACLES}
    file, route = read_settings(path).allowing(*keys), {}
    for key in keys.keys() & file.entries:
        route[keys[key]] = [_waypoint(own) for own in file.sections(key)]
        if not route[keys[key]]:
            raise file.error(key, "has no waypoint", "Add one, or take the obstacle out")
    return route


def _waypoint(section: Section) -> Waypoint:
    section = section.allowing("at", "skill", "speed")
    (x, y), speed = section.numbers("at", 2, ()), section.optional_number("speed")
    (west, south), (east, north) = CORNERS
    if max(west - x, x - east, south - y, y - north) > _OUTSKIRTS:
        cure = f"Give metres, with x from {west:g} to {east:g} and y from {south:g} to {north:g}"
        raise section.error("at", "is far off the course", cure)
    if speed is not None and not MIN_SPEED <= speed <= MAX_SPEED:
        raise section.error("speed", f"{speed:g} m/s", f"Give {MIN_SPEED:g} to {MAX_SPEED:g}")
    return Waypoint((x, y), section.text("skill", ""), speed)
