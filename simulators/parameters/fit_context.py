"""The model, gains and motor model of a fit. Under others, its values mean other physics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# Where a gain came from. UNSTATED is the kd of a motor model that was told none.
LOG, OPTION, ROBOT, SERVO, UNSTATED = SOURCES = "log", "option", "robot.toml", "model", "nowhere"

# By `joint.<name>` or `link.<name>`, then by quantity.
Fingerprint = Mapping[str, Mapping[str, float | str]]


class Gain(NamedTuple):
    """A controller gain before `kp_scale` or `kd_scale`, and where it came from."""

    value: float
    source: str


@dataclass(frozen=True)
class FitContext:
    """What a fit's values were found under. See docs/reference/parameters.md.

    Attributes:
        motor: The motor model's name.
        gains: By joint, then "kp" or "kd". One that varied over the runs is absent.
        stated: The values that robot.toml stated, by exact name.
        model: The model's fingerprint. `fitted_model` has the parts that the values change.
    """

    motor: str
    gains: Mapping[str, Mapping[str, Gain]] = field(default_factory=dict)
    stated: Mapping[str, float] = field(default_factory=dict)
    model: Fingerprint = field(default_factory=dict)
    fitted_model: Fingerprint = field(default_factory=dict)
