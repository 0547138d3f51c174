"""The result of an export."""

from dataclasses import dataclass, field
from pathlib import Path

from gapmeter.core.names import listing
from gapmeter.metrics.results import Gap
from gapmeter.simulators.export.exported_model import Servo
from gapmeter.simulators.parameters.layout import Parameters


@dataclass(frozen=True)
class Dropped:
    """Something that the target cannot carry, and the joints or links that it was on."""

    what: str
    on: tuple[str, ...] = ()

    def in_words(self, most: int = 4) -> str:
        return self.what + f" ({listing(self.on, most)})" * bool(self.on)


@dataclass(frozen=True)
class ExportCost:
    """The gap of the full model, and of the model that the file holds, on the same runs."""

    full: Gap
    exported: Gap


@dataclass(frozen=True)
class Export:
    """What was written, and what that cost.

    Attributes:
        run_in_target: Whether the file was loaded in its plain engine. False means not run.
        plain_difference: The most that a joint strays from gapmeter's replay when plain MuJoCo
            runs the file briefly. Infinite if that replay failed, and None for other targets.
        actuators: By joint, as the file holds them. A URDF holds none.
        params: The values in the file that differ from the model's, after any refit.
        train: None if no runs were given. Likewise `holdout`.
        ranges: The conditions that a trainer's environments draw.
    """

    format: str
    file: Path
    run_in_target: bool
    plain_difference: float | None
    timestep: float
    actuators: dict[str, Servo] = field(repr=False)
    dropped: tuple[Dropped, ...]
    refitted: bool
    params: Parameters = field(repr=False)
    train: ExportCost | None = field(repr=False)
    holdout: ExportCost | None = field(repr=False)
    notes: tuple[str, ...]
    ranges: tuple[str, ...] = field(default=(), repr=False)
