"""Checks a run's joint channels against the model, and mends the one fault that has one cure."""

import math

import numpy as np

from gapmeter.errors import InputError
from gapmeter.names import listing
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.start_state import has_usable_velocity
from gapmeter.recordings.recording import Channel
from gapmeter.simulators.mechanism import Mechanism

# A jump between two rows this close to a whole turn is a wrap.
_WRAP_SLACK = 1.0


def check_units(channels: JointChannels, mechanism: Mechanism, run: str) -> None:
    for joint, logged in zip(mechanism.joints, channels, strict=True):
        for quantity, channel in logged.items():
            if channel.unit and channel.unit.removesuffix("/s") != joint.unit:
                raise InputError(
                    run,
                    f"{joint.name}.{quantity} is in {channel.unit}, but the joint "
                    f"{'slides' if joint.slides else 'turns'}",
                    "Correct the unit, or convert with a `scale` under [log.columns] in robot.toml",
                )


def unwrap_angles(channels: JointChannels, mechanism: Mechanism) -> list[str]:
    """On hinges with no limits, in place."""
    wrapped = []
    for joint, logged in zip(mechanism.joints, channels, strict=True):
        if not (joint.slides or joint.limits) and (mended := unwrapped(logged)):
            logged |= mended
            wrapped.append(joint.name)
    return [f"angles jump by whole turns, and are unwrapped: {listing(wrapped)}"] if wrapped else []


def unwrapped(logged: dict[str, Channel]) -> dict[str, Channel] | None:
    """None if the position does not wrap. It keeps to the same turn as its target."""
    if "position" not in logged or not _wraps(logged["position"]):
        return None
    mended, position = dict(logged), np.unwrap(logged["position"].values)
    if "target" in logged:
        target = logged["target"]
        if _wraps(target):
            mended["target"] = Channel(target.time, np.unwrap(target.values))
        position += math.tau * round((target.values[0] - position[0]) / math.tau)
    return mended | {"position": Channel(logged["position"].time, position)}


def measurement_notes(channels: JointChannels, mechanism: Mechanism) -> list[str]:
    unmeasured, estimated = [], []
    for index, (joint, logged) in enumerate(zip(mechanism.joints, channels, strict=True)):
        if "position" not in logged:
            if index not in mechanism.couplings:
                unmeasured.append(joint.name)
            continue
        if not has_usable_velocity(logged):
            estimated.append(joint.name)
    notes = {
        "not measured, so not scored, and started at its target or the model's pose": unmeasured,
        "no usable velocity, so the start velocity is estimated from positions": estimated,
    }
    return [
        f"{text}: {'all joints' if len(joints) == len(channels) > 1 else listing(joints)}"
        for text, joints in notes.items()
        if joints
    ]


def _wraps(channel: Channel) -> bool:
    """Values that span well over a turn are not wrapped, however they jump."""
    jumps = np.abs(np.abs(np.diff(channel.values)) - math.tau) < _WRAP_SLACK
    return bool(jumps.any() and np.ptp(channel.values) < math.tau + _WRAP_SLACK)
