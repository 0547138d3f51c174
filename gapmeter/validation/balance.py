"""The torque balance of a slowed-down run: servo + gravity = inertia × acceleration + friction."""

from __future__ import annotations

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.playback.start_state import rest_position
from gapmeter.recordings.recording import COMMANDED
from gapmeter.simulators.kinematics import Loads
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.validation.series import last_direction, rate, smoothed
from gapmeter.validation.views import MIN_ROWS, JointView

_POSES, _SMOOTHING_SECONDS = 200, 0.2
# How far a model's weights may be off.
_MASS_SCALES = (0.6, 1.6)
# In radians a second.
_SLOWEST = 0.02
_USED = ("position", *COMMANDED)
_NO_RANK = 1e-13


class Balance:
    """Armature, damping and friction are unknown, so whatever they could explain is taken out."""

    def __init__(
        self, mechanism: Mechanism, joints: list[JointView], rows: Ints, width: int
    ) -> None:
        self._mechanism = mechanism
        self._is_si = all(joint.has_si_gains for joint in joints if joint.is_servoed)
        poses = np.tile([rest_position(joint) for joint in mechanism.joints], (len(rows), 1))
        accelerations, self._spent = np.zeros_like(poses), np.zeros_like(poses.T)
        others, self._moves = np.zeros((*self._spent.shape, 3)), np.zeros(self._spent.shape)
        for joint in joints:
            place, speed = self._place(joint), joint.speed
            push = joint.demand(speed) if self._is_si else joint.target - joint.position
            signals = np.array([joint.position, push, last_direction(smoothed(speed, 3))])
            position, push, direction = smoothed(smoothed(signals, width), width)
            # The rows are far enough from the ends for smoothing and differencing to commute.
            speed = rate(position, joint.step)
            poses[:, place], self._spent[place] = position[rows], push[rows]
            accelerations[:, place] = (speed[rows + 1] - speed[rows - 1]) / (2 * joint.step)
            others[place].T[:] = accelerations[:, place], speed[rows], direction[rows]
            # At rest, friction bears any part of the load.
            self._moves[place] = np.abs(speed[rows]) > _SLOWEST * joint.size
            others[place] *= self._moves[place, :, None]
        self._loads = Loads(mechanism, poses, [link.inertial for link in mechanism.links])
        if self._is_si:
            self._spent -= np.einsum("nij,nj->in", self._loads.mass_matrices(), accelerations)
        bases, sizes, _ = np.linalg.svd(others, full_matrices=False)
        self._explicable = bases * (sizes > _NO_RANK * sizes[:, :1])[:, None]

    @classmethod
    def of(cls, mechanism: Mechanism, joints: list[JointView]) -> Balance | None:
        """None if too little of the run is under servo control, or its numbers are impossible."""
        joints = [joint for joint in joints if joint.model]
        tracked = [joint.tracked for joint in joints if joint.is_servoed]
        used = (c.values for j in joints for name, c in j.logged.items() if name in _USED)
        if not tracked or any(max(values.max(), -values.min()) > 1e9 for values in used):
            return None
        width = max(round(_SMOOTHING_SECONDS / joints[0].step), 1)
        rows = np.flatnonzero(np.all(tracked, axis=0))[2 * width : -2 * width]
        if len(rows) < MIN_ROWS:
            return None
        return cls(mechanism, joints, rows[:: len(rows) // _POSES + 1], width)

    def misfit(self, members: list[JointView]) -> float:
        """The squared torque left unexplained in some joints."""
        places = [*map(self._place, members)]
        gravity = self._loads.gravity.T[None, None, places]
        return float(self._left(places, gravity, np.ones((1, 1)))[0, 0])

    def weightless_misfit(self, members: list[JointView]) -> float:
        """The same, if the firmware holds up the weight by a model or an integral term."""
        places = [*map(self._place, members)]
        none = np.zeros((1, 1, len(places), self._spent.shape[1]))
        return float(self._left(places, none, np.ones((1, 1)))[0, 0])

    def misfits_if_turned(
        self, hinges: list[JointView], turns: Floats, members: list[JointView]
    ) -> Floats:
        """(hinges, turns): the same, if one hinge's zero is turned."""
        places = [*map(self._place, members)]
        parts = np.array([self._loads.gravity_if_turned(self._place(j), places) for j in hinges])
        return self._left(
            places, parts, np.array([np.ones(len(turns)), np.cos(turns), np.sin(turns)])
        )

    def _left(self, places: list[int], parts: Floats, mixes: Floats) -> Floats:
        """Gravity's torques are mixes of the `parts`, which are (cases, parts, places, rows)."""
        both = np.concatenate([self._spent[None, places], *parts]).swapaxes(0, 1)
        both, bases = both * self._moves[places, None], self._explicable[places]
        rest = (both - both @ bases @ bases.mT).mT.reshape(-1, both.shape[1])
        # A few rows with the same sums of squares and of products.
        few = np.asarray(np.linalg.qr(rest, mode="r"))
        spent, loads = few[:, :1, None], few[:, 1:].reshape(-1, *parts.shape[:2]) @ mixes
        scale = -(spent * loads).sum(axis=0) / ((loads**2).sum(axis=0) + 1e-30)
        # With unknown gains the servos are taken to be alike, and of any stiffness.
        scale = np.clip(scale, *(_MASS_SCALES if self._is_si else (0, np.inf)))
        misfits: Floats = ((spent + scale * loads) ** 2).sum(axis=0)
        return misfits

    def _place(self, joint: JointView) -> int:
        return self._mechanism.joint_names.index(joint.name)
