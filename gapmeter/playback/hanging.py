"""Runs in which a robot that can walk was hung, and how its base moves if it swings.

A rope pulls at the hook and exerts no torque about it. So the base's logged turning and the joints'
motion show how the hook accelerates, whatever the rope's length.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import select
from gapmeter.core.spelling import option
from gapmeter.playback.body_log import BodyLog
from gapmeter.playback.following import smooth_path
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.start_state import rest_position
from gapmeter.recordings.recording import ANGULAR, Channel, Recording
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.kinematics import moments_about
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.robot import HUNG, Robot

# In seconds: how long one acceleration of the base holds.
_HOLD = 0.004
# In metres. A rope that pulls nearer the centre of mass than this shows nothing of its direction.
_MIN_DROP = 0.01


@dataclass(frozen=True, eq=False)
class BasePath:
    """A base's pose and twist, (times, 13). Only the twist's changes act on the joints."""

    time: Floats
    states: Floats

    def at(self, times: Floats) -> Bodies:
        place = np.interp(times, self.time, np.arange(len(self.time)))
        below = np.minimum(place.astype(int), len(self.time) - 2)
        earlier, later = self.states[below], self.states[below + 1]
        states = earlier + (place - below)[:, None] * (later - earlier)
        return Bodies(states[:, :7], states[:, 7:])


def marked_as_hung(
    runs: Sequence[Recording], robot: Robot, globs: Sequence[str]
) -> list[Recording]:
    """With the condition that says so, which the parts of a run keep when they get other names."""
    names = [run.name for run in runs]
    for pattern in globs:
        if not select(pattern, names):
            raise InputError(option("hung"), f"{pattern!r} matches no run", suggest(pattern, names))
    robot = replace(robot, hung=(*robot.hung, *globs))
    return [
        replace(run, conditions={**run.conditions, HUNG: True}) if robot.is_hung(run) else run
        for run in runs
    ]


def turning(log: BodyLog, level: Floats, times: Floats) -> tuple[Floats, Floats]:
    """Smooth orientations and angular velocities. With a gyro alone, the first stay `level`."""
    orientation, spin = np.tile(level, (len(times), 1)), np.zeros((len(times), 3))
    if len(log.time):
        paths = [smooth_path(Channel(log.time, part), times) for part in log.orientation.T]
        orientation, rates = np.array(paths)[:, :, 0].transpose(1, 2, 0)
        orientation = quaternions.normalised(orientation)
        spin = 2 * quaternions.multiply(quaternions.inverse(orientation), rates)[:, 1:]
    if ANGULAR[0] in log.channels:
        spin = np.transpose([smooth_path(log.channels[name], times)[0][0] for name in ANGULAR])
    return orientation, spin


def swing(
    robot: Robot, log: BodyLog, joints: JointChannels, span: Floats, origin: float, run: str
) -> BasePath:
    """Over the `span` of stamps, on a clock that starts at `origin`."""
    mechanism, hook = robot.mechanism, np.array(robot.hook)
    base = mechanism.links[mechanism.bodies["base"]]
    times = np.linspace(span[0], span[-1], max(math.ceil((span[-1] - span[0]) / _HOLD), 2) + 1)
    orientation, spin = turning(log, quaternions.from_matrix(base.rotation), times)
    motion = np.zeros((2, len(times), len(joints)))
    for place, (joint, logged) in enumerate(zip(mechanism.joints, joints, strict=True)):
        motion[0, :, place] = rest_position(joint)
        if "position" in logged:
            motion[:, :, place] = np.array(smooth_path(logged["position"], times))[:, 0]
    inertials = lane_inertials(mechanism, robot.layout.unpack(robot.layout.stock[None]), 0)
    center, momentum = moments_about(mechanism, inertials, hook, motion[0], motion[1], spin)

    down = quaternions.rotate(quaternions.inverse(orientation), np.array(mechanism.gravity))
    drop = np.vecdot(center, quaternions.normalised(down))
    if not drop.min() > _MIN_DROP:
        raise InputError(
            run,
            f"the hook at {hook.tolist()} is not above the robot's centre of mass",
            f"Give `hook` in robot.toml in metres, in the frame of link {base.name}",
        )
    torque = np.gradient(momentum, times, axis=0) + np.cross(spin, momentum)
    sideways = np.cross(quaternions.normalised(down), torque - np.cross(center, down))
    sideways /= drop[:, None]
    sideways -= sideways.mean(axis=0)  # The hook goes nowhere, so that much is the model's error.
    around = np.cross(np.gradient(spin, times, axis=0), hook) + np.cross(spin, np.cross(spin, hook))
    acceleration = quaternions.rotate(orientation, sideways - around)
    velocity = (np.cumsum(acceleration, axis=0) - acceleration / 2) * (times[1] - times[0])
    position = base.position + base.rotation @ hook - quaternions.rotate(orientation, hook)
    return BasePath(times - origin, np.hstack([position, orientation, velocity, spin]))
