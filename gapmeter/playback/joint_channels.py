"""Matches a recording's channels to a model's joints, by name alone."""

from collections import defaultdict

from gapmeter.errors import InputError, suggest
from gapmeter.names import listing
from gapmeter.recordings.recording import (
    JOINT_QUANTITIES,
    Channel,
    Recording,
    split_channel,
)
from gapmeter.simulators.mechanism import Mechanism

# For each of the model's joints, in order, its channels by quantity.
JointChannels = list[dict[str, Channel]]


def where(recording: Recording) -> str:
    """How a message names a run."""
    return recording.file or f"run {recording.name}"


def match_joints(recording: Recording, mechanism: Mechanism) -> tuple[JointChannels, list[str]]:
    names = mechanism.joint_names
    by_folded = defaultdict(list)
    for name in names:
        by_folded[name.casefold()].append(name)
    matched: dict[str, dict[str, Channel]] = {name: {} for name in names}
    strangers: dict[str, None] = {}
    notes = []
    for name, channel in recording.channels.items():
        owner, quantity = split_channel(name)
        if quantity not in JOINT_QUANTITIES:
            continue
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
                "or map them in robot.toml",
                suggest(stranger, lacking),
            )
        notes.append(f"not joints of the model, so left out: {listing(strangers)}")
    return list(matched.values()), notes


def is_commanded(channels: dict[str, Channel]) -> bool:
    return bool(channels.keys() & {"target", "target_velocity", "feedforward", "kd"})


def _is_complete(channels: dict[str, Channel]) -> bool:
    return "position" in channels and is_commanded(channels)
