"""The torque balance of a slowed-down run: servo + gravity = inertia × acceleration + friction."""

from __future__ import annotations

import numpy as np

from gapmeter.arrays import Floats, Ints
from gapmeter.checks.series import smoothed
from gapmeter.checks.views import FEWEST_ROWS, JointView
from gapmeter.playback.start_state import rest_position
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.mechanism import Mechanism

_POSES, _SMOOTHING_SECONDS = 200, 0.2
# How far a model's weights may be off.
_MASS_SCALES = (0.6, 1.6)


class Balance:
    """Armature, damping and friction are unknown, so whatever they could explain is taken out."""

    def __init__(
        self, mechanism: Mechanism, joints: list[JointView], rows: Ints, width: int
    ) -> None:
        self._mechanism = mechanism
        self._is_si = all(joint.has_si_gains for joint in joints if joint.is_servoed)
        self._poses = np.tile([rest_position(joint) for joint in mechanism.joints], (len(rows), 1))
        accelerations, spent, self._others = np.zeros_like(self._poses), {}, {}

        def slow(values: Floats) -> Floats:
            return smoothed(smoothed(values, width), width)[rows]

        for joint in joints:
            place, speed = self._place(joint), np.gradient(joint.position, joint.step)
            self._poses[:, place] = slow(joint.position)
            accelerations[:, place] = slow(np.gradient(speed, joint.step))
            if joint.is_servoed:
                error = joint.target - joint.position
                spent[place] = slow(joint.demand(speed) if self._is_si else error)
            direction = _last_direction(smoothed(speed, 3))
            self._others[place] = np.c_[accelerations[:, place], slow(speed), slow(direction)]
        matrices, self._gravity = self._loads(self._poses)
        inertial = np.einsum("nij,nj->ni", matrices, accelerations) * self._is_si
        self._spent = {place: torque - inertial[:, place] for place, torque in spent.items()}

    @classmethod
    def of(cls, mechanism: Mechanism, joints: list[JointView]) -> Balance | None:
        """None if too little of the run is under servo control, or its numbers are absurd."""
        joints = [joint for joint in joints if joint.model]
        tracked = [joint.tracked for joint in joints if joint.is_servoed]
        if (
            not tracked
            or max(np.abs(c.values).max() for j in joints for c in j.logged.values()) > 1e9
        ):
            return None
        width = max(round(_SMOOTHING_SECONDS / joints[0].step), 1)
        rows = np.flatnonzero(np.all(tracked, axis=0))[2 * width : -2 * width]
        if len(rows) < FEWEST_ROWS:
            return None
        return cls(mechanism, joints, rows[:: len(rows) // _POSES + 1], width)

    def misfit(self, members: list[JointView]) -> float:
        """The squared torque left unexplained in some joints."""
        return float(self._left(members, self._gravity[:, :, None], np.ones((1, 1)))[0])

    def misfits_if_turned(
        self, joint: JointView, turns: Floats, members: list[JointView]
    ) -> Floats:
        """As a zero turns by δ, every gravity torque goes as a + b cos δ + c sin δ."""
        shift = np.eye(self._poses.shape[1])[self._place(joint)]
        quarter, half = (self._loads(self._poses + shift * a)[1] for a in (np.pi / 2, np.pi))
        constant = (self._gravity + half) / 2
        parts = np.stack([constant, self._gravity - constant, quarter - constant], axis=-1)
        return self._left(
            members, parts, np.array([np.ones(len(turns)), np.cos(turns), np.sin(turns)])
        )

    def _left(self, members: list[JointView], parts: Floats, mixes: Floats) -> Floats:
        rest = []
        for place in map(self._place, members):
            both, others = np.c_[self._spent[place], parts[:, place]], self._others[place]
            rest.append(both - others @ np.linalg.lstsq(others, both, rcond=None)[0])
        spent, loads = np.vstack(rest)[:, :1], np.vstack(rest)[:, 1:] @ mixes
        scale = -(spent * loads).sum(axis=0) / ((loads**2).sum(axis=0) + 1e-30)
        # With unknown gains the servos are taken to be alike, and of any stiffness.
        scale = np.clip(scale, *(_MASS_SCALES if self._is_si else (0, np.inf)))
        misfits: Floats = ((spent + scale * loads) ** 2).sum(axis=0)
        return misfits

    def _place(self, joint: JointView) -> int:
        return self._mechanism.joint_names.index(joint.name)

    def _loads(self, poses: Floats) -> tuple[Floats, Floats]:
        inertials = [link.inertial for link in self._mechanism.links]
        return mass_and_gravity(self._mechanism, poses, inertials)


def _last_direction(speed: Floats) -> Floats:
    """At rest, friction keeps the side that it had."""
    rows = np.maximum.accumulate(np.where(np.abs(speed) > 0.02, np.arange(len(speed)), 0))
    return np.sign(speed[rows])
