"""The gap of a named frame: its pose under the measured joints, against the simulated ones."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.metrics.results import FrameGap
from gapmeter.metrics.scoring import by_run
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.start_state import has_sample_near
from gapmeter.recordings.recording import Channel
from gapmeter.simulators.kinematics import frame_poses
from gapmeter.simulators.model.mechanism import Mechanism

_ROWS_AT_ONCE = 4096
_MILLIMETRES = 1000


def frame_gaps(replayer: Replayer, traces: Sequence[Trace]) -> dict[str, FrameGap]:
    return {name: _gap(replayer, traces, name) for name in replayer.options.frames}


def _gap(replayer: Replayer, traces: Sequence[Trace], name: str) -> FrameGap:
    mechanism = replayer.mechanism
    frame, chain = mechanism.frame(name, option("frames", flag="frame")), _chain(mechanism, name)
    largest, squares, samples, is_moved = np.zeros(2), np.zeros(2), 0, False
    for index, own in by_run(traces).items():
        run = replayer.runs[index]
        simulates = run.track.controllers["following"] == 0
        joints = [
            joint for joint in chain if "position" in run.channels[joint] and simulates[joint]
        ]
        is_moved |= bool(joints)
        for rows, simulated in _blocks(own) if joints else ():
            measured = _measured(mechanism, run, joints, rows, simulated)
            known = ~np.isnan(measured).any(axis=1)
            errors = _errors(
                *(frame_poses(mechanism, frame, q[known]) for q in (measured, simulated))
            )
            largest = np.maximum(largest, errors.max(axis=1, initial=0))
            squares, samples = squares + np.square(errors).sum(axis=1), samples + errors.shape[1]
    if not is_moved:
        problem = f"no joint that is both measured and simulated moves {name} against the base"
        raise InputError(
            option("frames", flag="frame"), problem, "Name a link or a site further along the limb"
        )
    if not samples or any(trace.diverged_after is not None for trace in traces):
        return FrameGap(None, None, None, None)
    (distance, angle), (rmse, rotation_rmse) = largest.tolist(), np.sqrt(squares / samples).tolist()
    return FrameGap(_MILLIMETRES * distance, _MILLIMETRES * rmse, angle, rotation_rmse)


def _chain(mechanism: Mechanism, name: str) -> list[int]:
    """The joints that move the frame, and those that they mimic."""
    chain, joint = [], mechanism.carriers[mechanism.frames[name].link]
    while joint >= 0:
        chain.append(joint)
        joint = mechanism.joints[joint].parent
    return sorted({*chain, *(mechanism.couplings[j][0] for j in chain if j in mechanism.couplings)})


def _blocks(traces: list[Trace]) -> Iterator[tuple[Ints, Floats]]:
    """Rows and their simulated positions. Long traces are cut, and short ones joined."""
    rows: list[Ints] = []
    positions: list[Floats] = []
    for trace in traces:
        for first in range(0, len(trace.position), _ROWS_AT_ONCE):
            rows.append(np.array(trace.segment.rows[first : first + _ROWS_AT_ONCE]))
            positions.append(trace.position[first : first + _ROWS_AT_ONCE])
            if rows[-1][-1] - rows[0][0] + 1 >= _ROWS_AT_ONCE:
                yield np.concatenate(rows), np.concatenate(positions)
                rows, positions = [], []
    if rows:
        yield np.concatenate(rows), np.concatenate(positions)


def _measured(
    mechanism: Mechanism, run: AlignedRun, joints: list[int], rows: Ints, simulated: Floats
) -> Floats:
    """With those joints as measured, and NaN in their holes. Mimics go with them."""
    stamps, measured = run.stamps[rows], simulated.copy()
    for joint in joints:
        logged = run.channels[joint]["position"]
        first, last = np.searchsorted(logged.time, stamps[[0, -1]])
        near = slice(max(first - 2, 0), last + 2)
        logged = Channel(logged.time[near], logged.values[near])
        is_known = len(logged.time) == 1 or has_sample_near(logged, stamps)
        measured[:, joint] = np.where(is_known, logged.at(stamps), np.nan)
    for follower, (leader, _, factor) in mechanism.couplings.items():
        if follower not in joints:
            measured[:, follower] += factor * (measured[:, leader] - simulated[:, leader])
    return measured


def _errors(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> Floats:
    """(2, rows): the distances, and the geodesic angles."""
    chords = np.linalg.norm(one[1] - other[1], axis=(1, 2)) / math.sqrt(8)
    return np.array([np.linalg.norm(one[0] - other[0], axis=1), 2 * np.arcsin(chords.clip(0, 1))])
