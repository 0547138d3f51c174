"""The Barkour course (Caluwaerts and others, 2023), in metres, with z up and the floor at zero."""

import math
from itertools import pairwise
from typing import NamedTuple

Place = tuple[float, float]
Gate = tuple[Place, Place]


class Obstacle(NamedTuple):
    """`size` is the nominal length of a path through it, which earns its share of the time."""

    title: str
    size: float
    gates: tuple[Gate, ...]


class Slab(NamedTuple):
    """A level box on the floor."""

    centre: Place
    half_widths: Place
    height: float


START, WEAVE, A_FRAME = "start-table", "weave-poles", "a-frame"
JUMP, END = "broad-jump", "end-table"
CORNERS = (0.0, -5.0), (5.0, 0.0)
POLES = (1.7, -0.7), (2.5, -0.5), (3.2, -0.7), (3.8, -0.5), (4.3, -0.7)
START_TABLE = Slab((0.5, -0.5), (0.5, 0.5), 0.1)
END_TABLE = Slab((4.5, -4.5), (0.5, 0.5), 0.1)
BOARD = Slab((2.75, -4.5), (0.25, 0.5), 0.001)

_WEAVE_ENDS = (1.7, 0.0), *POLES, (5.0, -0.7)
_RAMP_GATES = (
    ((4.35, -2.0), (3.65, -1.1)),
    ((2.92, -3.0), (2.22, -2.1)),
    ((1.5, -4.0), (0.8, -3.1)),
)
OBSTACLES = {
    START: Obstacle("start table", 1, (((1.4, 0.0), (1.4, -0.7)),)),
    WEAVE: Obstacle("weave poles", 6, tuple(pairwise(_WEAVE_ENDS))),
    A_FRAME: Obstacle("A-frame", 6, _RAMP_GATES),
    JUMP: Obstacle("broad jump", 4, (((1.7, -4.0), (1.7, -5.0)), ((3.7, -4.0), (3.7, -5.0)))),
    END: Obstacle("end table", 1, (((4.1, -4.0), (4.1, -5.0)),)),
}

# Only the A-frame's slope is published. Its feet are put at the middles of its outer gates.
RAMP_FEET = (4.0, -1.55), (1.15, -3.55)
RAMP_SLOPE, RAMP_WIDTH = math.radians(30), 1.1
RAMP_LENGTH = math.dist(*RAMP_FEET)
RIDGE_HEIGHT = RAMP_LENGTH / 2 * math.tan(RAMP_SLOPE)
RAMP_HEADING = math.atan2(RAMP_FEET[1][1] - RAMP_FEET[0][1], RAMP_FEET[1][0] - RAMP_FEET[0][0])


def from_ramp_frame(along: float, left: float = 0.0) -> Place:
    """A place measured from the A-frame's first foot, facing up the ramp."""
    (x, y), cosine, sine = RAMP_FEET[0], math.cos(RAMP_HEADING), math.sin(RAMP_HEADING)
    return x + along * cosine - left * sine, y + along * sine + left * cosine
