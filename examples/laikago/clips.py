"""Reference motions, in the clip format of Peng and others' motion_imitation.

A frame is the base's position, its quaternion x, y, z, w, and 12 angles. Their own clips are for a
model whose y is up. One from `gapmeter retarget` names its `Joints`, and is for the model as it is.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import gapmeter

from laikago_model import JOINTS, TOE_RADIUS, Floats, Legs

LEVEL = Rotation.from_quat([0.5, 0.5, 0.5, 0.5])
MAX_BYTES = 20_000_000
# Each leg's place in the cycle, and how far from the middle its toe steps.
GAITS = {"trot": ((0, 0.5, 0.5, 0), 0.12), "pace": ((0, 0.5, 0, 0.5), 0.08)}
_SPEED, _PERIOD, _DUTY, _HEIGHT, _LIFT, _FRAMES = 0.8, 0.4, 0.55, 0.42, 0.08, 40
_HIPS = np.array([0.2, 0.2, -0.237, -0.237])


@dataclass(frozen=True)
class Clip:
    """`orientation` is for the model whose z is up."""

    name: str
    frame_seconds: float
    position: Floats
    orientation: Rotation
    angles: Floats


def generated(gait: str, cycles: int = 12) -> Clip:
    """Synthetic: toes slide back while they stand, and swing forward on a half sine."""
    phases, width = GAITS[gait]
    share = np.arange(_FRAMES) / _FRAMES
    phase = (share[:, None] + phases) % 1
    swing = np.clip((phase - _DUTY) / (1 - _DUTY), 0, 1)
    travel = np.where(phase < _DUTY, 0.5 - phase / _DUTY, -np.cos(np.pi * swing) / 2)
    toes = np.empty((len(share), 4, 3))
    toes[..., 0] = _HIPS + _SPEED * _PERIOD * _DUTY * travel
    toes[..., 1] = width * np.array([-1, 1, -1, 1])
    toes[..., 2] = TOE_RADIUS - _HEIGHT + _LIFT * np.sin(np.pi * swing)
    legs = Legs()
    angles = np.array([legs.angles(frame) for frame in toes])
    frames = np.arange(cycles * _FRAMES + 1)
    position = frames[:, None] * [_SPEED * _PERIOD / _FRAMES, 0, 0] + [0, 0, _HEIGHT]
    level = Rotation.identity(len(frames))
    return Clip(gait, _PERIOD / _FRAMES, position, level, angles[frames % _FRAMES])


def load_clip(name: str) -> Clip:
    return generated(name) if name in GAITS else read_clip(Path(name))


def read_clip(path: Path) -> Clip:
    cure = "Give JSON with a FrameDuration and three or more Frames of 19 numbers, under 20 MB"
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("too large")
        content = json.loads(path.read_bytes())
        step, frames = float(content["FrameDuration"]), np.array(content["Frames"], float)
        if frames.shape[1:] != (19,) or len(frames) < 3 or not np.isfinite(frames).all():
            raise ValueError(f"its frames have the shape {frames.shape}, or are not finite")
        if not 0 < step < 1:
            raise ValueError(f"a frame lasts {step} s")
        orientation, angles = Rotation.from_quat(frames[:, 3:7]), frames[:, 7:]
        if "Joints" not in content:
            orientation *= LEVEL.inv()
        elif sorted(names := content["Joints"]) == sorted(JOINTS):
            angles = angles[:, [names.index(name) for name in JOINTS]]
        else:
            raise gapmeter.InputError(path, "is for another robot", "Retarget it onto Laikago")
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise gapmeter.InputError(path, f"is no clip: {error}", cure) from None
    return Clip(path.stem, step, frames[:, :3], orientation, angles)
