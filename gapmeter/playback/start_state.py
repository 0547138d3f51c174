"""The state from which a run or window starts: the one place where measurements enter."""

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.names import listing
from gapmeter.core.notes import Note
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.recordings.recording import Channel
from gapmeter.recordings.steps import usual_step
from gapmeter.simulators.model.assembly import assembled
from gapmeter.simulators.model.mechanism import Joint, Mechanism

# A cubic over this many seconds either side follows motion up to about 10 Hz.
_HALF_SPAN = 0.02
# The ends of the stretches of a history, in seconds ago. The recent ones matter most.
_AGES = np.array([np.inf, *np.geomspace(10, 0.03, 30), 0])


def rest_position(joint: Joint) -> float:
    return float(np.clip(joint.reference, *joint.limits)) if joint.limits else joint.reference


def has_usable_velocity(channels: dict[str, Channel]) -> bool:
    """Drivers that do not measure velocity often log zeros."""
    if "velocity" not in channels:
        return False
    speeds = channels["velocity"].values
    return bool(
        speeds[len(speeds) // 2] or speeds.any() or np.ptp(channels["position"].values) == 0
    )


def start_states(
    mechanism: Mechanism, channels: JointChannels, times: Floats
) -> tuple[Floats, Floats]:
    """Positions and velocities, (times, joints), at some times on the recording's own clock."""
    pairs = zip(mechanism.joints, channels, strict=True)
    states = np.array([_start_state(joint, logged, times) for joint, logged in pairs])
    states = states.reshape(len(channels), 2, len(times))
    is_known = np.array([bool(logged.keys() & {"position", "target"}) for logged in channels], bool)
    return assembled(mechanism, states[:, 0].T, states[:, 1].T, is_known)


def _start_state(
    joint: Joint, channels: dict[str, Channel], times: Floats
) -> tuple[Floats, Floats]:
    if "position" not in channels:
        if "target" in channels:
            return channels["target"].at(times), np.zeros(len(times))
        return np.full(len(times), rest_position(joint)), np.zeros(len(times))
    position = channels["position"]
    velocity, unknown = np.zeros(len(times)), np.ones(len(times), bool)
    if has_usable_velocity(channels):
        logged = channels["velocity"]
        velocity, unknown = logged.at(times), ~has_sample_near(logged, times)
    if unknown.any():
        velocity[unknown] = estimate_velocity(position, times[unknown])
    return position.at(times), velocity


def error_histories(channels: JointChannels, times: Floats, positions: Floats) -> Floats:
    """What each joint's controller has seen before some times, (times, rows, joints).

    The first row is the position at which it came on. Each other one is ∫ (target − position) dt
    over a stretch of the time since, the oldest first.
    """
    histories = np.zeros((len(times), len(_AGES), len(channels)))
    histories[:, 0] = positions
    for joint, logged in enumerate(channels):
        if "position" in logged and "target" in logged and times[-1] > logged["position"].time[0]:
            time, position = logged["position"].time, logged["position"].values
            errors = logged["target"].held(time[:-1]) - (position[:-1] + position[1:]) / 2
            integral = np.append(0, np.cumsum(errors * np.diff(time)))
            is_off = np.zeros(len(errors), bool)
            for switch in logged.keys() & {"enabled", "kp"}:
                is_off |= logged[switch].held(time[:-1]) <= 0
            came_on = np.maximum.accumulate(np.where(np.append(True, is_off), time, time[0]))
            since = came_on[np.searchsorted(time[1:], times, side="right")]
            edges = np.maximum(times[:, None] - _AGES, since[:, None])
            histories[:, 0, joint] = np.interp(since, time, position)
            histories[:, 1:, joint] = np.diff(np.interp(edges, time, integral))
    return histories


def has_sample_near(channel: Channel, times: Floats) -> Flags:
    """Whether each time is within a usual step or two of a sample, and so not in a hole."""
    is_on_a_stamp = is_near(channel.time, times, 0.0)
    if is_on_a_stamp.all():
        return is_on_a_stamp
    return is_near(channel.time, times, 2 * usual_step(channel.time))


def is_near(stamps: Floats, times: Floats, reach: float) -> Flags:
    after = np.minimum(np.searchsorted(stamps, times), len(stamps) - 1)
    distance = np.minimum(np.abs(stamps[after] - times), np.abs(stamps[after - 1] - times))
    near: Flags = distance <= reach
    return near


def estimate_velocity(position: Channel, times: Floats) -> Floats:
    return slopes(position.time, position.values, times)


def slopes(stamps: Floats, values: Floats, times: Floats) -> Floats:
    """Of a cubic through the nearest rows, centred where the log allows, for each column."""
    if len(stamps) < 2:
        return np.zeros((len(times), *values.shape[1:]))
    period = usual_step(stamps)
    width = min(2 * int(np.clip(round(_HALF_SPAN / period), 2, 50)) + 1, len(stamps))
    first = np.clip(np.searchsorted(stamps, times) - width // 2, 0, len(stamps) - width)
    rows = first[:, None] + np.arange(width)
    span = width * period
    offsets = (stamps[rows] - times[:, None]) / span
    powers = offsets[:, :, None] ** np.arange(min(4, width))
    rises: Floats = np.einsum("nr,nr...->n...", np.linalg.pinv(powers)[:, 1], values[rows])
    return rises / span


def measurement_notes(
    channels: JointChannels, mechanism: Mechanism, follows: Flags, by_torque: bool
) -> list[str]:
    """A run that is scored `by_torque` needs no velocity, as its positions are differentiated."""
    unmeasured, estimated = [], []
    for index, (joint, logged) in enumerate(zip(mechanism.joints, channels, strict=True)):
        if follows[index]:
            continue
        if "position" not in logged:
            if index not in mechanism.couplings:
                unmeasured.append(joint.name)
        elif not (by_torque or has_usable_velocity(logged)):
            estimated.append(joint.name)
    start = "where its loop closes" if mechanism.has_equalities else "at the model's pose"
    notes = {
        f"not measured, so not scored, and started at its target or else {start}": unmeasured,
        "no usable velocity, so the start velocity is estimated from positions": estimated,
    }
    return [
        Note(
            f"{text}: {'all joints' if len(joints) == len(channels) > 1 else listing(joints)}",
            topic=text,
        )
        for text, joints in notes.items()
        if joints
    ]
