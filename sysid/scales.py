"""Default bounds for each parameter, scaled from the model and from what the logs show."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.start_state import slopes
from gapmeter.playback.timestep import sample_poses
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import lane_inertials, local_center
from gapmeter.simulators.model.mechanism import Link
from gapmeter.simulators.parameters.kinds import MIN_GAIN_SCALE, Bounds, Scale, kinds_with

_SAMPLES_PER_RUN = 2000
# A fit takes its scales again for each start, and the velocities are most of that work.
_motions = WeakKeyDictionary[Track, tuple[Floats, Floats]]()


class Scales:
    """Measures each joint's typical torque, speed and travel, for the rules in `KINDS`."""

    def __init__(self, replayer: Replayer, base: Floats) -> None:
        self._layout, self._base = replayer.layout, base
        self._kinds, self._mechanism = kinds_with(replayer.layout.motor), replayer.mechanism
        self._total_mass = sum(link.inertial.mass for link in replayer.mechanism.links)
        self._lag, self._joints = _measure_joints(replayer, base)

    def bounds(self, index: int) -> Bounds:
        """They hold the start value, unless that is a limit which the runs come nowhere near."""
        parameter, start = self._layout.parameters[index], self.start(index, as_trial=False)
        low, high = self._range(index)
        if parameter.unlimited:
            return (min(low, start / 2) or low) if parameter.lowest >= 0 else low, high
        low = min(low, 2 * start if start < 0 else start)
        return max(low, parameter.lowest), min(max(high, 2 * start), parameter.highest)

    def start(self, index: int, as_trial: bool) -> float:
        """A limit that is never reached has no slope, so a trial of one starts where it acts."""
        kind, value = self._kinds[self._layout.parameters[index].kind], float(self._base[index])
        if as_trial and kind.trial:
            return kind.trial(self._scale(index))
        if kind.start and value == kind.default:
            return kind.start(self._scale(index), self._range(index))
        return value

    def _range(self, index: int) -> Bounds:
        search = self._kinds[self._layout.parameters[index].kind].search
        return search(self._scale(index)) if callable(search) else search

    def _scale(self, index: int) -> Scale:
        parameter, size = self._layout.parameters[index], math.nan
        if self._kinds[parameter.kind].owner == "link":
            size = _size(self._mechanism.links[self._layout.of_kind[parameter.kind].index(index)])
        on_root = parameter.joint < 0 and bool(self._mechanism.bodies)
        of_joint = self._joints[parameter.joint] if parameter.joint >= 0 else {}
        return Scale(
            float(self._base[index]), self._total_mass, size, on_root, self._lag, **of_joint
        )


def _measure_joints(replayer: Replayer, base: Floats) -> tuple[float, list[dict[str, Any]]]:
    """The typical lag in seconds, and for each joint its fields of a `Scale`."""
    mechanism, by_run, inertias, gravity = replayer.mechanism, [], [], []
    for index, run in enumerate(replayer.runs):
        values = replayer.layout.unpack(run.track.under_conditions(base)[None])
        by_run.append(_samples(run.track, replayer.layout.motor, values))
        poses = sample_poses(replayer, index)
        matrix, load = mass_and_gravity(mechanism, poses, lane_inertials(mechanism, values))
        inertias.append(matrix.diagonal(axis1=1, axis2=2))
        gravity.append(np.abs(load))
    samples, inertia = np.concatenate(by_run, axis=1), np.concatenate(inertias).mean(axis=0)
    travel, rms_speed, torque, error = np.sqrt(np.square(samples[:4]).mean(axis=1))
    # Floors keep the bounds finite for a joint that stood still.
    speed, travel = np.maximum(rms_speed, 0.01), np.maximum(travel, 1e-3)
    acceleration = np.maximum(rms_speed**2 / travel, 0.1)
    needed = np.concatenate(gravity).max(axis=0) + inertia * acceleration
    torque, kp = np.maximum(np.maximum(torque, needed), 1e-9), replayer.highest("kp")
    # Too stiff a servo tracks perfectly at any gain, and a fit finds no slope on that plateau.
    is_guessed = np.any([run.guessed_gains for run in replayer.runs], axis=0)
    shown = is_guessed & replayer.scored & (error > 0)
    softness = needed[shown] / error[shown] / kp[shown].clip(1e-9)
    gain_guess = float(np.clip(softness.max(), MIN_GAIN_SCALE, 1) if len(softness) else 1)
    columns = {
        "torque": torque,
        "peak_torque": np.maximum(np.abs(samples[2]).max(axis=0), torque),
        "speed": speed,
        "peak_speed": np.maximum(np.quantile(np.abs(samples[1]), 0.999, axis=0), speed),
        "acceleration": acceleration,
        "travel": travel,
        "inertia": inertia,
        "lowest": samples[4].min(axis=0),
        "highest": samples[4].max(axis=0),
        "kp": kp,
        "kd": replayer.highest("kd"),
    }
    return float(np.median((error / speed)[replayer.scored].tolist() or [0])), [
        {name: float(column[index]) for name, column in columns.items()}
        | {
            "angle": 0.1 if joint.slides else 1.0,
            "gain_guess": gain_guess if is_guessed[index] else None,
        }
        for index, joint in enumerate(mechanism.joints)
    ]


def _size(link: Link) -> float:
    radius = math.sqrt(np.trace(link.inertial.inertia) / max(link.inertial.mass, 1e-9) / 2)
    return max(float(np.linalg.norm(local_center(link))), radius, 0.01)


def _samples(track: Track, motor: MotorModel, values: LaneValues) -> Floats:
    """Travel from the mean, speed, torque, tracking error and position: (5, samples, joints)."""
    time = track.time[:: math.ceil(len(track.time) / _SAMPLES_PER_RUN)]
    commands = Commands(*(held.at(time) for held in track.commands))
    if track not in _motions:
        _motions[track] = _motion(track, time, commands.target)
    position, velocity = _motions[track]
    limit = values["torque_limit"]
    torque = commands.enabled * np.clip(
        motor.torque(commands, position, velocity, values), -limit, limit
    )
    lag = (commands.target - position) * (commands.kp * commands.enabled > 0)
    return np.array([position - position.mean(axis=0), velocity, torque, lag, position])


def _motion(track: Track, time: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Positions and velocities at those times. A joint that is not measured is at its target."""
    position, velocity = target.copy(), np.zeros_like(target)
    by_missing_rows: dict[bytes, list[int]] = {}
    for joint, measured in enumerate(track.position.T):
        by_missing_rows.setdefault(np.isnan(measured).tobytes(), []).append(joint)
    for joints in by_missing_rows.values():
        if (present := ~np.isnan(track.position[:, joints[0]])).any():
            stamps, measured = track.time[present], track.position[present][:, joints]
            position[:, joints] = np.transpose([np.interp(time, stamps, own) for own in measured.T])
            velocity[:, joints] = slopes(stamps, measured, time)
    return position, velocity
