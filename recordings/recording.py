"""One run of a robot, real or simulated."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.errors import InputError

MEASURED = ("position", "velocity", "effort")
COMMANDED = ("target", "target_velocity", "kp", "kd", "feedforward", "enabled")
JOINT_QUANTITIES = MEASURED + COMMANDED
BASE_QUANTITIES = ("x", "y", "z", "qw", "qx", "qy", "qz", "vx", "vy", "vz", "wx", "wy", "wz")

# All the numbers of one run together: four hours of 12 joints at 500 Hz, in five quantities.
MAX_VALUES = 500_000_000

Condition = float | int | bool | str


@dataclass(frozen=True, eq=False)
class Channel:
    """One quantity in SI units, on its own rising time stamps in seconds.

    A command holds from each stamp to the next. A single sample holds for the whole run.
    `unit` is "rad", "m", "rad/s" or "m/s" if the log said which, and is checked against the joint.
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
        if not (np.isfinite(time).all() and np.isfinite(values).all()):
            raise InputError("Channel", "holds NaN or infinity", "Leave those samples out")
        if (time[1:] <= time[:-1]).any():
            raise InputError("Channel", "its time stamps do not rise", "Sort them and drop repeats")
        object.__setattr__(self, "time", time)
        object.__setattr__(self, "values", values)


@dataclass(frozen=True, eq=False)
class Recording:
    """Commands and measured states as channels named `<joint>.<quantity>` or `base.<quantity>`.

    Attributes:
        conditions: What was different about this run, such as a load or a voltage.
        outcome: Whether the run succeeded at its task, if known.
        simulated: True for anything that no hardware produced.
        source: Where the run came from.
        notes: What was done to the log on reading it.
        file: The path that it was just read from, for messages. It is not stored.
    """

    name: str
    channels: Mapping[str, Channel]
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    outcome: bool | None = None
    simulated: bool = False
    source: str = ""
    notes: tuple[str, ...] = ()
    file: str = ""

    def __post_init__(self) -> None:
        for name, channel in self.channels.items():
            if not isinstance(channel, Channel):
                where = f"run {self.name}, {name}"
                raise InputError(where, "is not a Channel", "Wrap it in Channel(time, values)")


def split_channel(name: str) -> tuple[str, str]:
    """`FL_hip.position` as its owner and its quantity. The owner may itself hold dots."""
    owner, _, quantity = name.rpartition(".")
    return owner, quantity


def fingerprint(recording: Recording) -> str:
    """Equal for recordings of the same measured positions, whatever their names or formats."""
    digest = hashlib.sha256()
    for name in sorted(recording.channels, key=str.casefold):
        if split_channel(name)[1] == "position":
            digest.update(recording.channels[name].values.astype(np.float32).tobytes())
    return digest.hexdigest()
