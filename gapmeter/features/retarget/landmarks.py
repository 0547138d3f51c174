"""Which points of a capture are the animal's shoulders, hips and toes, and which way is up."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.features.retarget.capture import Capture

LEGS = ("FR", "FL", "RR", "RL")
HIPS = ("FR_shoulder", "FL_shoulder", "RR_hip", "RL_hip")
TOES = tuple(f"{leg}_toe" for leg in LEGS)
TRUNK = ("neck", "pelvis")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENDS = {"front": "F", "fore": "F", "f": "F", "rear": "R", "hind": "R", "back": "R", "h": "R"}
_SIDES = {"left": "L", "l": "L", "right": "R", "r": "R"}
_SHORT = {
    pair: (end, side.upper())
    for letter, end in zip("frhb", "FRRR", strict=True)
    for side in "lr"
    for pair in (letter + side, side + letter)
}
# The words of each part, the best first, and the end that they mean unless the name says another.
_HIP_WORDS = {
    "upper arm": "F",
    "upperarm": "F",
    "arm": "F",
    "shoulder": "F",
    "thigh": "R",
    "up leg": "R",
    "upleg": "R",
    "upper leg": "R",
    "hip": "R",
}
_TOE_WORDS = {"finger": "F", "hand": "F", "toe": "R", "foot": "R", "paw": "", "hoof": ""}
_MAX_LEAN = np.radians(30)


@dataclass(frozen=True, eq=False)
class Animal:
    """Paths in the capture's unit, with z up. Legs are in the order of LEGS.

    Attributes:
        hips: (frames, 4, 3), with the shoulders first. Likewise `toes`.
        spine: (frames, 2, 3), of the neck and the pelvis.
        up: The capture's own axis that points up, such as "+y".
    """

    names: dict[str, str]
    hips: Floats
    toes: Floats
    spine: Floats
    up: str


def find_animal(capture: Capture, stated: Mapping[str, str]) -> Animal:
    """Unless stated, the neck lies between the shoulders and the pelvis between the hips."""
    for role, name in stated.items():
        if role not in (roles := (*HIPS, *TOES, *TRUNK)):
            raise InputError(
                option("points", flag="point"), f"{role!r} is no landmark", suggest(role, roles)
            )
        if name not in capture.names:
            raise InputError(capture.path, f"has no point {name!r}", suggest(name, capture.names))
    names = _guesses(capture) | dict(stated)
    if missing := [role for role in (*HIPS, *TOES) if role not in names]:
        cure = f"Name each, as in {option('points', f'{missing[0]}=NAME', flag='point')}"
        cure += f", from {listing(capture.names, 12)}"
        raise InputError(capture.path, f"no point's name says {listing(missing, 8)}", cure)
    paths = {role: capture.points[:, capture.names.index(name)] for role, name in names.items()}
    hips, toes = (np.stack([paths[role] for role in roles], axis=1) for roles in (HIPS, TOES))
    between = hips.reshape(-1, 2, 2, 3).mean(axis=2)
    spine = np.stack([paths.get(role, between[:, n]) for n, role in enumerate(TRUNK)], axis=1)
    rise = np.median((hips - toes).mean(axis=1), axis=0)
    axis = int(abs(rise).argmax())
    if abs(rise[axis]) <= np.cos(_MAX_LEAN) * np.linalg.norm(rise):
        problem = "the hips are not above the toes along x, y or z"
        raise InputError(capture.path, problem, "Turn the capture upright, or name other points")
    sign = np.sign(rise[axis])
    upright = np.roll(np.eye(3), 2 - axis, axis=0) * np.array([[1], [sign], [sign]])
    up = f"{'+' if sign > 0 else '-'}{'xyz'[axis]}"
    names = {role: names[role] for role in (*HIPS, *TOES, *TRUNK) if role in names}
    animal = Animal(names, hips @ upright.T, toes @ upright.T, spine @ upright.T, up)
    _check_anatomy(capture, animal)
    return animal


def _guesses(capture: Capture) -> dict[str, str]:
    """Of the points that may be a toe, the one that stands stillest. A rig's very tip may flail."""
    ranked: dict[str, list[tuple[float, str]]] = {}
    for name, path in zip(capture.names, capture.points.swapaxes(0, 1), strict=True):
        words = {word.lower() for word in _WORD.findall(name)}
        short = [_SHORT[word] for word in words & _SHORT.keys()]
        ends = {_ENDS[word] for word in words & _ENDS.keys()} | {end for end, _ in short}
        sides = {_SIDES[word] for word in words & _SIDES.keys()} | {side for _, side in short}
        is_forearm = "arm" in words and bool(words & {"fore", "lower"})
        for rank, (part, end) in enumerate((_HIP_WORDS | _TOE_WORDS).items()):
            leg = "".join(ends or end) + "".join(sides)
            if leg not in LEGS or is_forearm or not set(part.split()) <= words:
                continue
            if part in _HIP_WORDS:
                ranked.setdefault(HIPS[LEGS.index(leg)], []).append((rank, name))
            else:
                steps = np.linalg.norm(np.diff(path, axis=0), axis=1)
                ranked.setdefault(f"{leg}_toe", []).append((np.quantile(steps, 0.3), name))
    return {role: min(own, key=lambda one: one[0])[1] for role, own in ranked.items()}


def _check_anatomy(capture: Capture, animal: Animal) -> None:
    forward = animal.spine[:, 0] - animal.spine[:, 1]
    left = np.cross([0, 0, 1], forward)
    cure = f"Name the right ones with {option('points', flag='point')}"
    for roles, paths in ((HIPS, animal.hips), (TOES, animal.toes)):
        for first, second, axis in ((0, 2, forward), (1, 3, forward), (1, 0, left), (3, 2, left)):
            if np.median(((paths[:, first] - paths[:, second]) * axis).sum(axis=1)) <= 0:
                one, other = (f"{roles[n]} ({animal.names[roles[n]]})" for n in (first, second))
                problem = f"{one} is not {'left' if axis is left else 'ahead'} of {other}"
                mirrored = ", or negate one axis if the file's are left-handed" * (axis is left)
                raise InputError(capture.path, problem, cure + mirrored)
    across = (animal.hips[:, 1::2] - animal.hips[:, ::2]).sum(axis=1)
    if not (areas := np.linalg.norm(np.cross(forward, across), axis=1)).all():
        problem = f"the trunk's points coincide in frame {areas.argmin() + 1}"
        raise InputError(capture.path, problem, "Fill in the frames that the tracker lost")
