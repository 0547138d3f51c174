"""A joint's zero that is a quarter or half turn from the model's, as measured efforts show it.

A drive and a model often count from different poses, such as upright and stretched out. A fit on
torques would hide that in masses that the arm does not have.
"""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.findings import Finding
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.kinematics import holding_torque
from gapmeter.validation.effort_bounds import (
    CURED,
    MASS_MARGIN,
    SUSPECT,
    JointTorques,
    arms_of,
    nearest,
    unexplained,
)
from gapmeter.validation.views import channels_of

_TURNS = np.radians([90, -90, 180])
_ROWS = 80
# A turn must leave at most this share of the squared misfit that a simpler cure leaves.
_BETTER = 0.5


def zero_finding(
    arm: list[JointTorques], values: LaneValues, rival: float, stops: bool
) -> Finding | None:
    """If one or two turned zeros explain the efforts that no arm like the model could need.

    `rival` is the cost that is left if the efforts themselves are corrected instead.
    """
    run, before = arm[0].joint.run, nearest(arm).misfits
    hinges = [own.joint for own in arm if not own.joint.is_slider]
    axes = np.eye(len(run.mechanism.joints))[[joint.place for joint in hinges]]
    ones = axes[:, None] * _TURNS[:, None]
    # Of joints up to two apart, since a turned shoulder is often undone at the elbow or the wrist.
    twos = [a[:, None] + b for n, a in enumerate(ones) for b in ones[n + 1 : n + 3]]
    found = []
    for turns in (np.reshape(own, (-1, axes.shape[1])) for own in (ones, twos) if len(own)):
        turn = turns[np.sum([_gravity_misfits(own, turns) for own in arm], axis=0).argmin()]
        turned = arms_of(run, {**values, "encoder_offset": values["encoder_offset"] - turn})
        found.append((turn, nearest(next(x for x in turned if x[0].joint is arm[0].joint))))
    if not found:
        return None
    turn, after = found[-1 if found[-1][1].cost < _BETTER * found[0][1].cost else 0]
    allowed = np.where(before < SUSPECT, SUSPECT, CURED * before.clip(0, 1))
    if after.cost > _BETTER * rival or (after.misfits > allowed).any():
        return None
    joints = [joint for joint in hinges if turn[joint.place]]
    moves = (f"{own.name}'s zero is {np.degrees(turn[own.place]):+.0f}°" for own in joints)
    lines = (f'"{own.name}" = {turn[own.place]:.5g}' for own in joints)
    return Finding(
        "offset",
        channels_of(joints, "position"),
        f"the efforts fit the model's weight only if {' and '.join(moves)} from the model's",
        f"Add {' and '.join(lines)} under [log.offsets] in robot.toml, and check the other joints' "
        "zeros, which gravity may not show. An arm on a wall or a ceiling looks alike, and needs "
        "`gravity` there instead",
        stops,
    )


def _gravity_misfits(own: JointTorques, turns: Floats) -> Floats:
    """For each turn, the squared share of the effort that no positive weight and drive explain."""
    mechanism, poses = own.joint.run.mechanism, own.poses[:_ROWS]
    held = holding_torque(mechanism, (turns[:, None] + poses).reshape(-1, poses.shape[1]))
    weights = (held @ own.shares).reshape(len(turns), -1).T
    others = np.c_[own.drive, own.swung + own.spun][:_ROWS]
    left = unexplained(np.c_[own.effort[:_ROWS], weights], others)
    left /= np.linalg.norm(own.effort[:_ROWS]).clip(1e-30)
    effort, weights = left[:, :1], left[:, 1:]
    scales = (effort * weights).sum(axis=0) / np.square(weights).sum(axis=0).clip(1e-12)
    misfits: Floats = np.square(effort - scales.clip(1 / MASS_MARGIN) * weights).sum(axis=0)
    return misfits
