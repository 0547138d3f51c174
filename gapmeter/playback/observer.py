"""The part of a walking robot's start state that its log lacks, from the rows before that start.

The simulator runs up to the start in short rounds, and after each takes over what the log has. Its
contacts then settle the rest: the base's height and velocity, and any speed or joint that is not
logged. No later row is read, so a replay from there is a prediction.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats, Ints
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.body_start import ground_height, relief
from gapmeter.playback.jobs import Trace
from gapmeter.playback.passive_joints import keep_closed, on_loaded_springs, unlogged_springs
from gapmeter.playback.segments import Segment, lead_in, started_in, states_at
from gapmeter.playback.start_state import has_usable_velocity
from gapmeter.recordings.recording import ANGULAR, LINEAR, POSITION
from gapmeter.simulators.kinematics import (
    from_the_base,
    link_points,
    robot_corners,
    shape_corners,
)
from gapmeter.simulators.model.mechanism import Mechanism

# A joint's logged speed is noisy, and counts for this share beside the simulator's.
_LOGGED_SHARE = 0.5
# A speed also takes this share of what would have prevented the last round's error.
_SPEED_GAIN = 0.5
# When the joints are set, the base keeps the robot's momentum, but for this share of what would
# keep its feet from slipping. Real legs give and real speeds are noisy, so the feet count for less.
_FEET_SHARE = 0.2
# In metres: a point this near the ground stands on it.
_STANCE_HEIGHT = 0.002
_DIFFERENCE_SECONDS = 1e-4
_LANES_AT_ONCE = 256


class _State(NamedTuple):
    """As in a `Segment`, with a row for each lane. The base is the first body."""

    position: Floats
    velocity: Floats
    pose: Floats
    twist: Floats


def observed(
    mechanism: Mechanism,
    runs: Sequence[AlignedRun],
    segments: Sequence[Segment],
    replay: Callable[[list[Segment]], list[Trace]],
) -> list[Segment]:
    """The same segments. One with too few rows before it keeps the start that the legs suggest."""
    places, result = defaultdict(list), list(segments)
    leads = {run: lead_in(mechanism, runs[run]) for run in {own.run for own in segments}}
    for place, segment in enumerate(segments):
        if (lead := leads[segment.run]) and _first_row(runs[segment.run], segment) >= lead.stop:
            places[segment.run].append(place)
    for run, every in places.items():
        for first in range(0, len(every), _LANES_AT_ONCE):
            own = every[first : first + _LANES_AT_ONCE]
            found = _observe(mechanism, runs[run], [segments[n] for n in own], leads[run], replay)
            for place, segment in zip(own, found, strict=True):
                result[place] = segment
    return result


def _first_row(run: AlignedRun, segment: Segment) -> int:
    return int(run.track.time.searchsorted(segment.start))


def _observe(
    mechanism: Mechanism,
    run: AlignedRun,
    segments: list[Segment],
    lead: range,
    replay: Callable[[list[Segment]], list[Trace]],
) -> list[Segment]:
    time, rows = run.track.time, np.array([_first_row(run, own) for own in segments]) - lead.stop
    state = guess = _State(*states_at(mechanism, run, run.stamps[rows]))
    if unlogged_springs(mechanism, run).any():
        instants = [
            replace(own, start=time[row], duration=0.0, rows=range(row, row + 1))
            for own, row in zip(started_in(segments, state), rows, strict=True)
        ]
        torque = np.nan_to_num([np.asarray(own.effort)[0] for own in replay(instants)])
        state.position[:], state.pose[:] = on_loaded_springs(
            mechanism, run, state.position, state.pose, torque
        )
    is_lost = np.zeros(len(segments), bool)
    for _ in lead:
        ends = rows + lead.step
        rounds = [
            replace(own, start=time[row], duration=time[end] - time[row], rows=range(end, end + 1))
            for own, row, end in zip(started_in(segments, state), rows, ends, strict=True)
        ]
        traces = replay(rounds)
        state = _State(*(np.array([getattr(own, x)[0] for own in traces]) for x in _State._fields))
        is_lost |= [own.diverged_after is not None for own in traces]
        for part, sound in zip(state, guess, strict=True):
            part[is_lost] = sound[is_lost]
        state = _corrected(mechanism, run, state, run.stamps[ends], time[ends] - time[rows])
        rows = ends
    for lane, segment in enumerate(segments):  # A passive body starts as it was logged.
        state.pose[lane, 1:], state.twist[lane, 1:] = segment.pose[1:], segment.twist[1:]
    pairs = zip(segments, started_in(segments, state), is_lost, strict=True)
    return [old if lost else new for old, new, lost in pairs]


def _corrected(
    mechanism: Mechanism, run: AlignedRun, simulated: _State, stamps: Floats, seconds: Floats
) -> _State:
    """With what the log has at those stamps, which end rounds of that many seconds."""
    simulated.pose[..., 3:] = quaternions.normalised(simulated.pose[..., 3:])
    state, gain = _State(*(part.copy() for part in simulated)), _SPEED_GAIN / seconds
    for joint, logged in enumerate(run.channels):
        if "position" in logged:
            state.position[:, joint] = logged["position"].at(stamps)
            state.velocity[:, joint] += gain * (state.position - simulated.position)[:, joint]
            if has_usable_velocity(logged):
                error = logged["velocity"].at(stamps) - state.velocity[:, joint]
                state.velocity[:, joint] += _LOGGED_SHARE * error
    keep_closed(mechanism, run, simulated[:2], state[:2])
    log, pose, twist = run.bodies[0], state.pose[:, 0], state.twist[:, 0]
    if len(log.time):
        between = quaternions.tilt_between if log.is_tilt_only else quaternions.rotation_between
        turn = between(pose[:, 3:], log.orientation_at(stamps))
        pose[:, 3:] = quaternions.multiply(pose[:, 3:], quaternions.from_rotation_vector(turn))
        twist[:, 3:] += gain[:, None] * turn
    if ANGULAR[0] in log.channels:
        twist[:, 3:] = np.transpose([log.channels[name].at(stamps) for name in ANGULAR])

    corners, radii = shape_corners(mechanism, simulated.position)
    corners = from_the_base(mechanism, simulated.pose[:, 0, 3:], corners)
    heights = corners[..., 2] - radii - relief(mechanism, corners + simulated.pose[:, :1, :3])
    stands = heights + pose[:, 2:3] < ground_height(mechanism) + _STANCE_HEIGHT
    stands = stands[:, (feet := np.flatnonzero(stands.any(axis=0)))]
    (old, old_speeds), (new, new_speeds) = (_points(mechanism, x, feet) for x in (simulated, state))
    on_feet = stands / stands.sum(axis=1, keepdims=True).clip(1)

    def shares(of_feet: float) -> Floats:
        """Of the feet's corners and of the centre of mass, which is all there is in the air."""
        return np.column_stack([of_feet * on_feet, 1 - of_feet * stands.any(axis=1)])

    pose[:, 2] += np.vecdot(shares(1), old - new)
    twist[:, :3] += np.vecmat(shares(_FEET_SHARE), old_speeds - new_speeds)
    for axis, (place, speed) in enumerate(zip(POSITION, LINEAR, strict=True)):
        if place in log.channels:
            error = log.channels[place].at(stamps) - pose[:, axis]
            pose[:, axis], twist[:, axis] = pose[:, axis] + error, twist[:, axis] + gain * error
        if speed in log.channels:
            twist[:, axis] = log.channels[speed].at(stamps)
    return state


def _points(mechanism: Mechanism, state: _State, feet: Ints) -> tuple[Floats, Floats]:
    """Heights and velocities over the base's: of those corners, and then of the centre of mass."""
    links, corners, _ = robot_corners(mechanism)
    own = np.flatnonzero(np.equal(mechanism.floaters, 0))
    masses = np.array([mechanism.links[link].inertial.mass for link in own])
    points = np.vstack([corners[feet], *(mechanism.links[link].inertial.center for link in own)])
    offsets = []
    for ahead in (0, _DIFFERENCE_SECONDS):
        position = state.position + ahead * state.velocity
        moved = link_points(mechanism, np.r_[links[feet], own], points, position)
        center = masses @ moved[:, len(feet) :] / masses.sum()
        turn = quaternions.from_rotation_vector(ahead * state.twist[:, 0, 3:])
        moved = np.concatenate([moved[:, : len(feet)], center[:, None]], axis=1)
        offsets.append(
            from_the_base(mechanism, quaternions.multiply(state.pose[:, 0, 3:], turn), moved)
        )
    return offsets[0][..., 2], (offsets[1] - offsets[0]) / _DIFFERENCE_SECONDS
