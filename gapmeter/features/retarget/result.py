"""An animal's motion as a robot's, and how well the robot's toes follow it."""

from dataclasses import dataclass, field

from gapmeter.core.arrays import Flags, Floats

_ARRAY = {"json": False}


@dataclass(frozen=True)
class RetargetedLeg:
    """`toe_error` is the farthest from its target, and `slide` the most in one stance, in m."""

    name: str
    toe: str
    joints: tuple[str, ...]
    toe_error: float
    slide: float
    stances: int
    stance_share: float


@dataclass(frozen=True, eq=False)
class Retargeting:
    """Arrays have a row for each frame. The clip starts over the origin, facing along x.

    Attributes:
        start: In the capture's seconds. Likewise `end`.
        up: The capture's axis that points up, such as "+y".
        scale: The robot's metres for one unit of the capture.
        speed: The base's mean over the ground, in m/s.
        points: The capture's point for each landmark.
        position: Of the base. Its `orientation` is w, x, y, z.
        angles: Of the `joints`.
        targets: (frames, 4, 3), for the toes' centres, in the order of `legs`. `toes` are reached.
        stance: (frames, 4), whether each toe stands.
    """

    robot: str
    capture: str
    start: float
    end: float
    rate: float
    up: str
    scale: float
    speed: float
    points: dict[str, str]
    legs: tuple[RetargetedLeg, ...]
    joints: tuple[str, ...]
    position: Floats = field(repr=False, metadata=_ARRAY)
    orientation: Floats = field(repr=False, metadata=_ARRAY)
    angles: Floats = field(repr=False, metadata=_ARRAY)
    targets: Floats = field(repr=False, metadata=_ARRAY)
    toes: Floats = field(repr=False, metadata=_ARRAY)
    stance: Flags = field(repr=False, metadata=_ARRAY)
    notes: tuple[str, ...] = ()
