"""What `preflight` returns."""

from dataclasses import dataclass, field

from gapmeter.core.arrays import Floats
from gapmeter.recordings.findings import Finding

GO, NO_GO, RECORD_MORE = "go", "no-go", "record more"
EXIT_CODES = {GO: 0, NO_GO: 1, RECORD_MORE: 3}
_NOT_IN_JSON = {"json": False}


@dataclass(frozen=True)
class Marginal:
    """One varied condition: the posterior's median, and its 2.5% and 97.5% quantiles.

    Attributes:
        replayed: Whether a replay of these runs can show it at all.
        informed: Whether the runs at least halve its variance.
        edge: "low" or "high", if the posterior piles up at that end of its range.
        draws: From the posterior. Those of one place in each condition belong together.
        chances: The chance of success along its range, with the others as believed.
    """

    value: float
    low: float
    high: float
    unit: str
    range: tuple[float, float]
    replayed: bool
    informed: bool
    edge: str | None
    draws: Floats = field(repr=False, compare=False, metadata=_NOT_IN_JSON)
    chances: Floats = field(repr=False, compare=False, metadata=_NOT_IN_JSON)


@dataclass(frozen=True)
class Preflight:
    """Whether to run the policy on the robot that made the runs.

    Attributes:
        verdict: "go", "no-go" or "record more".
        reason: "likely", "unlikely", "unexplained", "edge", "uncertain" or "uninformed".
        blame: The condition at fault, or the one to record more about.
        chance: That the policy works there; None if no value in the ranges explains the runs.
        in_flow: The share of the posterior where the flow has its mass.
        misfit: The error left in the part that fits worst, beyond noise, over its motion.
    """

    verdict: str
    reason: str
    blame: str | None
    chance: float | None
    min_chance: float
    in_flow: float
    misfit: float
    misfit_part: str
    max_misfit: float
    parameters: dict[str, Marginal]
    task: str
    policy: str
    model: str
    simulator: str
    runs: tuple[str, ...]
    synthetic: bool
    windows: int
    seconds: float
    seed: int
    notes: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
