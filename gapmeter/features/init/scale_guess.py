"""Guesses the units of angles and speeds from their sizes."""

import math
from dataclasses import dataclass, field

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.importing.column_words import words_of
from gapmeter.simulators.model.mechanism import Joint
from gapmeter.validation.series import extent
from gapmeter.validation.units import SPEED_UNITS, largest_plausible, scale_to_limits

_TICKS = 4096
_GRIPPERS = {"gripper", "jaw"}


@dataclass(frozen=True)
class Scaling:
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Angles:
    """One joint's positions or targets as logged, from all the runs that were read."""

    name: str
    joint: Joint | None
    values: Floats

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.joint.limits if self.joint else None

    @property
    def slides(self) -> bool:
        return bool(self.joint and self.joint.slides)

    @property
    def is_gripper(self) -> bool:
        return bool(_GRIPPERS.intersection(words_of(self.name)))

    def spanning(self, low: float, high: float) -> Scaling:
        """With which those values span its limits."""
        assert self.limits is not None
        scale, offset = scale_to_limits(self.limits, low, high)
        return Scaling("", scale, round(offset, 6) + 0.0)


@dataclass
class UnitGuess:
    """How to bring one quantity to SI, by joint. `instead` fits too, and is right `when` so."""

    scalings: dict[str, Scaling] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    instead: dict[str, Scaling] = field(default_factory=dict)
    when: str = ""


def guess_angles(joints: list[Angles], is_lerobot: bool) -> UnitGuess:
    """Joints are judged together, as one that stays near zero shows no unit by itself."""
    large = [j for j in joints if np.abs(extent(j.values)).max() > largest_plausible(j.joint)]
    arm = [item for item in joints if not (item.slides or (item.is_gripper and is_lerobot))]
    large_in_arm = [item for item in large if item in arm]
    guess, names = UnitGuess(), [item.name for item in arm]
    scalings, guesses, degrees = guess.scalings, guess.reasons, dict.fromkeys(names, Scaling("deg"))
    if not large_in_arm:
        guesses.append("in SI, as the values are small enough for that")
    elif all(map(_looks_like_ticks, arm)):
        scalings |= dict.fromkeys(names, Scaling("", math.tau / _TICKS, -math.pi))
        guesses.append(f"encoder ticks, {_TICKS} a turn with zero at the middle, as all are whole")
    elif is_lerobot and _looks_normalised(arm):
        scalings |= _normalised(arm)
        guess.when, guess.instead = "they are in degrees", degrees
        guesses.append(
            "-100 to 100 spans each joint's limits, as LeRobot logs without `use_degrees` do and "
            "the joints' steps differ. Your calibrated ranges may differ from the model's"
        )
    else:
        scalings |= degrees
        reach = max(np.abs(extent(item.values)).max() for item in large_in_arm)
        guesses.append(f"in degrees, as the values reach {reach:.3g}")
        if _could_be_normalised(arm):
            guess.when, guess.instead = "-100 to 100 spans each joint's limits", _normalised(arm)
            guesses[-1] += (
                ", though they would fit -100 to 100 too: check `use_degrees`" * is_lerobot
            )
        elif reach <= 100:
            guesses[-1] += ". If -100 to 100 spans each joint's range, give a `scale` instead"
    for item in (item for item in joints if item not in arm):
        low, high = extent(item.values)
        is_percent = is_lerobot and item.is_gripper and low >= -1 and high <= 101
        if is_percent and item.limits and (item in large or large_in_arm):
            scalings[item.name] = item.spanning(0, 100)
            guesses.append(f"{item.name} is 0 to 100 over its limits, as LeRobot logs grippers")
        elif item in large or (large_in_arm and not item.slides):
            unit = "mm" if item.slides else "deg"
            scalings[item.name] = Scaling(unit)
            guesses.append(f"{item.name} is in {unit}, as it reaches {high:.3g}")
    return guess


def speed_unit(ratio: float) -> str:
    """From the logged speed over the true one."""
    factors = {"": 1.0} | {unit: size for unit, (size, _) in SPEED_UNITS.items()}
    return min(factors, key=lambda unit: abs(math.log(abs(ratio) / factors[unit])))


def _normalised(arm: list[Angles]) -> dict[str, Scaling]:
    return {item.name: item.spanning(0 if item.is_gripper else -100, 100) for item in arm}


def _could_be_normalised(arm: list[Angles]) -> bool:
    return all(item.limits and np.abs(item.values).max() <= 100 for item in arm)


def _looks_like_ticks(item: Angles) -> bool:
    values = item.values
    return bool(
        (values == values.round()).all() and values.min() >= 0 and 400 < values.max() < _TICKS
    )


def _looks_normalised(arm: list[Angles]) -> bool:
    """In degrees every encoder has the same step; over a range of its own, each has another."""
    if not _could_be_normalised(arm):
        return False
    levels = [np.unique(item.values) for item in arm]
    steps = [np.diff(values).min() for values in levels if len(values) > 30]
    return len(steps) > 1 and min(steps) > 0.02 and max(steps) > 1.03 * min(steps)
