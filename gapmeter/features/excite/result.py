"""What `excite` returns."""

from dataclasses import dataclass, field

from gapmeter.core.arrays import Floats
from gapmeter.features.excite.dry_run import DryRun
from gapmeter.recordings.recording import Recording


@dataclass(frozen=True)
class NearestGap:
    """The least gap between two parts, and the one that they had to keep, in metres."""

    between: tuple[str, str]
    gap: float
    needed: float


@dataclass(frozen=True)
class PeriodicMotion:
    """A Fourier series for a fit on torques.

    Attributes:
        condition: Of the base parameters' regressor, with its columns scaled alike.
        unoptimised_condition: That of a random series inside the same ranges, speeds and
            accelerations. It need not keep to the limits on torque and clearance.
        clearance_by: "shapes", "capsules", or "shapes and capsules".
        floor: Its height in the model's world, or None if none was checked.
        low_corner: With `high_corner`, the box in that world that the links' centre lines sweep.
        curves: (4, rows, joints): position, velocity, acceleration and |torque| over a period.
    """

    period: float
    harmonics: int
    condition: float
    unoptimised_condition: float
    clearance_by: str
    self_gap: NearestGap | None
    floor_gap: NearestGap | None
    floor: float | None
    low_corner: tuple[float, ...]
    high_corner: tuple[float, ...]
    curves: Floats = field(metadata={"json": False}, repr=False, compare=False)


@dataclass(frozen=True)
class Excitation:
    """A plan, ready for `record`, and how it fared in simulation.

    Attributes:
        errors: If optimised: each parameter's predicted error, as a share of a chirp's. For a
            `periodic` plan, each base parameter's as a share of an unoptimised series'.
    """

    kind: str
    dry_run: DryRun
    errors: dict[str, float]
    plan: Recording = field(metadata={"json": False}, repr=False)
    periodic: PeriodicMotion | None = None
