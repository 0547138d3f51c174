"""One run of a robot, real or simulated."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.recordings.findings import Finding

if TYPE_CHECKING:
    import pandas

MEASURED = ("position", "velocity", "effort")
COMMANDED = ("target", "target_velocity", "kp", "kd", "feedforward", "enabled")
JOINT_QUANTITIES = MEASURED + COMMANDED
# Of a floating body. DOWN is gravity's direction in the body frame, for a log with no heading.
POSITION, QUATERNION, DOWN = ("x", "y", "z"), ("qw", "qx", "qy", "qz"), ("gx", "gy", "gz")
LINEAR, ANGULAR, EULER = ("vx", "vy", "vz"), ("wx", "wy", "wz"), ("roll", "pitch", "yaw")
# The specific force in the body frame, as an IMU gives it.
ACCELERATION = ("ax", "ay", "az")
BASE_QUANTITIES = (*POSITION, *QUATERNION, *DOWN, *LINEAR, *ANGULAR, *ACCELERATION)
# Of a link or a shape, on the ground.
FOOT_QUANTITIES = ("force", "contact")
DRIVING = ("target", "target_velocity", "feedforward")
GAINS = ("kp", "kd")
# Those that move with a joint's zero, and those that flip with its axis.
ANGLES = ("position", "target")
SIGNED = (*ANGLES, "velocity", "target_velocity", "effort", "feedforward")
# By these, Unitree's SDK switches a target's term off.
STOP_VALUES = {"target": 2.146e9, "target_velocity": 16000.0}
# Columns of the plain layout that hold one value for the whole run.
CONDITION_PREFIX, SIMULATED_COLUMN = "condition.", "simulated"

# All the numbers of one run together: four hours of 12 joints at 500 Hz, in five quantities.
MAX_VALUES = 500_000_000

# A constant of this many samples or more takes the memory of one.
_LONG = 100_000

Condition = float | int | bool | str


@dataclass(frozen=True, eq=False)
class Channel:
    """One quantity in SI units, on its own rising time stamps in seconds.

    A command holds from each stamp to the next. A single sample holds for the whole run.
    `unit` is "rad", "m", "rad/s" or "m/s" if the log said which, and is checked against the joint.
    An effort that is still a current has that unit, such as "A".
    """

    time: Floats
    values: Floats
    unit: str = ""

    def __post_init__(self) -> None:
        time = np.asarray(self.time, dtype=np.float64)
        values = np.asarray(self.values, dtype=np.float64)
        if time.ndim != 1 or time.shape != values.shape or not len(time):
            raise InputError(
                "Channel",
                f"time has shape {time.shape} and values {values.shape}",
                "Give one value for each of one or more time stamps",
            )
        rises = (time[1:] > time[:-1]).all()  # Then only its ends can be NaN or infinite.
        distinct = values[:1] if is_constant(values) else values
        if not (
            np.isfinite(time[[0, -1]] if rises else time).all() and np.isfinite(distinct).all()
        ):
            raise InputError("Channel", "holds NaN or infinity", "Leave those samples out")
        if not rises:
            raise InputError("Channel", "its time stamps do not rise", "Sort them and drop repeats")
        object.__setattr__(self, "time", time)
        object.__setattr__(self, "values", values)

    def at(self, times: Floats) -> Floats:
        """Interpolated linearly, as suits a measurement."""
        return np.interp(times, self.time, self.values)

    def held(self, times: Floats) -> Floats:
        """The last sample at or before each time, as suits a command; before any, the first."""
        return self.values[np.maximum(np.searchsorted(self.time, times, side="right") - 1, 0)]

    def between(self, start: float, end: float) -> Channel:
        """With the sample before `start`, which may be a command that still holds."""
        if start <= self.time[0] and self.time[-1] <= end:
            return self
        first = max(int(np.searchsorted(self.time, start, side="right")) - 1, 0)
        last = max(int(np.searchsorted(self.time, end, side="right")), first + 1)
        return Channel(self.time[first:last], self.values[first:last], self.unit)


@dataclass(frozen=True, eq=False)
class Recording:
    """Commands and measured states as channels named `<joint>.<quantity>` or `base.<quantity>`.

    Attributes:
        conditions: What was different about this run, such as a load or a voltage.
        outcome: Whether the run succeeded at its task, if known.
        simulated: True for anything that no hardware produced.
        source: Where the run came from.
        notes: What was done to the log on reading it.
        findings: Faults of the log's stamps that reading has corrected, and that no longer show.
        file: The path that it was just read from, for messages. It is not stored.
        aborted: Why the run ended early, if it did. Its outcome is then a failure.
        mapped: True once a mapping has put it in a model's terms, so that none applies again.
    """

    name: str
    channels: Mapping[str, Channel]
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    outcome: bool | None = None
    simulated: bool = False
    source: str = ""
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    file: str = ""
    aborted: str = ""
    mapped: bool = False

    def __post_init__(self) -> None:
        if self.aborted:
            object.__setattr__(self, "outcome", False)
        for name, channel in self.channels.items():
            if not isinstance(channel, Channel):
                where = f"run {self.name}, {name}"
                raise InputError(where, "is not a Channel", "Wrap it in Channel(time, values)")

    def to_pandas(self) -> pandas.DataFrame:
        """A column a channel, indexed by time, with NaN where a channel has no sample."""
        from gapmeter.recordings.tabular import to_pandas

        return to_pandas(self)


def compacted(values: Floats) -> Floats:
    """The same values, in the memory of one if they are a long constant such as a gain."""
    may_be = values.ndim == 1 and len(values) >= _LONG and values[0] == values[-1]
    if may_be and not is_constant(values) and (values == values[0]).all():
        return constant(values[0], len(values))
    return values


def is_constant(values: Floats) -> bool:
    """Whether it is a long constant in the memory of one value."""
    return len(values) > 1 and values.strides == (0,)


def constant(value: float, length: int) -> Floats:
    """A long one is read-only."""
    if length < _LONG:
        return np.full(length, value, np.float64)
    return np.broadcast_to(np.float64(value), length)


def is_stop_value(values: Floats, quantity: str) -> Flags:
    """Also after a sign, or with a position added."""
    return np.isclose(np.abs(values), STOP_VALUES.get(quantity, np.nan), rtol=1e-8)


def split_channel(name: str) -> tuple[str, str]:
    """`FL_hip.position` as its owner and its quantity. The owner may itself hold dots."""
    owner, _, quantity = name.rpartition(".")
    return owner, quantity


def as_channel(name: str, bodies: Collection[str] = ()) -> str | None:
    """A name in the plain layout, tidied; None for any other. `bodies` float beside the base."""
    owner, written = split_channel(name)
    owner, quantity = owner.strip(), written.strip().lower().replace(" ", "_")
    if owner.lower() == "base" and quantity in BASE_QUANTITIES:
        return f"base.{quantity}"
    if owner in bodies and quantity in BASE_QUANTITIES:
        return f"{owner}.{quantity}"
    is_known = quantity in JOINT_QUANTITIES or (quantity in FOOT_QUANTITIES and owner != "base")
    return f"{owner}.{quantity}" if owner and is_known else None
