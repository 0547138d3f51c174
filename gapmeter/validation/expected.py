"""What can keep a healthy joint from its target: the model's loads, its stops and its torque limit.

A joint that strays no further than these allow is no evidence of a mistake.
"""

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.validation.series import smoothed
from gapmeter.validation.views import JointView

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


def explains_error(joint: JointView, one_way: bool = False) -> bool:
    """Whether loads and limits explain the mean tracking error, or with `one_way` its bias."""
    if not joint.has_known_loads:
        return joint.run.is_on_the_ground
    rows = joint.tracked & ~saturated(joint)
    if 2 * rows.sum() < joint.tracked.sum():
        return True
    errors = np.array([joint.error, joint.error - lag_error(joint)])[:, rows]
    sizes = np.abs(errors.mean(axis=1)) if one_way else np.abs(errors).mean(axis=1)
    return bool(sizes.min() < sag(joint)[rows].mean())


def may_be_healthy(joint: JointView, cured: Floats) -> bool:
    """Whether the joint may be healthy, though the corrected positions `cured` track better.

    The ground can explain nearly any error, but not one that a cure all but removes.
    """
    if not explains_error(joint):
        return False
    own, left = np.abs(np.array([joint.error, joint.target - cured]))[:, joint.tracked].mean(axis=1)
    is_cured = own > _STRIDE * joint.size and left < _CURED * own
    return not (joint.run.is_on_the_ground and is_cured and joint.response)


def sag(joint: JointView) -> Floats:
    """How far its loads can hold it off, apart from its own inertia and damping."""
    assert joint.model
    if joint.is_tied:
        return np.full(len(joint.grid), np.inf)
    static, coupled, _ = torques(joint)
    loads = np.abs(static) + np.abs(coupled) + np.abs(joint.command("feedforward"))
    loads += joint.model.friction
    if joint.run.is_on_the_ground:
        loads += _ground_load(joint.run.mechanism, joint.place)
    return joint.deflection(_LOAD_MARGIN * loads) + _PLAY * joint.size


def lag_error(joint: JointView) -> Floats:
    """How far its own inertia, damping and friction keep it behind, by the model."""
    damper = joint.gain("kd") * (joint.speed - joint.command("target_velocity"))
    own = torques(joint)[2] + _friction(joint) + damper
    return joint.deflection(own) + joint.own_filter * joint.speed


def error_at_best_gains(joint: JointView) -> Floats:
    """The error that its motion would need, at the kp and kd that explain its errors best."""
    terms = np.array([torques(joint).sum(axis=0) + _friction(joint), smoothed(joint.speed, 3)]).T
    weights = np.linalg.lstsq(terms[joint.tracked], joint.error[joint.tracked])[0]
    errors: Floats = terms @ np.maximum(weights, 0)
    return errors


def load(joint: JointView) -> Floats:
    """The torque that gravity, its spring and the other joints' motion ask of it."""
    total: Floats = torques(joint)[:2].sum(axis=0)
    return total


def saturated(joint: JointView) -> Flags:
    """The rows in which its motor has no torque to spare, or has just had none."""
    if joint.model is None or not np.isfinite(joint.model.drive.torque_limit):
        return np.zeros(len(joint.grid), bool)
    needed, drive = torques(joint).sum(axis=0) + _friction(joint), joint.model.drive
    is_over = (needed > _SATURATED * drive.highest_torque) & (joint.error > 0)
    is_over |= (needed < _SATURATED * drive.lowest_torque) & (joint.error < 0)
    return smoothed(is_over.astype(float), joint.rows(2 * _RECOVERY_SECONDS)) > 1e-6


def torques(joint: JointView) -> Floats:
    """(3, rows): of gravity and its spring, of the other joints' inertia, and of its own."""
    if joint.model is None:
        return np.zeros((3, len(joint.grid)))
    time, by_joint = joint.run.inverse_dynamics
    parts = np.array([np.interp(joint.grid, time, row) for row in by_joint[joint.place]])
    parts[0] += joint.model.stiffness * (joint.position - joint.model.spring_reference)
    return parts


def _friction(joint: JointView) -> Floats:
    assert joint.model
    speed = smoothed(joint.speed, 3)
    return joint.model.damping * speed + joint.model.friction * np.sign(speed)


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
