"""Default bounds for each parameter, scaled from the model and from what the logs show."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.fit_provenance import unknown_gains
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.start_state import slopes
from gapmeter.playback.timestep import sample_poses
from gapmeter.simulators.actuators.gearing import drive_commands, times
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import lane_inertials, local_center
from gapmeter.simulators.model.fingerprint import PASSIVE
from gapmeter.simulators.model.mechanism import Link
from gapmeter.simulators.model.rounding import moving_boxes
from gapmeter.simulators.parameters.kinds import MIN_GAIN_SCALE, Bounds, Scale, kinds_with
from gapmeter.simulators.parameters.layout import ParameterLayout

_SAMPLES_PER_RUN = 2000
# What stands in for the travel of a joint that stood still, in radians or metres.
MIN_TRAVEL = 1e-3
# No servo is taken to track to within less than this share of its travel.
_MIN_ERROR = 0.003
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

    def reached_limits(self) -> dict[int, float]:
        """The torque limits that the runs' demands reach, by joint."""
        limits = self._base[self._layout.of_kind["torque_limit"]].tolist()
        pairs = enumerate(zip(limits, self._joints, strict=True))
        return {joint: limit for joint, (limit, own) in pairs if 0 < limit <= own["peak_torque"]}

    def _range(self, index: int) -> Bounds:
        search = self._kinds[self._layout.parameters[index].kind].search
        return search(self._scale(index)) if callable(search) else search

    def _scale(self, index: int) -> Scale:
        parameter, size = self._layout.parameters[index], math.nan
        if self._kinds[parameter.kind].owner == "link":
            size = _size(self._mechanism.links[self._layout.of_kind[parameter.kind].index(index)])
        elif self._kinds[parameter.kind].owner == "contact":
            size = min((box.size.min() for box in moving_boxes(self._mechanism)), default=0.01)
        on_root = parameter.joint < 0 and bool(self._mechanism.bodies)
        of_joint = self._joints[parameter.joint] if parameter.joint >= 0 else {}
        value, reach = float(self._base[index]), self._mechanism.reach
        if parameter.kind == "pair_friction" and math.isinf(value):
            value = self._friction_in_effect(self._layout.of_kind[parameter.kind].index(index))
        scale = Scale(value, self._total_mass, size, on_root, self._lag, reach, **of_joint)
        if self._kinds[parameter.kind].owner == "motor":
            motor = self._mechanism.motors[self._layout.of_kind[parameter.kind].index(index)]
            return scale.behind(abs(motor.ratio))
        return scale

    def _friction_in_effect(self, pair: int) -> float:
        """For a pair of materials that has none of its own."""
        shared, mechanism = self._base[self._layout.index["contact.friction"]], self._mechanism
        is_stock = shared == mechanism.contact_friction
        return mechanism.contact_pairs[pair].friction if is_stock else float(shared)


class Motion:
    """What the runs and the model show of each joint. Figures are root mean squares by joint.

    Attributes:
        error: The target less the position, where a servo acts. `errors` has every sample.
        lag: The seconds by which that error grows with speed.
        needed: The torque that the model's links need for this motion.
        stiffness: The kp at which that error would give the torque that the whole model needs.
    """

    def __init__(self, replayer: Replayer, base: Floats) -> None:
        mechanism, layout = replayer.mechanism, replayer.layout
        by_run, inertias, gravity = [], [], []
        for index, run in enumerate(replayer.runs):
            values = layout.unpack(run.track.under_conditions(base)[None])
            by_run.append(_samples(run.track, layout, values))
            poses = sample_poses(replayer, index)
            matrix, load = mass_and_gravity(mechanism, poses, lane_inertials(mechanism, values))
            inertias.append(matrix.diagonal(axis1=1, axis2=2))
            gravity.append(np.abs(load))
        samples = np.concatenate(by_run, axis=1)
        _, self.velocities, self.torques, self.errors, self.positions = samples
        travel, speed, _, self.error = _rms(samples[:4])
        # Floors keep the bounds finite for a joint that stood still.
        self.speed, self.travel = np.maximum(speed, 0.01), np.maximum(travel, MIN_TRAVEL)
        self.acceleration = np.maximum(speed**2 / self.travel, 0.1)
        self.lag = np.maximum((self.errors * self.velocities).mean(axis=0), 0) / self.speed**2
        self.inertia = np.concatenate(inertias).mean(axis=0)
        self.needed = np.concatenate(gravity).max(axis=0) + self.inertia * self.acceleration
        armature, damping, friction = (base[layout.of_kind[kind]] for kind in PASSIVE)
        whole = self.needed + armature * self.acceleration + damping * self.speed + friction
        self.stiffness = whole / np.maximum(self.error, _MIN_ERROR * self.travel)
        self.stiffness *= replayer.scored & (self.error > 0)


