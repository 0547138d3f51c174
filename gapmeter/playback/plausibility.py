"""Checks a run's joint channels against the model."""

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.start_state import has_usable_velocity
from gapmeter.simulators.model.mechanism import Mechanism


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


def measurement_notes(channels: JointChannels, mechanism: Mechanism) -> list[str]:
    unmeasured, estimated = [], []
    for index, (joint, logged) in enumerate(zip(mechanism.joints, channels, strict=True)):
        if "position" not in logged:
            if index not in mechanism.couplings:
                unmeasured.append(joint.name)
            continue
        if not has_usable_velocity(logged):
            estimated.append(joint.name)
    start = "where its loop closes" if mechanism.has_equalities else "at the model's pose"
    notes = {
        f"not measured, so not scored, and started at its target or else {start}": unmeasured,
        "no usable velocity, so the start velocity is estimated from positions": estimated,
    }
    return [
        f"{text}: {'all joints' if len(joints) == len(channels) > 1 else listing(joints)}"
        for text, joints in notes.items()
        if joints
    ]
