"""A joint whose position and target share a wrong zero, which only gravity's load can show.

As one joint's zero turns by δ, every joint's gravity torque goes as a + b cos δ + c sin δ. So
three evaluations give the load at any δ, to set against the torque that the servos spent.
"""

from collections.abc import Iterator

import numpy as np

from gapmeter.arrays import Floats, Ints
from gapmeter.checks.series import smoothed
from gapmeter.checks.views import FEWEST_ROWS, JointView, RunView
from gapmeter.playback.start_state import rest_position
from gapmeter.recordings.findings import Finding
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.mechanism import Mechanism

_POSES, _SMOOTHING_SECONDS = 200, 0.2
_TURNS = np.radians(np.arange(-180, 180, 3))
# Another zero must be this far, and leave at most this share of the misfit.
_LEAST_TURN, _BETTER = 0.5, 0.25
# How far a model's weights may be off.
_MASS_SCALES = (0.6, 1.6)


def sag_findings(run: RunView, joints: list[JointView]) -> Iterator[Finding]:
    if run.robot is None or run.robot.conditions:  # Conditions change the loads from run to run.
        return
    mechanism = run.robot.mechanism
    places = {name: index for index, name in enumerate(mechanism.joint_names)}
    by_place = {places[j.name]: j for j in joints if j.model and j.is_servoed}
    if not by_place:
        return
    rows = np.flatnonzero(np.all([joint.tracked for joint in by_place.values()], axis=0))
    width = max(round(_SMOOTHING_SECONDS / joints[0].step), 1)
    rows = rows[2 * width : -2 * width]
    if len(rows) < FEWEST_ROWS:
        return
    rows = rows[:: len(rows) // _POSES + 1]
    balance = _Balance(mechanism, {places[j.name]: j for j in run.joints if j.model}, rows, width)
    for limb in dict.fromkeys(mechanism.limbs[place] for place in by_place):
        members = [place for place in by_place if mechanism.limbs[place] == limb]
        hinges = [place for place in members if not by_place[place].is_slider]
        misfits = np.array([balance.misfits(place, members) for place in hinges])
        if not hinges:
            continue
        which, best = np.unravel_index(misfits.argmin(), misfits.shape)
        near = misfits[:, np.abs(_TURNS) < _LEAST_TURN / 2.5].min()
        if abs(_TURNS[best]) >= _LEAST_TURN and misfits.min() < _BETTER * near:
            yield _finding(by_place[hinges[which]], float(_TURNS[best]))


def _finding(joint: JointView, turn: float) -> Finding:
    return Finding(
        "offset",
        joint.channels("position", "target"),
        f"{joint.name}'s sag under gravity fits a zero about {turn:+.1f} rad from the model's",
        f'If it was calibrated anew, put "{joint.name}" and the exact angle under [log.offsets] in '
        "robot.toml. Mirrored limbs in the wrong order of `joints` look the same, and so does a "
        "tilted mounting, for which there is `gravity`",
    )


def _last_direction(speed: Floats) -> Floats:
    """At rest, friction keeps the side that it had."""
    rows = np.maximum.accumulate(np.where(np.abs(speed) > 0.02, np.arange(len(speed)), 0))
    return np.sign(speed[rows])


class _Balance:
    """Servo torque + gravity = inertia × acceleration + friction, at some poses of a run."""

    def __init__(
        self, mechanism: Mechanism, joints: dict[int, JointView], rows: Ints, width: int
    ) -> None:
        self._mechanism = mechanism
        self._is_si = all(joint.has_si_gains for joint in joints.values() if joint.is_servoed)
        self._poses = np.tile([rest_position(joint) for joint in mechanism.joints], (len(rows), 1))
        accelerations, spent, self._others = np.zeros_like(self._poses), {}, {}

        def slow(values: Floats) -> Floats:
            return smoothed(smoothed(values, width), width)[rows]

        for place, joint in joints.items():
            speed = np.gradient(joint.position, joint.step)
            self._poses[:, place] = slow(joint.position)
            accelerations[:, place] = slow(np.gradient(speed, joint.step))
            spent[place] = slow(
                joint.demand(speed) if self._is_si else joint.target - joint.position
            )
            direction = _last_direction(smoothed(speed, 3))
            self._others[place] = np.c_[accelerations[:, place], slow(speed), slow(direction)]
        matrices, self._gravity = self._loads(self._poses)
        inertial = np.einsum("nij,nj->ni", matrices, accelerations) * self._is_si
        self._spent = {place: torque - inertial[:, place] for place, torque in spent.items()}

    def misfits(self, turned: int, members: list[int]) -> Floats:
        """The squared torque left unexplained in the members, at each turn of one zero."""
        shift = np.eye(self._poses.shape[1])[turned]
        quarter, half = (self._loads(self._poses + shift * a)[1] for a in (np.pi / 2, np.pi))
        constant = (self._gravity + half) / 2
        parts = np.stack([constant, self._gravity - constant, quarter - constant], axis=-1)
        mix = np.array([np.ones(len(_TURNS)), np.cos(_TURNS), np.sin(_TURNS)])
        rest = []
        for place in members:
            both, others = np.c_[self._spent[place], parts[:, place]], self._others[place]
            rest.append(both - others @ np.linalg.lstsq(others, both, rcond=None)[0])
        spent, loads = np.vstack(rest)[:, :1], np.vstack(rest)[:, 1:] @ mix
        scale = -(spent * loads).sum(axis=0) / ((loads**2).sum(axis=0) + 1e-30)
        # With unknown gains the servos are taken to be alike, and of any stiffness.
        scale = np.clip(scale, *(_MASS_SCALES if self._is_si else (0, np.inf)))
        misfits: Floats = ((spent + scale * loads) ** 2).sum(axis=0)
        return misfits

    def _loads(self, poses: Floats) -> tuple[Floats, Floats]:
        inertials = [link.inertial for link in self._mechanism.links]
        return mass_and_gravity(self._mechanism, poses, inertials)
