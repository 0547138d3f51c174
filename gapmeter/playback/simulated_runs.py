"""A replay as Recordings, so that whatever reads a real run reads a simulated one."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.body_log import BodyLog
from gapmeter.playback.jobs import Trace
from gapmeter.playback.joint_channels import JointChannels, actuator_targets
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import cut
from gapmeter.playback.start_state import estimate_velocity, has_usable_velocity
from gapmeter.recordings.recording import (
    ANGULAR,
    COMMANDED,
    LINEAR,
    MEASURED,
    POSITION,
    QUATERNION,
    Channel,
    Recording,
)
from gapmeter.simulators.model.mechanism import Mechanism

WHOLE_REPLAY_NOTE = (
    "the whole run is replayed by its measured torque alone. With no controller to hold it on "
    "course, even a good model soon leaves the robot, and fails its task"
)
_ROWS_AT_ONCE = 100_000
_BODY_STATE = (*POSITION, *QUATERNION, *LINEAR, *ANGULAR)


def simulate_runs(
    replayer: Replayer, vector: Floats, timestep: float
) -> list[tuple[Recording, float | None]]:
    """Each run replayed whole, with the time at which it diverged and its recording ends."""
    segments = cut(replayer.runs, replayer.mechanism, through_holes=True)
    traces = replayer.traces(vector[None], segments, timestep, full=True)[0]
    return [
        (_as_recording(replayer, run, trace, timestep), trace.diverged_after)
        for run, trace in zip(replayer.runs, traces, strict=True)
    ]


def named_channels(
    mechanism: Mechanism, by_joint: JointChannels, bodies: Sequence[BodyLog]
) -> dict[str, Channel]:
    """A run's channels under the model's names, with velocities estimated if need be."""
    channels: dict[str, Channel] = {}
    for joint, logged in zip(mechanism.joint_names, by_joint, strict=True):
        channels |= {f"{joint}.{quantity}": channel for quantity, channel in logged.items()}
        if "position" in logged and not has_usable_velocity(logged):
            time = logged["position"].time
            parts = np.array_split(time, len(time) // _ROWS_AT_ONCE + 1)
            speeds = [estimate_velocity(logged["position"], part) for part in parts]
            channels[f"{joint}.velocity"] = Channel(time, np.concatenate(speeds))
    for body in bodies:
        channels |= {f"{body.name}.{quantity}": item for quantity, item in body.channels.items()}
    return channels


def _as_recording(replayer: Replayer, run: AlignedRun, trace: Trace, timestep: float) -> Recording:
    sound = ~trace.has_diverged
    sound[0] = True
    stamps = run.stamps[sound]
    mechanism, own = replayer.mechanism, run.track.controllers["own_servo"]
    natives = actuator_targets(run.recording, mechanism)
    channels = {f"{actuator.name}.target": channel for actuator, channel in natives.items()}
    for index, joint in enumerate(mechanism.joint_names):
        for quantity in MEASURED:
            if quantity == "effort" and run.track.controllers["following"][index]:
                continue  # It is the heavy rotor's.
            values = getattr(trace, quantity)[sound, index]
            channels[f"{joint}.{quantity}"] = Channel(stamps, np.nan_to_num(values))
        logged = run.channels[index]
        if run.track.controllers["measured_torque"][index]:  # It stays a log of torques.
            channels[f"{joint}.effort"] = logged["effort"]
            continue
        channels |= {f"{joint}.{field}": logged[field] for field in COMMANDED if field in logged}
        for gain in ("kp", "kd"):
            used = run.track.command(gain).at(run.track.time[:1])[:, index]
            if "target" in logged and gain not in logged and not own[index]:
                channels[f"{joint}.{gain}"] = Channel(stamps[:1], used)
    assert trace.twist is not None
    states = np.concatenate([trace.pose, trace.twist], axis=-1)[sound]
    states[..., 3:7] = quaternions.normalised(states[..., 3:7])
    for name, state in zip(mechanism.bodies, np.nan_to_num(states).transpose(1, 2, 0), strict=True):
        for quantity, values in zip(_BODY_STATE, state, strict=True):
            channels[f"{name}.{quantity}"] = Channel(stamps, values)
    notes, ending = [WHOLE_REPLAY_NOTE] * run.is_torque_driven, None
    if trace.diverged_after is not None:
        ending = f"the simulation diverged after {trace.diverged_after:.4g} s, and ends there"
        notes.insert(0, ending)
    return Recording(
        run.recording.name,
        channels,
        run.recording.conditions,
        simulated=True,
        source=f"{run.recording.name} replayed in {replayer.engine.name} at {timestep:g} s a step",
        notes=tuple(notes),
        aborted=ending or run.recording.aborted,
    )
