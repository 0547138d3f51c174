"""A payload, as the torques of an arm show it."""

from dataclasses import dataclass, field

from gapmeter.recordings.findings import Finding
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.payload.constants import Figure


@dataclass(frozen=True)
class WeighedRun:
    """`rmse` is the torque error that the fitted arm leaves, under a filter at `cutoff` Hz."""

    name: str
    loaded: bool
    synthetic: bool
    rmse: float
    cutoff: float


@dataclass(frozen=True)
class Payload:
    """The values are always those of a possible body, even where the runs do not determine them.

    Attributes:
        mass: In kg. If it was given, its interval is that one value.
        center: "x", "y" and "z" of the centre of mass in `frame`, in m.
        inertia: "xx" to "yz", about that centre and along the axes of `frame`, in kg·m².
        torque_constants: By joint, the N·m for one unit of its effort. Only if a mass was given.
        constants_changed: Whether the runs refute the constants in use, so that `params` has these.
        unit: That of the runs' errors.
        params: The loaded arm, ready to pass to `gap` or `export`.
    """

    frame: str
    mass: Figure
    center: dict[str, Figure]
    inertia: dict[str, Figure]
    torque_constants: dict[str, Figure]
    constants_changed: bool
    runs: tuple[WeighedRun, ...] = field(repr=False)
    unit: str = field(repr=False)
    params: Parameters = field(repr=False, metadata={"json": False})
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
