"""The waypoints through each obstacle and around it. No detour passes all of its gates."""

import numpy as np

from gapmeter.tasks.barkour_course import (
    A_FRAME,
    END,
    END_TABLE,
    JUMP,
    RAMP_LENGTH,
    START,
    WEAVE,
    Place,
    by_the_ramp,
)

# Midway between the A-frame's side and the board's corner.
_LANE = 0.85
_BELOW_THE_RAMP = by_the_ramp(-0.55)
_THROUGH: dict[str, list[Place]] = {
    START: [(1.2, -0.42), (1.5, -0.38)],
    WEAVE: [
        *[(1.8, -0.36), (2.1, -0.6), (2.35, -0.85), (2.62, -0.85), (2.85, -0.6), (3.05, -0.36)],
        *[(3.35, -0.36), (3.5, -0.6), (3.65, -0.84), (3.92, -0.84), (4.05, -0.6), (4.18, -0.35)],
        *[(4.55, -0.35), (4.68, -0.8)],
    ],
    A_FRAME: [(4.65, -1.0), _BELOW_THE_RAMP, by_the_ramp(RAMP_LENGTH + 0.4)],
    JUMP: [(1.25, -4.5), (3.3, -4.5)],
    END: [END_TABLE.centre],
}
_AROUND: dict[str, list[Place]] = {
    START: [],
    WEAVE: [*((x, -0.15) for x in np.arange(1.9, 4.7, 0.3).tolist()), (4.75, -0.8)],
    A_FRAME: [(4.75, -1.6), by_the_ramp(0, _LANE)],
    JUMP: [(1.2, -4.4), by_the_ramp(RAMP_LENGTH, _LANE), by_the_ramp(2.2, _LANE), (4.5, -3.2)],
    END: [(3.86, -4.5)],  # Past the jump's last gate, and short of the table.
}


def through(obstacle: str, start: Place) -> list[Place]:
    if obstacle == JUMP:  # The run-up is from the west, whichever side of the A-frame it is on.
        is_beside = start[0] > 2
        approach = [by_the_ramp(RAMP_LENGTH + 0.1, _LANE)] if is_beside else [(0.85, -4.2)]
        return approach + _THROUGH[JUMP]
    return _THROUGH[obstacle]


def around(obstacle: str, start: Place) -> list[Place]:
    """The weave and the jump run along x, so their detours are joined at the next waypoint."""
    waypoints = _AROUND[obstacle]
    if obstacle in (WEAVE, JUMP):
        return [place for place in waypoints[:-1] if place[0] > start[0]] + waypoints[-1:]
    return [] if obstacle == END and start[1] > -4 else waypoints


def retreat(obstacle: str, start: Place, heading: float) -> list[Place]:
    """The waypoints along which a stuck robot walks backwards."""
    if obstacle == A_FRAME:
        return [_BELOW_THE_RAMP]
    distance = 0.8 if obstacle == END else 0.35
    return [(start[0] - distance * np.cos(heading), start[1] - distance * np.sin(heading))]
