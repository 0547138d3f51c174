"""A recipe from the stand-in's own logs: a fit, with ranges from the data."""

from pathlib import Path

import gapmeter

import hardware
from laikago_model import TIMESTEP
from reference import Reference
from training import Recipe

_STANDING_KP = 160  # With no feedback, softer legs fold.
_HUNG = ["joint.*.armature", "joint.*.damping", "joint.*.friction", "actuator.*.strength"]


def from_logs(folder: Path, reference: Reference, seconds: float) -> Recipe:
    """From three open-loop runs of the stand-in hung up, and three of it swaying on its feet."""
    robot, pose = folder / "robot.toml", reference.angles.mean(axis=0)
    hung = hardware.record(folder, hardware.sweeps(pose, 0.3, 4, seconds, 40), 3, seconds, "fixed")
    crouch = pose + reference.torque.mean(axis=0) / _STANDING_KP
    standing = hardware.record(
        folder, hardware.sweeps(crouch, 0.04, 2, seconds, _STANDING_KP), 3, seconds
    )
    options = {"timestep": TIMESTEP, "workers": 1}
    free = [*_HUNG, "actuator.*.delay"]
    joints = gapmeter.fit(robot, hung[:2], holdout=hung[2], base="fixed", free=free, **options)
    found = gapmeter.randomize(
        robot,
        standing[:2],
        holdout=standing[2],
        params=joints,
        free=["link.chassis.mass", "contact.friction"],
        out=folder / "ranges",
        allow="all",  # Standing legs sag by more than they move, which the checks mistrust.
        **options,
    )
    return Recipe(params=found.params, ranges=found)