def _measure_joints(replayer: Replayer, base: Floats) -> tuple[float, list[dict[str, Any]]]:
    """The typical lag in seconds, and for each joint its fields of a `Scale`."""
    motion, kp, of_kind = Motion(replayer, base), replayer.highest("kp"), replayer.layout.of_kind
    # Too stiff a servo tracks perfectly at any gain, and a fit finds no slope on that plateau.
    is_unknown = unknown_gains(replayer, "kp")
    softness = (motion.stiffness / kp.clip(1e-9))[is_unknown].max(initial=0)
    gain_guess = float(np.clip(softness or 1, MIN_GAIN_SCALE, 1))
    # What a placeholder gain would ask for says nothing of the robot's torques.
    is_placeholder, limit = is_unknown & (kp > 0), base[of_kind["torque_limit"]]
    kp = np.where(is_placeholder, gain_guess * kp, kp)
    torques = np.where(is_placeholder, np.clip(kp * motion.errors, -limit, limit), motion.torques)
    torque = np.maximum(np.maximum(_rms(torques), motion.needed), 1e-9)
    peak_speed = np.maximum(np.quantile(np.abs(motion.velocities), 0.999, axis=0), motion.speed)
    # Such a torque includes what holds a joint at rest, so its fastest motion bounds the inertia.
    acceleration = np.maximum(
        motion.acceleration, is_placeholder * peak_speed**2 / motion.travel / 2
    )
    # Less armature than this is lost in the step's own error, yet kd would need a shorter step.
    has_kd = unknown_gains(replayer, "kd") & (replayer.highest("kd") > 0)
    least_armature = has_kd * replayer.mechanism.timestep / 2 * kp * motion.lag
    columns = {
        "torque": torque,
        "peak_torque": np.maximum(np.abs(torques).max(axis=0), torque),
        "speed": motion.speed,
        "peak_speed": peak_speed,
        "acceleration": acceleration,
        "travel": motion.travel,
        "inertia": motion.inertia,
        "least_armature": least_armature,
        "lowest": motion.positions.min(axis=0),
        "highest": motion.positions.max(axis=0),
        "kp": kp,
        "kd": replayer.highest("kd"),
    }
    is_guessed = is_unknown | unknown_gains(replayer, "kd")
    return float(np.median((motion.error / motion.speed)[replayer.scored].tolist() or [0])), [
        {name: float(column[index]) for name, column in columns.items()}
        | {
            "angle": 0.1 if joint.slides else 1.0,
            "gain_guess": gain_guess if is_guessed[index] else None,
        }
        for index, joint in enumerate(replayer.mechanism.joints)
    ]


def _rms(samples: Floats) -> Floats:
    """Of (…, samples, joints)."""
    rms: Floats = np.sqrt(np.square(samples).mean(axis=-2))
    return rms


def _size(link: Link) -> float:
    radius = math.sqrt(np.trace(link.inertial.inertia) / max(link.inertial.mass, 1e-9) / 2)
    return max(float(np.linalg.norm(local_center(link))), radius, 0.01)


def _samples(track: Track, layout: ParameterLayout, values: LaneValues) -> Floats:
    """Travel from the mean, speed, torque, tracking error and position: (5, samples, joints)."""
    time = track.time[:: math.ceil(len(track.time) / _SAMPLES_PER_RUN)]
    commands = Commands(*(held.at(time) for held in track.commands))
    if track not in _motions:
        _motions[track] = _motion(track, time, commands.target)
    position, velocity = _motions[track]
    limit = values["torque_limit"]
    angle, speed = times(layout.mechanism.drive_matrix, np.array([position, velocity]))
    demand = layout.motor.torque(drive_commands(layout.mechanism, commands), angle, speed, values)
    demand *= np.where(track.controllers["measured_torque"], values["effort_scale"], 1)
    torque = commands.enabled * np.clip(demand, -limit, limit)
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
            is_whole = present.all() and len(joints) == target.shape[1]  # Then nothing is copied.
            stamps = track.time[present]
            measured = (
                track.position if is_whole else track.position[np.ix_(present, np.array(joints))]
            )
            position[:, joints] = np.transpose([np.interp(time, stamps, own) for own in measured.T])
            velocity[:, joints] = slopes(stamps, measured, time)
    return position, velocity
