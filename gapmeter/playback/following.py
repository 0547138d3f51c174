"""Joints that a replay moves along the log, whatever the forces on them.

Such a joint gets a rotor far heavier than the robot, and the torque that moves that rotor along
the path. So every engine runs it as it runs any joint, at the same time step.
"""

import math
import pickle
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.locked_columns import without_locked
from gapmeter.playback.start_state import has_usable_velocity, start_states
from gapmeter.playback.torque.filtering import low_pass
from gapmeter.playback.zero_order_hold import HeldCommands, zero_order_hold
from gapmeter.recordings.recording import COMMANDED, Channel, Recording
from gapmeter.recordings.steps import usual_step
from gapmeter.simulators.model import ties
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.mujoco_models import plain_joints
from gapmeter.simulators.model.robot import Robot

# The rotor's inertia, over that of the robot's whole mass at its whole reach.
_HEAVIER = 1e4
# In rad/s, of the critically damped servo that undoes drift. It is stable at any usable step.
_FREQUENCY = 10.0
# MuJoCo's controls are clipped at ten times this.
_MAX_TORQUE = 1e8
# In seconds: the least and the most for which one acceleration holds.
_HOLDS = (0.002, 0.005)
# In Hz. The lowest is taken that leaves out little more than the noise.
_CUTOFFS, _OVER_NOISE = (2, 5, 10, 20, 50, 100), 1.2


@dataclass(frozen=True, eq=False)
class Following:
    """By joint: the `armature` of each that follows, or 0, and the `torques` on those rotors."""

    armature: Floats
    torques: dict[int, Channel]

    def in_place_of(
        self, commands: tuple[HeldCommands, ...], origin: float
    ) -> tuple[HeldCommands, ...]:
        """The commands of all joints, with these joints' own."""
        if not self.torques:
            return commands
        fields = dict(zip(COMMANDED, commands, strict=True))
        servo = {"kp": _FREQUENCY**2 * self.armature, "kd": 2 * _FREQUENCY * self.armature}
        for field, own in (servo | {"target": 0.0, "target_velocity": 0.0, "enabled": 1.0}).items():
            values = np.where(self.armature > 0, own, fields[field].values)
            fields[field] = HeldCommands(fields[field].time, values)
        others = fields["feedforward"]
        sources = [Channel(others.time, own) for own in others.values.T]
        for joint, torque in self.torques.items():
            sources[joint] = Channel(torque.time - origin, torque.values)
        return tuple((fields | {"feedforward": zero_order_hold(sources, 0.0)}).values())


def of_interest(recording: Recording, robot: Robot | None) -> Recording:
    """Without its locked joints, and with only the motion of those that follow it."""
    if robot is None:
        return recording
    recording = without_locked(recording, robot.mechanism)
    unused = {f"{j}.{name}".casefold() for j in robot.following for name in (*COMMANDED, "effort")}
    kept = {name: own for name, own in recording.channels.items() if name.casefold() not in unused}
    return replace(recording, channels=kept) if unused else recording


def following_joints(
    channels: JointChannels, robot: Robot, by_torque: bool, run: str
) -> tuple[Flags, list[str]]:
    """Those of robot.toml, and in a run that its torques drive, those that none drives."""
    mechanism = robot.mechanism
    names = np.array(mechanism.joint_names)
    is_stated = np.isin(names, robot.following)
    is_measured = np.array(["position" in own for own in channels], bool)
    follows = is_stated.copy()
    if by_torque:
        has_torque = np.array(["effort" in own and own["effort"].values.any() for own in channels])
        follows |= ~(is_measured & has_torque) & has_torque.any()
    for group in _linkages(mechanism) if follows.any() else ():
        # A linkage moves its passive joints itself.
        if not follows[group].all():
            follows[group] = is_stated[group]
        if (follows & is_measured)[group].any():
            follows[group] &= is_measured[group]
    for motor in mechanism.coupled_drives.values():
        if follows[shared := motor.ratios != 0].any() and not follows[shared].all():
            raise InputError(
                run,
                f"motor {motor.name} drives {listing(names[shared & follows])}, which follows the "
                f"log, and {listing(names[shared & ~follows])}, which does not",
                'Put them all under `follow` in robot.toml, or give control = "joint" in their '
                "[[transmission]]",
            )
    remarks = {
        "moved along the log, and not scored": is_stated & follows & is_measured,
        "no measured torque, so moved along the log, and not scored": (
            ~is_stated & follows & is_measured
        ),
        "no measured position, so held at rest": follows & ~is_measured,
    }
    return follows, [f"{text}: {listing(names[own])}" for text, own in remarks.items() if own.any()]


