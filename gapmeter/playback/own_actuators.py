"""What the model file's own actuators do in a run, wherever nobody gives gains in their place."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.playback.joint_channels import JointChannels, actuator_targets, is_commanded
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.zero_order_hold import HeldCommands
from gapmeter.recordings.recording import GAINS, Channel, Recording
from gapmeter.simulators.actuators.controllers import command_ranges
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.robot import Robot

# By place in `Mechanism.native_actuators`, for those that run, in their own units.
Controls = dict[int, Channel | float]


def own_joints(channels: JointChannels, robot: Robot, options: ReplayOptions) -> Flags:
    """Those whose controller no gain from the log or the user replaces."""

    def is_replaced(name: str, logged: dict[str, Channel]) -> bool:
        takes_gains = bool(logged.keys() & {"target", "target_velocity"})
        is_told = any(getattr(options, g) is not None or name in getattr(robot, g) for g in GAINS)
        has_motor_model = is_commanded(logged) and robot.layout.motor != PD
        return bool(logged.keys() & GAINS) or (takes_gains and is_told) or has_motor_model

    return ~np.array(list(map(is_replaced, robot.mechanism.joint_names, channels)), bool)


def native_controls(
    recording: Recording, channels: JointChannels, mechanism: Mechanism, own: Flags
) -> Controls:
    """One with no command gets a control of 0, as in MuJoCo, unless its joints swing freely or
    follow another controller."""
    named, natives = actuator_targets(recording, mechanism), mechanism.native_actuators
    controls: Controls = {}
    is_left_to_file = [not logged for logged in channels]
    for actuator in mechanism.actuators:
        first = actuator.joints[0]
        command = named.get(actuator)
        if (
            command is None
            and own[first]
            and (logged := channels[first].get(actuator.command or ""))
        ):
            command = replace(logged, values=logged.values * actuator.scale)
        if command is not None and actuator.is_native:
            controls[natives.index(actuator)] = command
        for joint in actuator.joints:
            is_left_to_file[joint] |= command is not None and bool(own[joint])
    for place, actuator in enumerate(natives):
        if all(is_left_to_file[joint] for joint in actuator.joints):
            controls.setdefault(place, 0.0)
    return controls


def within_range(
    held: HeldCommands, command: str, mechanism: Mechanism, own: Flags
) -> HeldCommands:
    low, high = command_ranges(mechanism, command, own)
    if np.isinf(low).all() and np.isinf(high).all():
        return held
    return HeldCommands(held.time, np.clip(held.values, low, high))
