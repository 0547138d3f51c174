"""`retarget`: an animal's motion capture as a clip for a quadruped."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike, check_suffix
from gapmeter.core.names import count, listing
from gapmeter.core.spelling import option
from gapmeter.features.inputs import load_robot
from gapmeter.features.retarget.capture import Capture, read_capture
from gapmeter.features.retarget.landmarks import LEGS, Animal, find_animal
from gapmeter.features.retarget.quadruped import Quadruped, find_quadruped
from gapmeter.features.retarget.result import RetargetedLeg, Retargeting
from gapmeter.features.retarget.targets import (
    Targets,
    find_stance,
    fitting_scale,
    leg_length,
    robot_targets,
    stances,
)
from gapmeter.simulators.model.robot import Robot

MAX_FRAMES = 100_000
# In leg lengths a second, which is over twice the speed of a running dog's toes.
_FASTEST = 60
# A toe that misses by more than this share of the leg's reach gets a note.
_MISS = 0.04
_UNMOVED = 1e-3


def retarget(
    robot: PathLike | Robot,
    capture: PathLike,
    *,
    start: float = 0.0,
    end: float | None = None,
    points: Mapping[str, str | int] | None = None,
    rate: float | None = None,
    scale: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Retargeting:
    """Turn an animal's BVH file or table of keypoints into poses of a four-legged robot.

    Args:
        start: With `end`, the stretch to take, in seconds from the capture's first frame.
        points: The capture's point for a landmark, such as `{"FL_toe": "LeftPaw"}`.
        rate: The frames a second of a table that has no column `time`.
        scale: The robot's metres for one unit of the capture; by default what its legs reach.
        out: A .json file for the clip.
    """
    check_positive("start", start, or_zero=True)
    for name, value in {"end": end, "rate": rate, "scale": scale}.items():
        check_positive(name, value)
    output = Output("retarget", overwrite)
    if out is not None:
        output.check(check_suffix(Path(out), (".json",)))
    loaded = load_robot(robot, base="free")
    quadruped, read = find_quadruped(loaded.mechanism), read_capture(Path(capture), rate)
    animal = find_animal(read, {role: str(name) for role, name in (points or {}).items()})
    animal, skipped = _without_rest_pose(animal)
    frames = _stretch(read, animal, skipped, start, end)
    stance = find_stance(animal, read.rate, read.path)
    scale = scale or fitting_scale(animal, quadruped, stance, frames)
    targets = _from_origin(robot_targets(animal, quadruped, stance, scale), frames)
    angles = quadruped.angles(targets.toes_from_base)
    toes = targets.position[:, None] + quadruped.toes(angles) @ targets.orientation.as_matrix().mT
    legs = tuple(_leg(quadruped, n, toes, targets.toes, stance[frames]) for n in range(4))
    notes = _notes(quadruped, legs, np.abs(np.diff(angles, axis=0)).max(axis=0) * read.rate)
    if skipped and not frames.start:
        notes.append(f"left out the rest pose in the capture's first {count(skipped, 'frame')}")
    result = Retargeting(
        loaded.source,
        str(capture),
        (frames.start + skipped) / read.rate,
        (frames.stop - 1 + skipped) / read.rate,
        read.rate,
        animal.up,
        scale,
        float(np.linalg.norm(np.diff(targets.position[:, :2], axis=0), axis=1).mean() * read.rate),
        animal.names,
        legs,
        loaded.mechanism.joint_names,
        targets.position,
        targets.orientation.as_quat(scalar_first=True),
        angles,
        targets.toes,
        toes,
        stance[frames],
        tuple(notes),
    )
    if out is not None:
        output.write_text(Path(out), _clip_text(result))
    return result


def _without_rest_pose(animal: Animal) -> tuple[Animal, int]:
    """Many exporters start with the rig's rest pose, from which the motion leaps away."""
    steps = np.linalg.norm(np.diff(animal.toes, axis=0), axis=2).max(axis=1) / leg_length(animal)
    first = int((steps > _UNMOVED).argmax()) + 1
    if steps[first - 1] <= 5 * max(steps[first : first + 10], default=np.inf) + _MISS:
        return animal, 0
    hips, toes, spine = (paths[first:] for paths in (animal.hips, animal.toes, animal.spine))
    return replace(animal, hips=hips, toes=toes, spine=spine), first


