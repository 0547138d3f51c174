"""A run's path over the Barkour course, and where its collision shapes touch the jump board."""

from collections.abc import Mapping

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.recordings.recording import POSITION, QUATERNION, Channel
from gapmeter.simulators.kinematics import in_body_frame, robot_shapes, shape_corners
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.tasks.barkour import BasePath
from gapmeter.tasks.barkour_course import BOARD

TOUCHED = "touched"
# Engines hold a resting foot up to a few millimetres off the ground.
TOUCH_HEIGHT = 0.003
# In seconds, about the least that a running foot stays down; and in metres, how far a leg reaches.
_SHORTEST_STANCE, _LEG_REACH = 0.11, 0.5
_POINTS_AT_ONCE = 1_000_000
POSE = tuple(f"base.{part}" for part in (*POSITION, *QUATERNION))
Span = tuple[float, float]


def base_path(
    run: str,
    mechanism: Mechanism | None,
    channels: Mapping[str, Channel],
    span: Span = (-np.inf, np.inf),
) -> BasePath:
    """The base's path on its own stamps, within a span of time."""
    x, touched = channels["base.x"].between(*span), _board_touched(mechanism, channels, span)
    z = channels["base.z"].at(x.time) if "base.z" in channels else None
    return BasePath(run, x.time, x.values, channels["base.y"].at(x.time), touched, z)


def _board_touched(
    mechanism: Mechanism | None, channels: Mapping[str, Channel], span: Span
) -> bool | None:
    """Use the run's `touched` channel, or else kinematics. None if neither can tell."""
    if TOUCHED in channels:
        flags = channels[TOUCHED].between(*span).values
        return bool(flags.any()) if len(flags) else None
    if mechanism is None or (times := times_on_board(mechanism, channels)) is None:
        return None
    if ((span[0] <= times) & (times <= span[1])).any():
        return True
    return False if _is_sampled_densely(channels, _needed(mechanism), span) else None


def _needed(mechanism: Mechanism) -> list[str]:
    return [*POSE, *(f"{joint}.position" for joint in mechanism.joint_names)]


def _is_sampled_densely(channels: Mapping[str, Channel], names: list[str], span: Span) -> bool:
    """Whether the rows are too close for a step to hide in, whenever the base is by the board."""
    x = channels["base.x"].between(*span)
    offsets = np.column_stack([x.values, channels["base.y"].at(x.time)]) - BOARD.centre
    sides = np.sign(offsets) * (abs(offsets) > np.add(BOARD.half_widths, _LEG_REACH))
    is_by = (sides[:-1] * sides[1:] <= 0).all(axis=1)
    for name in names:
        time = np.r_[-np.inf, channels[name].time, np.inf]
        during = np.searchsorted(time, (x.time[:-1] + x.time[1:])[is_by] / 2)
        if (time[during] - time[during - 1] > _SHORTEST_STANCE).any():
            return False
    return True


def times_on_board(mechanism: Mechanism, channels: Mapping[str, Channel]) -> Floats | None:
    """The stamps at which the robot touches the board. None without all shapes and states."""
    shapes = robot_shapes(mechanism)
    if (
        not shapes
        or mechanism.stand_ins
        or any(name not in channels for name in _needed(mechanism))
    ):
        return None
    time = channels["base.x"].time
    corners = np.vstack([shape.corners() for shape in shapes])
    reach = 2 * np.linalg.norm(in_body_frame(mechanism, 0, corners), axis=1).max() + 1
    away = np.hypot(
        channels["base.x"].values - BOARD.centre[0], channels["base.y"].at(time) - BOARD.centre[1]
    )
    time, touching = time[away < reach], [np.empty(0)]
    for part in np.array_split(time, len(time) * len(corners) // _POINTS_AT_ONCE + 1):
        if len(part):
            points = lowest_points_at(mechanism, channels, part)
            is_over = (abs(points[..., :2] - BOARD.centre) <= BOARD.half_widths).all(axis=-1)
            is_down = points[..., 2] <= BOARD.height + TOUCH_HEIGHT
            touching.append(part[(is_over & is_down).any(axis=1)])
    return np.concatenate(touching)


def lowest_points_at(mechanism: Mechanism, channels: Mapping[str, Channel], time: Floats) -> Floats:
    place = np.column_stack([channels[name].at(time) for name in POSE[:3]])
    turned_at = channels[POSE[3]].time
    turns = quaternions.continuous(np.column_stack([channels[n].at(turned_at) for n in POSE[3:]]))
    turn = np.column_stack([np.interp(time, turned_at, part) for part in turns.T])
    angles = [channels[f"{joint}.position"].at(time) for joint in mechanism.joint_names]
    return lowest_points(mechanism, place, turn, np.reshape(angles, (len(angles), len(time))).T)


def lowest_points(mechanism: Mechanism, place: Floats, turn: Floats, angles: Floats) -> Floats:
    """The lowest point under each shape's corners in the world, as (rows, points, 3)."""
    corners, radii = shape_corners(mechanism, angles)
    local = in_body_frame(mechanism, 0, corners)
    points: Floats = place[:, None] + local @ quaternions.to_matrix(quaternions.normalised(turn)).mT
    points[..., 2] -= radii
    return points
