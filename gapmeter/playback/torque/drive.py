"""Which runs are driven by their measured torque, and which joints' torques are scored."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.joint_channels import JointChannels, where
from gapmeter.playback.options import BOTH, TORQUE, ReplayOptions
from gapmeter.recordings.recording import COMMANDED, DRIVING, Recording, split_channel
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.robot import Robot

# With no controller to hold it on course, any model soon leaves the robot.
WINDOW_SECONDS = 0.1


def is_torque_driven(recording: Recording, options: ReplayOptions) -> bool:
    if options.signal != BOTH:
        return options.signal == TORQUE
    used = {split_channel(name)[1] for name, own in recording.channels.items() if own.values.any()}
    return "effort" in used and not used.intersection(DRIVING)


def without_commands(recording: Recording) -> Recording:
    kept = {n: own for n, own in recording.channels.items() if split_channel(n)[1] not in COMMANDED}
    return replace(recording, channels=kept)


def count_on_leaders(channels: JointChannels, robot: Robot) -> list[str]:
    """Moves each mimic joint's effort to its leader, in place, by virtual work. Returns notes."""
    names, couplings, notes = robot.mechanism.joint_names, robot.mechanism.couplings, []
    for follower, (leader, _, factor) in couplings.items():
        effort, name = channels[follower].get("effort"), names[follower]
        if effort is None or not effort.values.any() or name in robot.following:
            continue
        logged, mimics = channels[leader], f"{name} mimics {names[leader]}"
        if leader in couplings or "position" not in logged or names[leader] in robot.following:
            notes.append(f"{mimics}, which is not scored, so its measured effort is left out")
            continue
        own = logged.get("effort") or replace(effort, values=np.zeros(len(effort.time)))
        logged["effort"] = replace(own, values=own.values + factor * effort.at(own.time))
        del channels[follower]["effort"]
        notes.append(
            f"{mimics}, so its measured effort is added to that joint's, times {factor:g}. If "
            "both columns hold the same drive's effort, map only one"
        )
    return notes


def drive_by_efforts(channels: JointChannels, robot: Robot) -> None:
    """Each joint's effort becomes its only command, in place."""
    if robot.layout.motor != PD:
        raise InputError(
            robot.source,
            f"its {robot.layout.motor.name} motor model has no part in a run that is driven by its "
            "measured torque",
            "Take `motor` and its parameters out",
        )
    for joint, logged in enumerate(channels):
        if "effort" in logged and joint not in robot.mechanism.couplings:
            logged["feedforward"] = logged["effort"]


def scored_efforts(
    recording: Recording, channels: JointChannels, mechanism: Mechanism, chosen: Flags
) -> Flags:
    """A logger leaves zeros in the columns that nothing fills, so those do not count."""
    scored = chosen & [
        "effort" in own and own["effort"].values.any() and joint not in mechanism.couplings
        for joint, own in enumerate(channels)
    ]
    if scored.any() and (mechanism.bodies or mechanism.shapes):
        raise InputError(
            where(recording),
            "its torques cannot be predicted, as the forces of contacts are not known",
            f"Log the commands too. If the base was held, pass {option('base', 'fixed')} and name "
            "no scene",
        )
    return np.asarray(scored)