def _stretch(read: Capture, animal: Animal, skipped: int, start: float, end: float | None) -> slice:
    seconds = (len(read.points) - 1) / read.rate
    if end is not None and end > seconds + 1 / read.rate:
        raise InputError(read.path, f"ends at {seconds:.2f} s", f"Give an earlier {option('end')}")
    first, last = (
        round(min(own, seconds) * read.rate) - skipped for own in (start, end or seconds)
    )
    frames = slice(max(first, 0), last + 1)
    if not 3 <= (size := max(frames.stop - frames.start, 0)) <= MAX_FRAMES:
        problem = f"has {size:,} frames in that stretch of its {seconds:.2f} s"
        cure = f"Choose 3 to {MAX_FRAMES:,} with {option('start')} and {option('end')}"
        raise InputError(read.path, problem, cure)
    paths = np.concatenate([animal.hips, animal.toes], axis=1)[frames]
    speeds = np.linalg.norm(np.diff(paths, axis=0), axis=2) * read.rate / leg_length(animal)
    if (leaps := np.argwhere(speeds > _FASTEST)).size:
        frame, place = leaps[0]
        name, time = (
            list(animal.names.values())[place],
            (frame + frames.start + skipped) / read.rate,
        )
        cure = f"Mend that frame, or leave it out with {option('start')} or {option('end')}"
        raise InputError(read.path, f"the point {name} leaps after {time:.3f} s", cure)
    return frames


def _from_origin(targets: Targets, frames: slice) -> Targets:
    position, turn, toes = (part[frames] for part in targets)
    x, y, _ = turn[0].apply([1, 0, 0])
    align, origin = Rotation.from_euler("z", -np.arctan2(y, x)), position[0] * [1, 1, 0]
    return Targets(
        align.apply(position - origin), align * turn, (toes - origin) @ align.as_matrix().T
    )


def _leg(robot: Quadruped, leg: int, toes: Floats, targets: Floats, stance: Flags) -> RetargetedLeg:
    spells, path = stances(stance[:, leg]), toes[:, leg]
    slides = [np.linalg.norm(np.ptp(path[spell, :2], axis=0)) for spell in spells]
    return RetargetedLeg(
        LEGS[leg],
        robot.mechanism.links[robot.links[leg]].name,
        tuple(robot.mechanism.joint_names[joint] for joint in robot.chains[leg]),
        float(np.linalg.norm(path - targets[:, leg], axis=1).max()),
        float(max(slides, default=0)),
        len(spells),
        float(stance[:, leg].mean()),
    )


def _notes(robot: Quadruped, legs: tuple[RetargetedLeg, ...], speeds: Floats) -> list[str]:
    notes, joints = [], zip(robot.mechanism.joints, speeds, strict=True)
    if missing := [leg.name for leg in legs if leg.toe_error > _MISS * robot.reach]:
        cure = f"try another stretch, or another {option('scale')}"
        notes.append(f"the toes {listing(missing)} cannot reach all their targets; {cure}")
    if fast := [joint.name for joint, speed in joints if speed > (joint.speed_limit or np.inf)]:
        notes.append(f"the clip is over the speed limit of {listing(fast)}")
    return notes


def _clip_text(result: Retargeting) -> str:
    """The format of Peng and others' motion_imitation, with the joints' names added."""
    frames = np.c_[result.position, np.roll(result.orientation, -1, axis=1), result.angles]
    clip = {
        "LoopMode": "Clamp",
        "FrameDuration": 1 / result.rate,
        "EnableCycleOffsetPosition": True,
        "EnableCycleOffsetRotation": True,
        "Joints": result.joints,
        "Frames": frames.tolist(),
    }
    return json.dumps(clip).replace("], [", "],\n[") + "\n"
