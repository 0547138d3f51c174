"""Default bounds for each parameter, scaled from the model and from what the logs show."""

import math

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.start_state import estimate_velocity
from gapmeter.playback.timestep import sample_poses
from gapmeter.recordings.recording import Channel
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import CENTER, SHEAR, STRETCH, lane_inertials, local_center

_SAMPLES_A_RUN = 2000
_HEADROOM = 3.0
_DELAY_RANGE = (0.05, 0.5)
# How far either way a parameter may go from its start.
_FACTORS = {"mass": 5.0, "inertia_scale": 10.0, **dict.fromkeys(STRETCH, 3.0)}
_OTHER_FACTOR, _BODY_FACTOR = 4.0, 2.0
# A model's own servo gain may be a placeholder, many times too stiff.
_MIN_GUESSED_GAIN = 1e-3
_FIXED_RANGES = {
    **dict.fromkeys(("load_friction", "motor_load_friction", "external_load_friction"), (0.0, 0.8)),
    **dict.fromkeys(("load_stribeck", "motor_load_stribeck", "external_load_stribeck"), (0.0, 1.0)),
    **dict.fromkeys(("target_filter", "velocity_filter", "sensor_delay"), (0.0, 0.05)),
    **dict.fromkeys(SHEAR, (-1.0, 1.0)),
    "stribeck_exponent": (0.5, 10.0),
    "output_encoder": (0.0, 1.0),
    "contact_friction": (0.02, 2.0),
    "contact_restitution": (0.0, 0.95),
}
# Per kilogram that stands on it: from sinking by centimetres to as good as rigid.
_CONTACT_RANGES = {"contact_stiffness": (200.0, 2e5), "contact_damping": (2.0, 2000.0)}