def follow(
    mechanism: Mechanism, channels: JointChannels, follows: Flags, span: Floats
) -> Following:
    """Over the `span` of stamps. In `channels`, their states become those of the smooth paths."""
    if not follows.any():
        return Following(np.zeros(len(follows)), {})
    joints = np.flatnonzero(follows).tolist()
    measured = {j: channels[j]["position"] for j in joints if "position" in channels[j]}
    moving = {joint: own for joint, own in measured.items() if len(own.time) > 1}
    hold = np.clip(min((usual_step(own.time) for own in moving.values()), default=1), *_HOLDS)
    steps = math.ceil((span[-1] - span[0]) / hold) if moving else 1
    edges = np.linspace(span[0], span[-1], steps + 1)
    position = np.tile(start_states(mechanism, channels, span[:1])[0][0, joints], (len(edges), 1))
    velocity = np.zeros_like(position)
    for joint, logged in moving.items():
        time = np.insert(span, 1, logged.time[(span[0] < logged.time) & (logged.time < span[1])])
        smooth, speed = smooth_path(logged, edges, time)
        if has_usable_velocity(channels[joint]):  # A filter is at its worst where a log begins.
            speed[0][0] = speed[1][0] = channels[joint]["velocity"].at(span[:1])[0]
        position[:, joints.index(joint)], velocity[:, joints.index(joint)] = smooth[0], speed[0]
        channels[joint] = channels[joint] | {
            "position": Channel(time, smooth[1]),
            "velocity": Channel(time, speed[1]),
        }
    most = _MAX_TORQUE / _FREQUENCY**2 / max(np.abs(position).max(), 1)
    armature = np.minimum(_HEAVIER * _largest_inertias(mechanism), most) * follows
    # The servo aims at zero, so the path is all in the torque. Each is a mean over its hold.
    seconds, drives = edges[1] - edges[0], mechanism.drive_matrix[np.ix_(joints, joints)]
    aim = _FREQUENCY**2 * (position[1:] + position[:-1]) / 2
    aim += 2 * _FREQUENCY * np.diff(position, axis=0) / seconds
    torques = armature[joints] * np.diff(velocity, axis=0) / seconds
    torques += (armature[joints] * (aim @ drives.T)) @ drives
    by_joint = zip(joints, torques.T, strict=True)
    return Following(armature, {joint: Channel(edges[:-1], own) for joint, own in by_joint})


def smooth_path(logged: Channel, *times: Floats) -> tuple[list[Floats], list[Floats]]:
    """Positions and velocities at each series of times. Noise would shake the other joints."""
    from scipy.interpolate import CubicSpline

    logged = logged.between(times[0][0] - 1, times[0][-1] + 1)
    if len(logged.time) < 2:
        return [logged.at(own) for own in times], [0 * own for own in times]
    rows = round((logged.time[-1] - logged.time[0]) / usual_step(logged.time)) + 1
    grid = np.linspace(logged.time[0], logged.time[-1], max(rows, 2))
    path = values = logged.at(grid)
    if len(logged.time) > 5:
        scatter = np.diff(logged.values, 4).std() / math.sqrt(70)
        resolution = np.diff(np.unique(logged.values)).min(initial=np.ptp(values))
        noise = max(scatter, resolution / math.sqrt(12))
        for cutoff in (own for own in _CUTOFFS if own < 0.4 / (grid[1] - grid[0])):
            path = low_pass(values, grid, cutoff, "odd")
            if np.sqrt(np.mean((path - values) ** 2)) <= _OVER_NOISE * noise:
                break
    every = max(int(_HOLDS[0] / 2 / (grid[1] - grid[0])), 1) if len(grid) > 100 else 1
    spline = CubicSpline(grid[::every] - grid[0], path[::every])
    # A log that ends early stays where it was.
    within = [np.clip(own, grid[0], grid[-1]) for own in times]
    speeds = [spline(own - grid[0], 1) * (own == t) for own, t in zip(within, times, strict=True)]
    return [spline(own - grid[0]) for own in within], speeds


def _largest_inertias(mechanism: Mechanism) -> Floats:
    """For each joint, about the most that it could have to move."""
    bodies, joints = [link.inertial for link in mechanism.links], mechanism.joints
    mass = sum(body.mass for body in bodies)
    points = [*(body.center for body in bodies), *(joint.anchor for joint in joints)]
    turning = mass * np.square(np.ptp(points, axis=0)).sum() + sum(
        b.inertia.trace() for b in bodies
    )
    return np.array([(mass if joint.slides else turning) + joint.armature for joint in joints])


def _linkages(mechanism: Mechanism) -> list[list[int]]:
    if not mechanism.has_equalities:
        return []
    model = pickle.loads(mechanism.mujoco_model)
    plain = plain_joints(model)
    return [[plain.index(joint) for joint in own if joint in plain] for own in ties.linkages(model)]
