"""A policy bound to one robot: the indices of its joints, its gains, start pose and IMU."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.playback.start_state import rest_position
from gapmeter.rollout.policy import Policy
from gapmeter.simulators.actuators.controllers import (
    Controllers,
    command_ranges,
    controllers_of,
    for_engine,
)
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.engine import Engine
from gapmeter.simulators.kinematics import in_body_frame
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.stability import is_too_stiff


class BoundPolicy:
    """`pose`, `kp` and `kd` are in the model's order of joints, and `joints` picks the policy's."""

    def __init__(self, policy: Policy, robot: Robot) -> None:
        self.policy, self._where = policy, f"policy {policy.name}"
        mechanism = robot.mechanism
        known = mechanism.joint_names
        listed = [policy.joints] if isinstance(policy.joints, str) else policy.joints
        names = list(known if listed is None or not len(listed) else map(str, listed))
        for name in names:
            if name not in known:
                problem = f"{robot.source} has no joint {name!r}"
                raise InputError(self._where, problem, suggest(name, known))
            if names.count(name) > 1:
                raise InputError(self._where, f"lists {name} twice", "Keep one")
        if not names:
            raise InputError(robot.source, "has no joint for a policy to drive", "Add one")
        self.joints = np.array([known.index(name) for name in names])
        home = [rest_position(j) if j.home is None else j.home for j in mechanism.joints]
        self._stops = [robot.layout.of_kind[kind] for kind in ("lower_limit", "upper_limit")]
        self.offsets = robot.layout.of_kind["encoder_offset"]  # Their places in a vector.
        self.pose = self._override(np.array(home, float), "default_pose")
        self.kp, self.kd = self._gains(robot, "kp"), self._gains(robot, "kd")
        self.imu_offset, self.imu_axes = self._imu(robot)
        own = np.array([name not in {*robot.kp, *robot.kd} for name in known])
        own[self.joints] &= policy.kp is None and policy.kd is None
        own &= robot.layout.motor == PD
        is_stiff = is_too_stiff(robot.layout, robot.known, self.kd * ~own)
        self._controllers = controllers_of(mechanism, own, (), is_stiff)
        self.action_range = command_ranges(mechanism, policy.action, own)
        self.own_servos = own

    def inside_stops(self, pose: Floats, vectors: Floats) -> Floats:
        """The nearest pose inside the stops, for each vector of parameters."""
        return np.clip(pose, vectors[..., self._stops[0]], vectors[..., self._stops[1]])

    def controllers(self, engine: type[Engine]) -> Controllers:
        return for_engine(self._controllers, engine.has_implicit_kd)

    def _override(self, values: Floats, key: str) -> Floats:
        stated = getattr(self.policy, key)
        if stated is not None:
            try:
                own = np.asarray(stated, float)
            except (TypeError, ValueError):
                own = np.array(np.nan)
            if own.shape not in ((), self.joints.shape) or not np.isfinite(own).all():
                cure = f"Give one number, or one for each of its {len(self.joints)} joints"
                raise InputError(self._where, f"{key} does not fit its joints", cure)
            values[self.joints] = own
        return values

    def _gains(self, robot: Robot, gain: str) -> Floats:
        stated = getattr(robot, gain)
        joints, action = robot.mechanism.joints, self.policy.action
        own = [robot.servo_gain(joint, gain) for joint in joints]
        values = np.array([stated.get(j.name, o) for j, o in zip(joints, own, strict=True)], float)
        if action == "feedforward" or (action, gain) == ("target_velocity", "kp"):
            values[self.joints] = 0
        values = self._override(values, gain)
        is_needed = (action, gain) in (("target", "kp"), ("target_velocity", "kd"))
        if is_needed and np.isnan(values[self.joints]).any():
            cure = f"Give `{gain}` with the policy, or [gains] in robot.toml"
            raise InputError(self._where, f"sets a {action}, but has no {gain}", cure)
        if (values < 0).any():
            raise InputError(self._where, f"has a negative {gain}", "Give zero or more")
        return np.nan_to_num(values)

    def _imu(self, robot: Robot) -> tuple[Floats, Floats]:
        """The IMU's position and axes in the base's frame."""
        mechanism, name = robot.mechanism, self.policy.imu
        if name is None:
            return np.zeros(3), np.eye(3)
        if name not in mechanism.frames:
            problem = f"{robot.source} has no site or link {name!r} for the imu"
            raise InputError(self._where, problem, suggest(name, mechanism.frames))
        frame, floats = mechanism.frames[name], "base" in mechanism.bodies
        if mechanism.carriers[frame.link] >= 0 or mechanism.floaters[frame.link] != floats - 1:
            raise InputError(self._where, f"{name} is not on the base", "Name a frame that is")
        if not floats:
            return np.zeros(3), frame.rotation
        base = mechanism.links[mechanism.bodies["base"]]
        return in_body_frame(mechanism, 0, frame.position), base.rotation.T @ frame.rotation
