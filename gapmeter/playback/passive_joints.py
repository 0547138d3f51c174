"""What the observer does about the joints that a walking robot has no encoders on."""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.simulators.kinematics import from_the_base, robot_shapes, shape_corners
from gapmeter.simulators.model.assembly import assembled, assembler_of
from gapmeter.simulators.model.mechanism import Mechanism


def unlogged_springs(mechanism: Mechanism, run: AlignedRun) -> Flags:
    return np.asarray(~_is_logged(run) & (mechanism.springs[0] > 0))


def on_loaded_springs(
    mechanism: Mechanism, run: AlignedRun, position: Floats, pose: Floats, torque: Floats
) -> tuple[Floats, Floats]:
    """On slack ones, a robot would fall, and bounce for far longer than the observer watches."""
    is_sprung, pose = unlogged_springs(mechanism, run), pose.copy()
    loaded = assembler_of(mechanism).loaded(position, torque, is_sprung, _feet(mechanism))
    loaded = assembled(mechanism, loaded, 0 * loaded, _is_logged(run) | is_sprung)[0]
    if "z" not in run.bodies[0].channels:
        pose[:, 0, 2] += _lowest(mechanism, position, pose) - _lowest(mechanism, loaded, pose)
    return loaded, pose


def keep_closed(
    mechanism: Mechanism, run: AlignedRun, before: Sequence[Floats], now: Sequence[Floats]
) -> None:
    """Move the other joints in `now` as the logged ones have, since an open loop snaps shut.

    Both hold positions and velocities.
    """
    is_logged = _is_logged(run)
    if mechanism.has_equalities and not is_logged.all():
        transfer = assembler_of(mechanism).along(before[0], is_logged, np.ones_like(is_logged))[1]
        for old, new in zip(before, now, strict=True):
            new[:] = old + np.matvec(transfer, new - old)


def _is_logged(run: AlignedRun) -> Flags:
    return np.array(["position" in own for own in run.channels], bool)


def _feet(mechanism: Mechanism) -> list[str]:
    """The last link of each limb that can touch anything."""
    touches, inner = {shape.link for shape in robot_shapes(mechanism)}, set[int]()
    for index, link in reversed(list(enumerate(mechanism.links))):
        if index in touches or index in inner:
            inner.add(link.parent)
    return [mechanism.links[index].name for index in sorted(touches - inner)]


def _lowest(mechanism: Mechanism, position: Floats, pose: Floats) -> Floats:
    corners, radii = shape_corners(mechanism, position)
    offsets = from_the_base(mechanism, pose[:, 0, 3:], corners)
    heights: Floats = (offsets[..., 2] - radii).min(axis=1)
    return heights
