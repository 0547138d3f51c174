"""From an animal's motion to the path of a robot's base and toes, after Peng and others (2020)."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.features.retarget.landmarks import Animal
from gapmeter.features.retarget.quadruped import STANDING, Quadruped

# A toe stands while it is slower than a share of the trunk's speed plus some leg lengths a second,
# and within some leg lengths of the ground.
_SHARE_OF_SPEED, _CREEP, _LOW = 0.35, 0.3, 0.15
_BRIEFEST_SECONDS = 0.025
_MAX_UNEVENNESS = 0.3
# Shares of the robot's reach.
_MAX_REACH, _CLEARANCE = 0.97, 0.08


class Targets(NamedTuple):
    """In metres, in a world whose floor is at z = 0. `toes` are their centres, (frames, 4, 3)."""

    position: Floats
    orientation: Rotation
    toes: Floats

    @property
    def toes_from_base(self) -> Floats:
        local: Floats = (self.toes - self.position[:, None]) @ self.orientation.as_matrix()
        return local


def leg_length(animal: Animal) -> float:
    return float(np.median(np.linalg.norm(animal.hips - animal.toes, axis=2)))


def find_stance(animal: Animal, rate: float, path: Path) -> Flags:
    """(frames, 4): whether each toe stands."""

    def speed(points: Floats) -> Floats:
        smooth = ndimage.gaussian_filter1d(points, _BRIEFEST_SECONDS * rate / 3, axis=0)
        return np.asarray(np.linalg.norm(np.gradient(smooth, axis=0), axis=-1) * rate)

    length, heights = leg_length(animal), animal.toes[..., 2]
    trunk = speed(animal.spine.mean(axis=1, keepdims=True))
    is_still = speed(animal.toes) < _SHARE_OF_SPEED * trunk + _CREEP * length
    stands = is_still & (heights < np.quantile(heights, 0.1, axis=0) + _LOW * length)
    size = 2 * int(_BRIEFEST_SECONDS * rate) + 1
    stands = ndimage.median_filter(stands, (size, 1), mode="nearest")
    if not stands.any():
        cure = "Give a capture over the ground, and not on a treadmill or following the animal"
        raise InputError(path, "no toe ever stands still", cure)
    lowest = np.where(is_still, heights, np.inf).min(axis=1)[is_still.any(axis=1)]
    if np.ptp(np.quantile(lowest, [0.05, 0.95])) > _MAX_UNEVENNESS * length:
        problem = f"its ground is not level, with {animal.up} up"
        raise InputError(path, problem, "Turn the capture upright, or cut it to a level part")
    return np.asarray(stands)


def fitting_scale(animal: Animal, robot: Quadruped, stance: Flags, frames: slice) -> float:
    """The robot stands as high as is usual, or lower if these frames' strides need that."""
    scale = STANDING * robot.reach / leg_length(animal)
    for _ in range(3):  # The legs' spans are only nearly in proportion to it.
        spans = robot_targets(animal, robot, stance, scale).toes_from_base[frames] - robot.hips
        scale *= min(_MAX_REACH * robot.reach / np.linalg.norm(spans, axis=2).max(), 1)
    return float(scale)


def robot_targets(animal: Animal, robot: Quadruped, stance: Flags, scale: float) -> Targets:
    """A toe is at the robot's hip plus the animal's hip-to-toe vector, and stays put in stance."""
    hips, toes, spine = scale * animal.hips, scale * animal.toes, scale * animal.spine
    forward = spine[:, 0] - spine[:, 1]
    left = (hips[:, 1::2] - hips[:, ::2]).sum(axis=1)
    turn = Rotation.from_matrix(_axes(forward, left))
    # An animal's shoulders and hips differ in height, and a robot's do not.
    slope = np.median(np.arctan2(forward[:, 2], np.linalg.norm(forward[:, :2], axis=1)))
    turn *= Rotation.from_euler("y", slope)
    middle, floor = spine.mean(axis=1), np.median(toes[stance][:, 2])
    middle[:, 2] += np.median(hips[..., 2].mean(axis=1) - middle[:, 2])
    middle[:, 2] += robot.radii.mean() - floor
    position = middle - turn.apply(robot.hips.mean(axis=0))
    targets = position[:, None] + robot.hips @ turn.as_matrix().mT + toes - hips
    targets[..., 2] = toes[..., 2] - floor
    for leg, radius in enumerate(robot.radii):
        targets[:, leg] = _planted(targets[:, leg], stance[:, leg])
        least = _least_lift(targets[:, leg], stance[:, leg], _CLEARANCE * robot.reach)
        targets[:, leg, 2] = radius + np.maximum(targets[:, leg, 2], least)
    return Targets(position, turn, targets)


def stances(stands: Flags) -> list[slice]:
    """One toe's spells on the ground."""
    return [spell for (spell,) in ndimage.find_objects(ndimage.label(stands)[0])]


def _planted(path: Floats, stands: Flags) -> Floats:
    """Hold a toe at one spot of the floor in each stance, and spread the change over its swings."""
    shift, frames = np.zeros_like(path), np.arange(len(path))
    for spell in stances(stands):
        shift[spell] = path[spell].mean(axis=0) * [1, 1, 0] - path[spell]
    if stands.any():
        shift = np.column_stack([np.interp(frames, frames[stands], x[stands]) for x in shift.T])
    return path + shift


def _least_lift(path: Floats, stands: Flags, clearance: float) -> Floats:
    """An arc under each step. A paw curls as it swings, so its marker alone would drag."""
    lift = np.zeros(len(path))
    for before, after in pairwise(stances(stands)):
        first, last = before.stop - 1, after.start
        height = min(clearance, float(np.linalg.norm(path[last] - path[first])) / 4)
        lift[first:last] = height * np.sin(np.linspace(0, np.pi, last - first, endpoint=False))
    return lift


def _axes(forward: Floats, left: Floats) -> Floats:
    up = np.cross(forward, left)
    axes = np.stack([forward, np.cross(up, forward), up], axis=-1)
    return np.asarray(axes / np.linalg.norm(axes, axis=1, keepdims=True))
