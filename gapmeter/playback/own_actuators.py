"""What the model file's own actuators do in a run, wherever nobody gives gains in their place."""

from dataclasses import replace

import numpy as np

from gapmeter.arrays import Flags
from gapmeter.playback.held import Held
from gapmeter.playback.joint_channels import JointChannels, actuator_targets, is_commanded
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.recording import GAINS, Channel, Recording
from gapmeter.simulators.actuators.controllers import command_ranges
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.mechanism import Mechanism
from gapmeter.simulators.robot import Robot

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
    """One whose joints the log never mentions gets a control of 0, as it does in MuJoCo."""
    named = actuator_targets(recording, mechanism)
    controls: Controls = {}
    for place, actuator in enumerate(mechanism.native_actuators):
        logged = [channels[joint] for joint in actuator.joints]
        if actuator in named:
            controls[place] = named[actuator]
        elif actuator.command and own[actuator.joints[0]] and actuator.command in logged[0]:
            command = logged[0][actuator.command]
            controls[place] = replace(command, values=command.values * actuator.scale)
        elif not any(logged):
            controls[place] = 0.0
    for place, actuator in enumerate(mechanism.native_actuators):
        running = (mechanism.native_actuators[other] for other in controls)
        if actuator.command and any(o.command and o.joints == actuator.joints for o in running):
            controls.setdefault(place, 0.0)  # Such as a damper beside a position servo.
    return controls


def within_range(held: Held, command: str, mechanism: Mechanism, own: Flags) -> Held:
    low, high = command_ranges(mechanism, command, own)
    if np.isinf(low).all() and np.isinf(high).all():
        return held
    return Held(held.time, np.clip(held.values, low, high))
