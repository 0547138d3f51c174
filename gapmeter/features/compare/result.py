"""What a comparison returns. A figure that does not exist is None.

A part is what one gap is measured over: "joints", "sliders", "base.position" and so on.
"""

from dataclasses import dataclass, field

from gapmeter.metrics.ranking import Errors, Ranking
from gapmeter.metrics.results import Gap
from gapmeter.recordings.findings import Finding
from gapmeter.sysid.results import Fit
from gapmeter.tasks.intervals import Rate


@dataclass(frozen=True)
class Distance:
    """How far two engines' replays are from each other, by part."""

    first: str
    second: str
    parts: dict[str, Errors]


@dataclass(frozen=True)
class Tally:
    """Counts of one quantity's values. `outside` are those that gapmeter applies itself."""

    agree: int
    differ: int
    outside: int


@dataclass(frozen=True)
class Mismatch:
    quantity: str
    name: str
    unit: str
    model: float
    loaded: float


@dataclass(frozen=True)
class Audit:
    """What an engine holds, read back from it, against what it was asked to hold."""

    quantities: dict[str, Tally]
    mismatches: tuple[Mismatch, ...]


@dataclass(frozen=True)
class EngineResult:
    """`cost` is CPU seconds for a simulated second. `audit` is None if the engine cannot say."""

    gap: Gap = field(repr=False)
    parts: dict[str, Errors]
    cost: float
    approximations: tuple[str, ...]
    audit: Audit | None = field(repr=False)


@dataclass(frozen=True)
class Evaluation:
    """All the engines on the same runs. The first of the `rankings` leads.

    Attributes:
        winner: The leading ranking's winner, unless another engine beats it on another part.
    """

    winner: str | None
    engines: dict[str, EngineResult]
    rankings: dict[str, Ranking]
    distances: tuple[Distance, ...]


@dataclass(frozen=True)
class Transfer:
    """One engine's fitted parameters in an engine. `parts` is empty if that one `refused` them."""

    fitted_in: str
    run_in: str
    parts: dict[str, Errors]
    success: Rate | None = None
    approximations: tuple[str, ...] = ()
    refused: str | None = None


@dataclass(frozen=True)
class Comparison:
    """Several engines against the same runs. With fits, those are runs that no fit saw.

    Attributes:
        winner: That of `fitted` if there is one, else that of `stock`. None is no clear winner.
        skipped: Each engine that could not take part, with its reason.
        not_installed: Those of `skipped` that lack the extra of their name.
        outfitted: Each engine that does far better with another's fit than with its own, with
            that other one. The fitted ranking then judges the searches as much as the engines.
        set_aside: What was held out of every fit, if no holdout was given.
        notes: Those that concern only one engine start with its name.
    """

    winner: str | None
    simulators: tuple[str, ...]
    skipped: dict[str, str]
    stock: Evaluation = field(repr=False)
    fitted: Evaluation | None = field(repr=False)
    transfer: tuple[Transfer, ...] = field(repr=False)
    fits: dict[str, Fit] = field(repr=False)
    set_aside: str | None
    notes: tuple[str, ...] = field(repr=False)
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    outfitted: dict[str, str] = field(default_factory=dict)
    not_installed: tuple[str, ...] = ()

    @property
    def evaluations(self) -> dict[str, Evaluation]:
        return {"stock": self.stock} | ({"fitted": self.fitted} if self.fitted else {})