class Scales:
    """Typical torque, speed and travel of each joint, and the bounds that follow from them.

    No effect can take more torque than there was, so torque over speed bounds damping, and
    torque over acceleration bounds armature.
    """

    def __init__(self, replayer: Replayer, base: Floats) -> None:
        self._replayer, self._layout, self._base = replayer, replayer.layout, base
        self._mechanism = mechanism = replayer.mechanism
        by_run, matrices, gravity = [], [], []
        for index, run in enumerate(replayer.runs):
            values = replayer.layout.unpack(run.track.under_conditions(base)[None])
            by_run.append(_samples(run.track, replayer.layout.motor, values))
            poses = sample_poses(replayer, index)
            matrix, load = mass_and_gravity(mechanism, poses, lane_inertials(mechanism, values))
            matrices.append(matrix.diagonal(axis1=1, axis2=2))
            gravity.append(np.abs(load))
        samples = np.concatenate(by_run, axis=1)
        travel, speed, torque, lag = np.sqrt(np.square(samples).mean(axis=1))
        self._inertia = np.concatenate(matrices).mean(axis=0)
        # Floors keep the bounds finite for a joint that stood still.
        self._speed, self._travel = np.maximum(speed, 0.01), np.maximum(travel, 1e-3)
        self._acceleration = np.maximum(speed**2 / self._travel, 0.1)
        needed = np.concatenate(gravity).max(axis=0) + self._inertia * self._acceleration
        self._torque = np.maximum(np.maximum(torque, needed), 1e-9)
        self._peak_torque = np.maximum(np.abs(samples[2]).max(axis=0), self._torque)
        self._peak_speed = np.maximum(np.quantile(np.abs(samples[1]), 0.999, axis=0), self._speed)
        self._lag = float(np.median((lag / self._speed)[replayer.scored].tolist() or [0]))
        self._guessed = np.any([run.guessed_gains for run in replayer.runs], axis=0)
        # Too stiff a servo tracks perfectly at any gain, and a fit finds no slope on that plateau.
        guessed = self._guessed & replayer.scored & (lag > 0)
        softness = needed[guessed] / lag[guessed] / replayer.highest("kp")[guessed].clip(1e-9)
        self._guessed_scale = float(
            np.clip(softness.max(), _MIN_GUESSED_GAIN, 1) if len(softness) else 1
        )

    def bounds(self, index: int) -> tuple[float, float]:
        """They hold the start value, unless that is a limit which the runs come nowhere near."""
        parameter, start = self._layout.parameters[index], float(self._base[index])
        low, high = self._range(index)
        if parameter.unlimited:
            return min(low, start / 2) or low, high
        if parameter.kind != "contact_damping" or start > 0:
            low = min(low, 2 * start if start < 0 else start)
        return max(low, parameter.lowest), min(max(high, 2 * start), parameter.highest)

    def start(self, index: int, as_trial: bool) -> float:
        """A limit that is never reached has no slope, so a trial of one starts where it bites."""
        parameter, value = self._layout.parameters[index], float(self._base[index])
        joint = parameter.joint
        if parameter.kind in _CONTACT_RANGES and value in (0, math.inf):
            return math.sqrt(math.prod(self._range(index)))
        if joint < 0:
            return value
        if parameter.kind in ("kp_scale", "kd_scale") and self._guessed[joint] and value == 1:
            return (
                self._guessed_scale
                if parameter.kind == "kp_scale"
                else math.sqrt(self._guessed_scale)
            )
        biting = {
            "torque_limit": 0.8 * self._peak_torque[joint],
            "stall_torque": 1.5 * self._peak_torque[joint],
            "no_load_speed": 1.5 * self._peak_speed[joint],
            "target_rate_limit": 1.2 * self._peak_speed[joint],
        }
        if as_trial and parameter.kind in biting:
            return min(value, float(biting[parameter.kind]))
        if parameter.kind == "backlash" and value == 0:
            return 0.05 * self._range(index)[1]
        if parameter.kind == "series_stiffness" and math.isinf(value):
            return math.sqrt(math.prod(self._range(index)))
        return value

    def _range(self, index: int) -> tuple[float, float]:
        parameter, start = self._layout.parameters[index], float(self._base[index])
        kind, joint = parameter.kind, parameter.joint
        own = self._layout.motor.parameters.get(kind)
        if own and own.bounds:
            return own.bounds
        if kind in _FIXED_RANGES:
            return _FIXED_RANGES[kind]
        if kind in CENTER:
            reach = self._link_size(self._layout.of_kind[kind].index(index))
            return start - reach, start + reach
        total_mass = sum(link.inertial.mass for link in self._mechanism.links)
        if kind in _CONTACT_RANGES:
            return _CONTACT_RANGES[kind][0] * total_mass, _CONTACT_RANGES[kind][1] * total_mass
        if kind in ("mass", "inertia_scale") and joint < 0 < start and self._mechanism.bodies:
            return start / _BODY_FACTOR, start * _BODY_FACTOR
        if kind == "mass" and start == 0:  # A payload on a bare frame.
            return 0, total_mass
        if joint >= 0 and (bounds := self._joint_range(kind, joint, start)):
            return bounds
        factor = _FACTORS.get(kind, _OTHER_FACTOR)
        return (start / factor, start * factor) if start > 0 else (-1, 1)

    def _joint_range(self, kind: str, joint: int, start: float) -> tuple[float, float] | None:
        torque, speed = float(self._torque[joint]), float(self._speed[joint])
        peak_torque, peak_speed = float(self._peak_torque[joint]), float(self._peak_speed[joint])
        angle = 0.1 if self._mechanism.joints[joint].slides else 1.0
        match kind:
            case "armature":
                return 0, _HEADROOM * max(torque / self._acceleration[joint], self._inertia[joint])
            case "damping" | "series_damping":
                return 0, _HEADROOM * max(torque / speed, start)
            case "friction" | "stribeck_friction":
                return 0, 2 * torque
            case "stribeck_speed":
                return 0.01 * speed, 2 * peak_speed
            case "motor_quadratic" | "external_quadratic":
                return 0, 1 / peak_torque
            case "delay":
                return 0, float(np.clip(2 * self._lag, *_DELAY_RANGE))
            case "torque_bias":
                return -2 * torque, 2 * torque
            case "encoder_offset":
                return -0.2 * angle, 0.2 * angle
            case "backlash":
                return 0, 0.1 * angle
            case "torque_limit":
                return 0.05 * peak_torque, 1.5 * peak_torque
            case "stall_torque":
                return 0.1 * peak_torque, 20 * peak_torque
            case "no_load_speed" | "target_rate_limit":
                return 0.2 * peak_speed, 20 * peak_speed
            case "series_stiffness":  # From as soft as the whole motion to 1% of it.
                softest = peak_torque / float(self._travel[joint])
                return softest, 100 * softest
            case "kp_step" | "kd_step":
                return 0, max(float(self._replayer.highest(kind[:2])[joint]) / 2, 1e-6)
            case "kp_scale" | "kd_scale" if self._guessed[joint]:
                return _MIN_GUESSED_GAIN, _OTHER_FACTOR
        return None

    def _link_size(self, index: int) -> float:
        link = self._mechanism.links[index]
        radius = math.sqrt(np.trace(link.inertial.inertia) / max(link.inertial.mass, 1e-9) / 2)
        return max(float(np.linalg.norm(local_center(link))), radius, 0.01)


def _samples(track: Track, motor: MotorModel, values: LaneValues) -> Floats:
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
    limit = values["torque_limit"]
    torque = commands.enabled * np.clip(
        motor.torque(commands, position, velocity, values), -limit, limit
    )
    lag = (commands.target - position) * (commands.kp * commands.enabled > 0)
    return np.array([position - position.mean(axis=0), velocity, torque, lag])
