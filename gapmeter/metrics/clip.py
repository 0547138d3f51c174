"""The real and simulated skeletons around a gap's worst error."""

import math

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.metrics.noise import spread_over
from gapmeter.metrics.results import Clip, Gap
from gapmeter.metrics.skeleton import build_skeleton
from gapmeter.playback.aligned_run import TIME_SLACK, AlignedRun
from gapmeter.playback.body_start import ground_height
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import POSITION

_SECONDS, _FRAMES = 1.5, 90


def worst_clip(gap: Gap, replayer: Replayer, traces: list[Trace]) -> Clip | None:
    """Within one window, if there are windows. None if the replay blew up at once."""
    runs = gap.leading.runs
    index = int(np.argmax([math.inf if r.diverged_at is not None else r.delta or 0 for r in runs]))
    worst, run = runs[index].worst, replayer.runs[index]
    moment = worst.time if worst else runs[index].diverged_at or 0.0
    own = [pair for pair in zip(replayer.segments, traces, strict=True) if pair[0].run == index]
    segment, trace = next(
        (pair for pair in own if moment <= pair[0].start + pair[0].duration + TIME_SLACK), own[-1]
    )
    rows = np.arange(segment.rows.start, segment.rows.stop)
    if trace.diverged_after is not None:
        rows = rows[~trace.has_diverged]
    if len(rows) < 2:
        return None
    time = run.track.time[rows]
    begin = max(min(moment - _SECONDS / 2, time[-1] - _SECONDS), time[0])
    near = np.flatnonzero((begin <= time) & (time <= begin + _SECONDS))
    shown = np.union1d(near[spread_over(len(near), _FRAMES)], np.abs(time - moment).argmin())
    if len(shown) < 2:
        return None
    simulated = trace.position[shown], trace.pose[shown]
    position, pose, borrowed = _real_states(replayer, run, run.stamps[rows[shown]], *simulated)
    mechanism = replayer.mechanism
    skeleton = build_skeleton(mechanism)
    return Clip(
        run=run.recording.name,
        time=time[shown],
        worst=min(moment, float(time[-1])),
        real=skeleton.placed(position, pose),
        simulated=skeleton.placed(*simulated),
        lines=tuple(skeleton.lines),
        anchors=tuple(skeleton.anchors),
        ground=ground_height(mechanism) if any(s.link < 0 for s in mechanism.shapes) else None,
        borrowed=tuple(borrowed),
    )


def _real_states(
    replayer: Replayer, run: AlignedRun, stamps: Floats, position: Floats, pose: Floats
) -> tuple[Floats, Floats, list[str]]:
    """The simulated states overwritten with all that was measured, and what was not."""
    position, pose, borrowed = position.copy(), pose.copy(), []
    for joint, channels in enumerate(run.channels):
        if logged := channels.get("position"):
            position[:, joint] = logged.at(stamps)
        else:
            borrowed.append(replayer.mechanism.joint_names[joint])
    for body, log in enumerate(run.bodies):
        for axis, name in enumerate(POSITION):
            if logged := log.channels.get(name):
                pose[:, body, axis] = logged.at(stamps)
        if not log.channels.keys() >= set(POSITION):
            place = "horizontal position" if "z" in log.channels else "position"
            borrowed.append(f"the {log.name}'s {place}")
        if not len(log.time):
            borrowed.append(f"the {log.name}'s orientation")
        elif log.is_tilt_only:
            borrowed.append(f"the {log.name}'s heading")
            tilt = quaternions.tilt_between(pose[:, body, 3:], log.orientation_at(stamps))
            turn = quaternions.from_rotation_vector(tilt)
            pose[:, body, 3:] = quaternions.multiply(pose[:, body, 3:], turn)
        else:
            pose[:, body, 3:] = log.orientation_at(stamps)
    return position, pose, borrowed
