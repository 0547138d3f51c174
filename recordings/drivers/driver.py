"""The interface through which every robot is recorded."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from gapmeter.core.arrays import Floats


class Command(NamedTuple):
    """One number a joint in each, in SI units and the model's own zeros and signs.

    `kp` and `kd` are in the unit of the robot's motor model: SI under "pd", and the firmware's
    register values under "voltage".
    """

    target: Floats
    target_velocity: Floats
    kp: Floats
    kd: Floats
    feedforward: Floats


class Reading(NamedTuple):
    """A whole, checked state of all the joints, in the same units.

    Attributes:
        time: `time.monotonic()` when it was measured, as nearly as the driver can tell.
        velocity: None if the robot does not measure it. Likewise `effort`.
        others: More channels by name, such as "base.qw". The names are the same in every reading.
    """

    time: float
    position: Floats
    velocity: Floats | None = None
    effort: Floats | None = None
    others: Mapping[str, float] = MappingProxyType({})


class DriverFault(Exception):
    """The robot or its link failed. The message says how, in a line."""


class Driver(ABC):
    """The calls come from one thread: `check`, `open`, then `read` and `write` at each tick.

    `stop` ends each trial, however it went, and a later `write` may begin another. `close` is last.

    Attributes:
        settings: `[driver]` of robot.toml, overlaid with the command's own options.
        lost: How many readings came garbled or did not come, as far as the driver can tell.
    """

    # False for anything that is known to be simulated, whose runs are then marked so.
    is_hardware: bool = True
    # In Hz. A faster plan is played at this rate.
    top_rate: float = 1000.0

    def __init__(self, joints: Sequence[str], settings: Mapping[str, Any]) -> None:
        """Refuse bad settings here, with an `InputError`, and touch no device."""
        self.joints, self.settings = tuple(joints), settings
        self.lost = 0

    def check(self, plan: Command, motor: str) -> None:  # noqa: B027 (optional)
        """Raise `InputError` if the robot cannot take these (rows, joints) commands.

        `motor` names the robot's motor model, which gives the gains their unit.
        """

    @abstractmethod
    def open(self) -> None:
        """Connect, and move nothing."""

    @abstractmethod
    def read(self) -> Reading | None:
        """The newest reading, or None if no new and sound one has come. It waits a tick at most."""

    @abstractmethod
    def write(self, command: Command) -> Command | None:
        """Send it. Return it as it was sent, if the robot rounds it or leaves parts out."""

    @abstractmethod
    def stop(self) -> None:
        """Put the robot in its safe state, even if it no longer answers. It may be called twice."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the link, and leave the robot in that state."""
