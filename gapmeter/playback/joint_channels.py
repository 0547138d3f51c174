"""Matches a recording's channels to a model's joints, by name alone."""

from collections import defaultdict
from dataclasses import replace

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing
from gapmeter.core.spelling import command
from gapmeter.playback.locked_columns import without_locked
from gapmeter.recordings.recording import JOINT_QUANTITIES, Channel, Recording, split_channel
from gapmeter.simulators.model.mechanism import Actuator, Mechanism

# For each of the model's joints, in order, its channels by quantity.
JointChannels = list[dict[str, Channel]]


def where(recording: Recording) -> str:
    """How a message names a run."""
    return recording.file or f"run {recording.name}"


def match_joints(recording: Recording, mechanism: Mechanism) -> tuple[JointChannels, list[str]]:
    names, recording = mechanism.joint_names, without_locked(recording, mechanism)
    by_folded = defaultdict(list)
    for name in names:
        by_folded[name.casefold()].append(name)
    matched: dict[str, dict[str, Channel]] = {name: {} for name in names}
    strangers: dict[str, None] = {}
    notes, actuators = [], _actuators_by_channel(recording, mechanism)
    for name, channel in recording.channels.items():
        owner, quantity = split_channel(name)
        actuator = actuators.get(name)
        if quantity not in JOINT_QUANTITIES or (actuator and actuator.is_native):
            continue
        if actuator:
            owner = names[actuator.joints[0]]
            channel = replace(channel, values=channel.values / actuator.scale)
        joints = [owner] if owner in matched else by_folded[owner.casefold()]
        if len(joints) != 1:
            strangers[owner] = None
        elif matched[joints[0]].setdefault(quantity, channel) is not channel:
            raise InputError(
                where(recording), f"has {joints[0]}.{quantity} twice", "Rename or remove one"
            )
    if strangers:
        # With a joint of the model left empty, a stranger is most likely that joint misnamed.
        lacking = [name for name in names if not _is_complete(matched[name])]
        if lacking:
            stranger = next(iter(strangers))
            raise InputError(
                where(recording),
                f"joint {stranger!r} is not in {mechanism.source}. Rename or remove its columns, "
                f"or map them in a robot.toml, which {command('init')} drafts",
                suggest(stranger, [*lacking, *(own.name for own in mechanism.native_actuators)]),
            )
        notes.append(f"not joints of the model, so left out: {listing(strangers)}")
    return list(matched.values()), notes


def actuator_targets(recording: Recording, mechanism: Mechanism) -> dict[Actuator, Channel]:
    """The commands of the model's native actuators, which go by those actuators' own names."""
    named = _actuators_by_channel(recording, mechanism).items()
    return {actuator: recording.channels[name] for name, actuator in named if actuator.is_native}


def _actuators_by_channel(recording: Recording, mechanism: Mechanism) -> dict[str, Actuator]:
    """A joint's name goes first, unless no actuator is on that joint and the log has no gain."""
    direct = {own.joints[0] for own in mechanism.actuators if own.command}
    names = {name.casefold(): name for name in recording.channels}
    taken = {
        name.casefold()
        for joint, name in enumerate(mechanism.joint_names)
        if joint in direct or f"{name}.kp".casefold() in names
    }
    return {
        names[key]: own
        for own in mechanism.actuators
        if (own.is_native or own.command == "target")
        and own.name.casefold() not in taken
        and (key := f"{own.name}.target".casefold()) in names
    }


def is_commanded(channels: dict[str, Channel]) -> bool:
    return bool(channels.keys() & {"target", "target_velocity", "feedforward", "kd"})


def _is_complete(channels: dict[str, Channel]) -> bool:
    return "position" in channels and is_commanded(channels)


def check_units(channels: JointChannels, mechanism: Mechanism, run: str) -> None:
    for joint, logged in zip(mechanism.joints, channels, strict=True):
        for quantity, channel in logged.items():
            if quantity != "effort" and channel.unit.removesuffix("/s") not in ("", joint.unit):
                raise InputError(
                    run,
                    f"{joint.name}.{quantity} is in {channel.unit}, but the joint "
                    f"{'slides' if joint.slides else 'turns'}",
                    "Correct the unit, or convert with a `scale` under [log.columns] in robot.toml",
                )
