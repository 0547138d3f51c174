"""Reasons why a sound joint may stay far from its target, so that a finding only warns."""

from dataclasses import replace

import numpy as np

from gapmeter.arrays import Ints
from gapmeter.checks.views import JointView, RunView
from gapmeter.playback.start_state import rest_position
from gapmeter.recordings.findings import Finding
from gapmeter.simulators.kinematics import Loads

# A joint that starts away from its target may take this long to follow it.
_SETTLE_SECONDS = 2.0
# No start gives a position this many times the size of its target, or the reverse.
_BEYOND_DOUBT = 20
# A model's weights may be this many times too small.
_LOAD_MARGIN = 1.5
_POSES = 50


def unless_excused(finding: Finding | None, joint: JointView, run: RunView) -> Finding | None:
    if finding is None or not joint.is_servoed:
        return finding
    if _is_brief(joint):
        reason = "it is driven too briefly to be sure"
    elif _is_overpowered(joint, run):
        reason = "its gain is soft enough for its load or feed-forward torque to do that"
    else:
        return finding
    return replace(finding, message=f"{finding.message}, though {reason}", stops=False)


def _is_brief(joint: JointView) -> bool:
    sizes = [np.abs(values[joint.tracked]).max() for values in (joint.position, joint.target)]
    is_short = joint.tracked.sum() * joint.step < _SETTLE_SECONDS
    return bool(is_short and max(sizes) < _BEYOND_DOUBT * min(sizes))


def _is_overpowered(joint: JointView, run: RunView) -> bool:
    if not joint.has_si_gains:
        return False
    rows = np.flatnonzero(joint.tracked)
    kp, push = (joint.command(name)[rows] for name in ("kp", "feedforward"))
    pull = np.abs(kp * (joint.target - joint.position)[rows]).mean()
    # Unevenly spaced, so that no periodic motion is met in one phase only.
    poses = np.random.default_rng(0).choice(rows, _POSES)
    return bool(pull < _LOAD_MARGIN * (np.abs(push).mean() + _load(joint, run, poses)))


def _load(joint: JointView, run: RunView, rows: Ints) -> float:
    """The mean size of the torque of gravity and of the joint's spring, at the measured poses."""
    if run.robot is None or joint.model is None:
        return 0.0
    mechanism = run.robot.mechanism
    poses = np.tile([rest_position(item) for item in mechanism.joints], (len(rows), 1))
    for other in run.joints:
        if other.model:
            poses[:, mechanism.joint_names.index(other.name)] = other.position[rows]
    gravity = Loads(mechanism, poses, [link.inertial for link in mechanism.links]).gravity
    spring = joint.model.stiffness * (joint.position[rows] - joint.model.spring_reference)
    weight = gravity[:, mechanism.joint_names.index(joint.name)]
    return float((np.abs(weight) + np.abs(spring)).mean())
