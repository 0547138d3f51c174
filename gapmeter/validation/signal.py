"""Chooses what to compare where the user did not: the positions, or else the torques."""

from collections.abc import Sequence
from dataclasses import replace

from gapmeter.playback.options import BOTH, POSITION, TORQUE, ReplayOptions
from gapmeter.recordings.recording import Recording
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.commands import is_driven, powered_joints
from gapmeter.validation.views import RunView


def with_signal(
    recordings: Sequence[Recording], robot: Robot | None, options: ReplayOptions
) -> ReplayOptions:
    """Torque, if that is all that the runs say of how most joints were driven."""
    if options.signal is not None:
        return options
    by_torque = [_has_only_torques(recording, robot, options) for recording in recordings]
    signal = POSITION if not any(by_torque) else TORQUE if all(by_torque) else BOTH
    return replace(options, signal=signal)


def _has_only_torques(recording: Recording, robot: Robot | None, options: ReplayOptions) -> bool:
    if not any(name.endswith(".effort") for name in recording.channels):
        return False
    run = RunView(recording, robot, options)
    # An arm's log may hold its gripper's commands.
    return len(powered_joints(run)) > sum(map(is_driven, run.joints))
