"""Reference motions, in the clip format of Peng and others' motion_imitation.

A frame is the base's position, its quaternion x, y, z, w for a model whose y is up, and 12 angles.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import gapmeter

from laikago_model import TOE_RADIUS, Floats, Legs

LEVEL = Rotation.from_quat([0.5, 0.5, 0.5, 0.5])
MAX_BYTES = 20_000_000
# Each leg's place in the cycle, and how far from the middle its toe steps.
GAITS = {"trot": ((0, 0.5, 0.5, 0), 0.12), "pace": ((0, 0.5, 0, 0.5), 0.08)}
_SPEED, _PERIOD, _DUTY, _HEIGHT, _LIFT, _FRAMES = 0.8, 0.4, 0.55, 0.42, 0.08, 40
_HIPS = np.array([0.2, 0.2, -0.237, -0.237])


@dataclass(frozen=True)
class Clip:
    """Its last frame starts the next loop. `orientation` is for the model whose z is up."""

    frame_seconds: float
    position: Floats
    orientation: Rotation
    angles: Floats


def generated(gait: str) -> Clip:
    """Synthetic: toes slide back while they stand, and swing forward on a half sine."""
    phases, width = GAITS[gait]
    share = np.linspace(0, 1, _FRAMES + 1)
    phase = (share[:, None] + phases) % 1
    swing = np.clip((phase - _DUTY) / (1 - _DUTY), 0, 1)
    travel = np.where(phase < _DUTY, 0.5 - phase / _DUTY, -np.cos(np.pi * swing) / 2)
    toes = np.empty((len(share), 4, 3))
    toes[..., 0] = _HIPS + _SPEED * _PERIOD * _DUTY * travel
    toes[..., 1] = width * np.array([-1, 1, -1, 1])
    toes[..., 2] = TOE_RADIUS - _HEIGHT + _LIFT * np.sin(np.pi * swing)
    legs = Legs()
    position = share[:, None] * [_SPEED * _PERIOD, 0, 0] + [0, 0, _HEIGHT]
    angles = np.array([legs.angles(frame) for frame in toes])
    return Clip(_PERIOD / _FRAMES, position, Rotation.identity(len(share)), angles)


def write_clip(clip: Clip, path: Path) -> None:
    frames = np.c_[clip.position, (clip.orientation * LEVEL).as_quat(), clip.angles]
    content = {
        "LoopMode": "Wrap",
        "FrameDuration": clip.frame_seconds,
        "EnableCycleOffsetPosition": True,
        "EnableCycleOffsetRotation": False,
        "Frames": frames.round(5).tolist(),
    }
    path.write_text(json.dumps(content))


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
        orientation = Rotation.from_quat(frames[:, 3:7]) * LEVEL.inv()
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise gapmeter.InputError(path, f"is no clip: {error}", cure) from None
    return Clip(step, frames[:, :3], orientation, frames[:, 7:])
