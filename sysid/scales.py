"""Default bounds for each parameter, scaled from the model and from what the logs show."""

import math

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.start_state import estimate_velocity
from gapmeter.playback.timestep import sample_poses
from gapmeter.recordings.recording import Channel
from gapmeter.simulators.actuators.law import Commands, pd
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import lane_inertials

_SAMPLES_A_RUN = 2000
_HEADROOM = 3.0
_MASS_FACTOR = 5.0
_GAIN_FACTOR = 4.0
_DELAY_RANGE = (0.05, 0.5)


class Scales:
    """Typical torque, speed and travel of each joint, and the bounds that follow from them.

    No effect can take more torque than there was, so torque over speed bounds damping, and
    torque over acceleration bounds armature.
    """

    def __init__(self, replayer: Replayer, base: Floats) -> None:
        self._layout, self._base = replayer.layout, base
        self._mechanism = replayer.mechanism
        values = replayer.layout.unpack(base[None])
        self._masses = values["mass"][0]
        runs = range(len(replayer.runs))
        poses = np.concatenate([sample_poses(replayer, run) for run in runs])
        matrices, gravity = mass_and_gravity(
            self._mechanism, poses, lane_inertials(self._mechanism, values)
        )
        self._inertia = matrices.diagonal(axis1=1, axis2=2).mean(axis=0)
        samples = np.concatenate([_samples(run.track) for run in replayer.runs], axis=1)
        travel, speed, torque, lag = np.sqrt(np.square(samples).mean(axis=1))
        # Floors keep the bounds finite for a joint that stood still.
        self._speed = np.maximum(speed, 0.01)
        self._acceleration = np.maximum(speed**2 / np.maximum(travel, 1e-3), 0.1)
        load = np.abs(gravity).max(axis=0) + self._inertia * self._acceleration
        self._torque = np.maximum(np.maximum(torque, load), 1e-9)
        self._peak_torque = np.maximum(np.abs(samples[2]).max(axis=0), self._torque)
        self._lag = float(np.median((lag / self._speed)[replayer.scored]))

    def bounds(self, index: int) -> tuple[float, float]:
        parameter, start = self._layout.parameters[index], float(self._base[index])
        joint = parameter.joint
        torque = float(self._torque[joint])
        match parameter.kind:
            case "armature":
                largest = max(torque / self._acceleration[joint], self._inertia[joint], start)
                return 0.0, _HEADROOM * largest
            case "damping":
                return 0.0, _HEADROOM * max(torque / self._speed[joint], start)
            case "friction":
                return 0.0, max(2 * torque, _HEADROOM * start)
            case "delay":
                longest = max(float(np.clip(2 * self._lag, *_DELAY_RANGE)), 2 * start)
                return 0.0, min(longest, parameter.highest)
            case "torque_bias":
                return _around_zero(2 * torque, start)
            case "encoder_offset":
                return _around_zero(0.02 if self._mechanism.joints[joint].slides else 0.2, start)
            case "torque_limit":
                peak = float(self._peak_torque[joint])
                stated = start if 0 < start < math.inf else peak
                return 0.05 * min(peak, stated), 1.5 * max(peak, stated)
            case "kp_scale" | "kd_scale":
                return min(start, 1.0) / _GAIN_FACTOR, max(start, 1.0) * _GAIN_FACTOR
            case "mass" if start == 0:  # A payload on a bare frame.
                return 0.0, float(self._masses.sum())
            case "mass":
                return start / _MASS_FACTOR, start * _MASS_FACTOR
        own = self._layout.motor.parameters.get(parameter.kind)
        if own and own.bounds:
            return own.bounds
        return 0.0, max(2.0, 2 * start)


def _around_zero(reach: float, start: float) -> tuple[float, float]:
    reach = max(reach, 2 * abs(start))
    return -reach, reach


def _samples(track: Track) -> Floats:
    """Travel from the mean, speed, torque and tracking error: (4, samples, joints)."""
    time = track.time[:: math.ceil(len(track.time) / _SAMPLES_A_RUN)]
    commands = Commands(*(held.at(time) for held in track.commands))
    position, velocity = commands.target.copy(), np.zeros_like(commands.target)
    for joint, measured in enumerate(track.position.T):
        present = ~np.isnan(measured)
        if present.any():
            channel = Channel(track.time[present], measured[present])
            position[:, joint] = np.interp(time, channel.time, channel.values)
            velocity[:, joint] = estimate_velocity(channel, time)
    torque = commands.enabled * (pd(commands, position, velocity) + commands.feedforward)
    lag = (commands.target - position) * (commands.kp * commands.enabled > 0)
    return np.array([position - position.mean(axis=0), velocity, torque, lag])
