"""Clips at the policy's rate, with what the policy and its reward need of each step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from clips import Clip
from laikago_model import TOE_RADIUS, Floats, Legs

RATE = 50
# A toe this far above the lowest one carries nothing.
_LIFTED = 0.02


class Reference(NamedTuple):
    """A row for each step. It starts at the origin, facing x. Vectors are in the base's frame.

    Attributes:
        load: The share of the weight on each toe.
        torque: With which the legs carry that.
        preview: The coming motion, as the policy sees it.
        left: The steps until its clip ends.
    """

    angles: Floats
    speeds: Floats
    position: Floats
    quaternion: Floats
    heading: Floats
    down: Floats
    velocity: Floats
    spin: Floats
    toes: Floats
    jacobians: Floats
    load: Floats
    torque: Floats
    preview: Floats
    left: Floats

    def at(self, steps: Floats | int) -> "Reference":
        return Reference(*(part[steps] for part in self))

    @property
    def seconds(self) -> float:
        return float(self.left[0]) / RATE


def heading_of(turn: Rotation) -> Floats:
    forward = turn.apply([1, 0, 0])
    return np.arctan2(forward[..., 1], forward[..., 0])


def reference_of(clip: Clip) -> Reference:
    frames = clip.frame_seconds * np.arange(len(clip.angles))
    time = np.minimum(np.arange(int(frames[-1] * RATE + 1e-6) + 1) / RATE, frames[-1])
    angles, position = (
        make_interp_spline(frames, x, 1)(time) for x in (clip.angles, clip.position)
    )
    align = Rotation.from_euler("z", -heading_of(clip.orientation[0]))
    turn = align * Slerp(frames, clip.orientation)(time)
    position = align.apply(position - position[0] * [1, 1, 0])
    down, velocity = (
        turn.inv().apply(x) for x in ([0, 0, -1], np.gradient(position, time, axis=0))
    )
    spin = (turn[:-1].inv() * turn[1:]).as_rotvec() * RATE
    spin = (np.r_[spin[:1], spin] + np.r_[spin, spin[-1:]]) / 2

    legs = Legs()
    toes, jacobians = map(np.array, zip(*map(legs.toes, angles), strict=True))
    lift = position[:, 2:] - (toes * down[:, None]).sum(axis=2) - TOE_RADIUS
    load = np.clip(1 - (lift - lift.min(axis=1, keepdims=True).clip(max=_LIFTED)) / _LIFTED, 0, 1)
    load /= np.maximum(load.sum(axis=1, keepdims=True), 1)
    torque = 9.81 * legs.mass * np.einsum("slxj,sl,sx->slj", jacobians, load, down).reshape(-1, 12)

    def ahead(values: Floats, steps: int) -> Floats:
        return values[np.minimum(np.arange(len(time)) + steps, len(time) - 1)]

    preview = [
        2 * (angles - np.tile([0, 0.4, -1.0], 4)),
        4 * (ahead(angles, 2) - angles),
        2 * (ahead(angles, 6) - angles),
        *(2 * ahead(load, steps) for steps in (0, 3, 8)),
        *(ahead(np.c_[velocity, spin / 2], steps) for steps in (0, 5)),
        4 * down[:, :2],
    ]
    speeds, quaternion = np.gradient(angles, time, axis=0), turn.as_quat(scalar_first=True)
    base = position, quaternion, heading_of(turn), down, velocity, spin
    left = np.arange(len(time))[::-1]
    return Reference(angles, speeds, *base, toes, jacobians, load, torque, np.hstack(preview), left)


def joined(references: Sequence[Reference]) -> Reference:
    return Reference(*map(np.concatenate, zip(*references, strict=True)))
