"""Which controller drives each joint of a run: the model file's own, or one with given gains.

It is a fact of the run and no parameter, but it travels to the engines beside them.
"""

from collections.abc import Collection

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.simulators.model.mechanism import Mechanism

# By joint, as 0 or 1: `own_servo`, where no given gain replaces the file's actuators,
# `implicit_kd`, `filters_late`, and `measured_torque`, where that is the command. By joint in
# seconds: `target_filter`. By joint, the armature that moves it along the log, or 0: `following`.
# By native actuator: `native_on`. For the whole robot, as 0 or 1: `hung`, where a floating base is
# held clear of the ground, and `swings`, where it is also carried along a path.
Controllers = dict[str, Floats]
OF_THE_BASE = {"hung", "swings"}


def controllers_of(
    mechanism: Mechanism,
    own: Flags | bool = False,
    natives: Collection[int] = (),
    is_too_stiff: bool = False,
    measured_torque: Flags | bool = False,
    following: Floats | float = 0.0,
    is_hung: bool = False,
    swings: bool = False,
) -> Controllers:
    """`own` marks the joints that keep the file's actuators.

    `natives` are the places in `mechanism.native_actuators` that are on. `is_too_stiff` says that
    the given kd must be integrated implicitly.
    """
    drives = [joint.drive for joint in mechanism.joints]
    own = np.broadcast_to(own, len(drives))
    has_kd = np.array([drive.kd is not None for drive in drives], bool)
    return {
        "own_servo": 1.0 * own,
        "implicit_kd": 1.0 * np.where(own, has_kd & mechanism.is_implicit, is_too_stiff),
        "target_filter": own * np.array([drive.target_filter for drive in drives]),
        "filters_late": 1.0 * own * np.array([drive.filters_late for drive in drives]),
        "measured_torque": 1.0 * np.broadcast_to(measured_torque, len(drives)),
        "following": np.full(len(drives), following),
        "hung": np.array([1.0 * is_hung]),
        "swings": np.array([1.0 * swings]),
        "native_on": 1.0 * np.isin(np.arange(len(mechanism.native_actuators)), list(natives)),
    }


def for_engine(controllers: Controllers, has_implicit_kd: bool) -> Controllers:
    return controllers | {"implicit_kd": controllers["implicit_kd"] * has_implicit_kd}


def command_ranges(mechanism: Mechanism, command: str, own: Flags) -> tuple[Floats, Floats]:
    """Each joint's lowest and highest command that the file's `ctrlrange` lets through, in SI."""
    low, high = np.outer([-np.inf, np.inf], np.ones(len(mechanism.joints)))
    for actuator in mechanism.actuators:
        joint = actuator.joints[0]
        if actuator.command == command and own[joint] and not actuator.is_native:
            low[joint], high[joint] = sorted(np.divide(actuator.control_range, actuator.scale))
    return low, high
