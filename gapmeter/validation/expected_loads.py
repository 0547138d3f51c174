"""What can keep a sound joint from its target: the model's loads, its stops and its torque limit.

A joint that strays no further than these allow is no evidence of a mistake.
"""

from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.start_state import rest_position
from gapmeter.simulators.kinematics import Loads
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.validation.series import rate, smoothed
from gapmeter.validation.views import JointView, RunView

# A model's loads may be this many times too small.
_LOAD_MARGIN = 1.5
# In radians: backlash, a dead band, and friction that the model lacks.
_PLAY = 0.03
# On the ground, a leg may carry this share of the robot's weight at its full length.
_STANCE_SHARE = 1 / 3
# A motor is saturated when the model needs this share of its limit, and for a while either side.
_SATURATED, _RECOVERY_SECONDS = 0.8, 0.3
# On the ground, a cure must cut an error of this many radians to this share.
_STRIDE, _CURED = 0.15, 0.5
_POSE_SECONDS, _MAX_POSES = 0.02, 1500


class ExpectedLoads:
    """Of one run, on its grid. The model's dynamics are worked out only once they are asked for."""

    def __init__(self, run: RunView) -> None:
        self._run = run
        self._mechanism = run.robot.mechanism if run.robot else None

    @cached_property
    def is_on_the_ground(self) -> bool:
        if self._run.robot and self._run.robot.base == "fixed":
            return False
        is_logged = any(name.startswith("base.") for name in self._run.recording.channels)
        return is_logged or bool(self._mechanism and "base" in self._mechanism.bodies)

    def are_known(self, joint: JointView) -> bool:
        return joint.model is not None and joint.stiffness is not None

    def is_tied(self, joint: JointView) -> bool:
        """To another joint, whose loads and motor then act on it too."""
        if self._mechanism is None or joint.model is None:
            return False
        groups = [(own, rule[0]) for own, rule in self._mechanism.couplings.items()]
        shared = [item.joints for item in self._mechanism.actuators if len(item.joints) > 1]
        return any(self._place(joint) in group for group in (*groups, *shared))

    def size(self, joint: JointView) -> float:
        """The RMS of the torques that its weight and inertia take; 0 with no model."""
        return float(np.sqrt(np.mean(self._torques(joint) ** 2, axis=1)).max())

    def explain(self, joint: JointView, one_way: bool = False) -> bool:
        """Whether they account for its mean distance from its target, or for that to one side."""
        if not self.are_known(joint):
            return self.is_on_the_ground
        rows = joint.tracked & ~self.saturated(joint)
        if 2 * rows.sum() < joint.tracked.sum():
            return True
        errors = np.array([joint.error, joint.error - self.lag_error(joint)])[:, rows]
        sizes = np.abs(errors.mean(axis=1)) if one_way else np.abs(errors).mean(axis=1)
        return bool(sizes.min() < self.sag(joint)[rows].mean())

    def may_be_sound(self, joint: JointView, cured: Floats) -> bool:
        """Whether the joint may be sound, though it would be nearer its target at `cured`.

        The ground can explain nearly any error, but not one that a cure all but removes.
        """
        if not self.explain(joint):
            return False
        errors = np.abs(np.array([joint.error, joint.target - cured]))[:, joint.tracked]
        own, left = errors.mean(axis=1)
        is_cured = own > _STRIDE * joint.size and left < _CURED * own
        return not (self.is_on_the_ground and is_cured and joint.response)

    def sag(self, joint: JointView) -> Floats:
        """How far its loads can hold it off, apart from its own inertia and damping."""
        assert joint.model and self._mechanism and joint.stiffness is not None
        if self.is_tied(joint):
            return np.full(len(joint.grid), np.inf)
        static, coupled, _ = self._torques(joint)
        loads = np.abs(static) + np.abs(coupled) + np.abs(joint.command("feedforward"))
        loads += joint.model.friction
        if self.is_on_the_ground:
            loads += _ground_load(self._mechanism, self._place(joint))
        sag: Floats = _LOAD_MARGIN * loads / np.maximum(joint.stiffness, 1e-12) + _PLAY * joint.size
        return sag

    def lag_error(self, joint: JointView) -> Floats:
        """How far its own inertia, damping and friction keep it behind, by the model."""
        assert joint.stiffness is not None
        own = self.needed(joint) - self.load(joint)
        own += joint.damping * (joint.speed - joint.command("target_velocity"))
        lag_error: Floats = (
            own / np.maximum(joint.stiffness, 1e-12) + joint.own_filter * joint.speed
        )
        return lag_error

    def load(self, joint: JointView) -> Floats:
        """The torque that gravity, its spring and the other joints' motion ask of it."""
        load: Floats = self._torques(joint)[:2].sum(axis=0)
        return load

    def needed(self, joint: JointView) -> Floats:
        """The torque that the model needs to move as the log says."""
        friction: Floats | float = 0.0
        if joint.model:
            speed = smoothed(joint.speed, 3)
            friction = joint.model.damping * speed + joint.model.friction * np.sign(speed)
        needed: Floats = self._torques(joint).sum(axis=0) + friction
        return needed

    def saturated(self, joint: JointView) -> Flags:
        """The rows in which its motor has no torque to spare, or has just had none."""
        if joint.model is None or not np.isfinite(joint.model.drive.torque_limit):
            return np.zeros(len(joint.grid), bool)
        needed, drive = self.needed(joint), joint.model.drive
        is_over = (needed > _SATURATED * drive.highest_torque) & (joint.error > 0)
        is_over |= (needed < _SATURATED * drive.lowest_torque) & (joint.error < 0)
        saturated: Flags = (
            smoothed(is_over.astype(float), round(2 * _RECOVERY_SECONDS / joint.step)) > 1e-6
        )
        return saturated

    def _torques(self, joint: JointView) -> Floats:
        """(3, rows): of gravity and its spring, of the other joints' inertia, and of its own."""
        if joint.model is None:
            return np.zeros((3, len(joint.grid)))
        time, torques = self._dynamics
        parts = np.array([np.interp(joint.grid, time, row) for row in torques[self._place(joint)]])
        parts[0] += joint.model.stiffness * (joint.position - joint.model.spring_reference)
        return parts

    @cached_property
    def _dynamics(self) -> tuple[Floats, Floats]:
        assert self._mechanism
        mechanism, grid, step = self._mechanism, self._run.clocks.grid, self._run.joints[0].step
        every = max(int(_POSE_SECONDS / step), len(grid) // _MAX_POSES + 1)
        time = grid[::every]
        poses = np.tile([rest_position(item) for item in mechanism.joints], (len(time), 1))
        accelerations = np.zeros_like(poses)
        for joint in self._run.joints:
            if joint.model:
                slow = smoothed(joint.position, every + 1)
                poses[:, self._place(joint)] = slow[::every]
                accelerations[:, self._place(joint)] = rate(rate(slow, step), step)[::every]
        accelerations[[0, -1]] = 0  # Smoothing bends the ends.
        loads = Loads(mechanism, poses, [link.inertial for link in mechanism.links])
        masses = loads.mass_matrices()
        own = np.einsum("njj->nj", masses) * accelerations
        coupled = np.einsum("nij,nj->ni", masses, accelerations) - own
        own += [item.armature for item in mechanism.joints] * accelerations
        return time, np.array([-loads.gravity, coupled, own]).transpose(2, 0, 1)

    def inertia(self, joint: JointView) -> float:
        """What its servo feels at once, while the other joints give way."""
        return float(self._least_inertias[self._place(joint)])

    @cached_property
    def _least_inertias(self) -> Floats:
        assert self._mechanism
        joints, links = self._mechanism.joints, self._mechanism.links
        pose = np.array([[rest_position(item) for item in joints]])
        masses = Loads(self._mechanism, pose, [link.inertial for link in links]).mass_matrices()[0]
        masses += np.diag([item.armature + 1e-9 for item in joints])
        inertias: Floats = 1 / np.linalg.inv(masses).diagonal()
        return inertias

    def _place(self, joint: JointView) -> int:
        assert self._mechanism
        return self._mechanism.joint_names.index(joint.name)


def _ground_load(mechanism: Mechanism, joint: int) -> float:
    own, carried = mechanism.joints[joint], {joint}
    for index, other in enumerate(mechanism.joints):
        if other.parent in carried:
            carried.add(index)
    ends = [
        s.position
        for s in mechanism.shapes
        if s.link >= 0 and mechanism.carriers[s.link] in carried
    ]
    lever = max(
        (1.0 if own.slides else np.linalg.norm(end - own.anchor) for end in ends), default=np.inf
    )
    mass = sum(link.inertial.mass for link in mechanism.links)
    return float(_STANCE_SHARE * mass * np.linalg.norm(mechanism.gravity) * lever)
