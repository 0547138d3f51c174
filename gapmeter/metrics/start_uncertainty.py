"""How far off a window's start state may be, and the same window from other starts.

A shift of a start has each joint's position, then each one's speed, and then for a floating base
its position, a turn in its own frame, its velocity and its spin.
"""

from dataclasses import replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.metrics.noise import noise_level
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.segments import Segment
from gapmeter.playback.start_state import has_usable_velocity
from gapmeter.recordings.recording import ANGULAR, LINEAR, POSITION, Channel

# Of what the observer finds, in SI units: a joint's position and speed, and the base's.
_OF_JOINTS = (0.01, 0.1)
_OF_BASE = (0, 0, 0.002, 0, 0, 0, *[0.05] * 3, *[0.1] * 3)


def unlogged(run: AlignedRun) -> Floats:
    """The uncertainty in each part of a shift that a walking robot's log lacks, and else 0."""
    joints, base = _logged(run)
    is_missing = [own is None for own in (*joints, *base)]
    deviations = np.r_[np.repeat(_OF_JOINTS, len(run.channels)), _OF_BASE[: len(base)]]
    return np.asarray(deviations * is_missing * bool(base and run.scored.any() and not run.is_hung))


def start_deviations(run: AlignedRun) -> Floats:
    """Those, and the noise of all that is logged."""
    joints, base = _logged(run)
    noise = [0 if own is None else noise_level(own.time, own.values) for own in (*joints, *base)]
    return np.asarray(unlogged(run) + noise)


def shifted(segment: Segment, shift: Floats) -> Segment:
    if not shift.any():
        return segment
    joints = len(segment.position)
    position, velocity, of_base = np.split(shift, [joints, 2 * joints])
    pose, twist = segment.pose.copy(), segment.twist.copy()
    if len(of_base):
        turn = quaternions.from_rotation_vector(of_base[3:6])
        pose[0] = np.r_[pose[0, :3] + of_base[:3], quaternions.multiply(pose[0, 3:], turn)]
        twist[0] += of_base[6:]
    position, velocity = segment.position + position, segment.velocity + velocity
    return replace(segment, position=position, velocity=velocity, pose=pose, twist=twist)


def _logged(run: AlignedRun) -> tuple[list[Channel | None], list[Channel | None]]:
    """The channel behind each part of a shift: those of the joints, and those of the base."""
    joints = [own.get("position") for own in run.channels]
    for own in run.channels:
        joints.append(own["velocity"] if "position" in own and has_usable_velocity(own) else None)
    if not (run.bodies and (log := run.bodies[0]).name == "base"):
        return joints, []
    turns: list[Channel | None] = [None] * 3
    if len(log.time) > 1:
        steps = quaternions.rotation_between(log.orientation[:-1], log.orientation[1:])
        turns = [Channel(log.time[1:], own) for own in steps.cumsum(axis=0).T]
    place, speeds = ([log.channels.get(x) for x in own] for own in (POSITION, LINEAR + ANGULAR))
    return joints, [*place, *turns, *speeds]
