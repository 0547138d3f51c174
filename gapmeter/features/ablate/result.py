"""What an ablation returns. A figure that does not exist is None."""

from dataclasses import dataclass, field

from gapmeter.metrics.ranking import Errors
from gapmeter.recordings.findings import Finding
from gapmeter.sysid.results import Fit
from gapmeter.tasks.intervals import Rate

IDENTIFY, RANDOMIZE, IGNORE, UNTESTED = "identify", "randomize", "ignore", "untested"
ACTIONS = (IDENTIFY, RANDOMIZE, IGNORE, UNTESTED)
FROM_FIT, ASSUMED, STATED = "fit", "assumed", "stated"


@dataclass(frozen=True)
class Rise:
    """The holdout RMSE without a group less that of the full fit, with its 95% interval.

    Attributes:
        outcome: "clear"; "negligible" if too small to matter; "unclear" if it may be chance; or
            "diverged" if the replay without the group did.
    """

    size: float | None
    low: float | None
    high: float | None
    outcome: str


@dataclass(frozen=True)
class GroupGap:
    """The holdout errors of the fits `without` a group and with it `alone`.

    Attributes:
        untested: Why these runs say nothing of the group. It then has no figures.
        fitted: The kinds of parameter that the full fit took from it.
        suffices: Alone it does as well as the full fit, where that does better than the start.
    """

    group: str
    untested: str | None = None
    fitted: tuple[str, ...] = ()
    without: Errors | None = None
    rise: Rise | None = None
    alone: Errors | None = None
    suffices: bool = False


@dataclass(frozen=True)
class RankedGroups:
    """The groups, most important first, by the RMSE of one `part` on runs that no fit saw.

    Attributes:
        negligible: The largest rise that does not matter.
        evidence: "run" or "block": the units that the intervals rest on, `count` of them.
    """

    part: str
    stock: Errors
    full: Errors
    negligible: float
    groups: tuple[GroupGap, ...]
    evidence: str
    count: int


@dataclass(frozen=True)
class OpenLoop(RankedGroups):
    """The groups on the leading part, and on each of the `other_parts` that were scored.

    Attributes:
        set_aside: What was held out of every fit, if no holdout was given.
        fit: The fit with all groups.
    """

    set_aside: str | None
    fit: Fit = field(repr=False)
    other_parts: tuple[RankedGroups, ...] = field(default=(), repr=False)

    @property
    def all_parts(self) -> tuple[RankedGroups, ...]:
        return (self, *self.other_parts)


@dataclass(frozen=True)
class Point:
    """The trials at one value of a factor."""

    value: float
    success: Rate
    tolerated: bool


@dataclass(frozen=True)
class Edge:
    """The farthest value tolerated on one side, and the next one tried, at which the policy fails.

    `fails_at` is None if the end of the searched range is still tolerated.
    """

    tolerated: float
    fails_at: float | None


@dataclass(frozen=True)
class UncertainRange:
    """The values that a factor may really have. `source` is "fit", "assumed" or "stated"."""

    low: float
    high: float
    source: str


@dataclass(frozen=True)
class Effect:
    """Morris's μ*, as the share of a factor's steps that change the outcome, with 95% bounds."""

    mu_star: float
    low: float
    high: float


@dataclass(frozen=True)
class Tolerance:
    """One factor. A unit of "×" multiplies the nominal values of the parameters that it names.

    Attributes:
        of_world: It changes from run to run, so no fit can settle it.
        covered: The policy tolerates both ends of the `uncertain` range.
    """

    factor: str
    group: str
    unit: str
    of_world: bool
    nominal: float
    low: Edge
    high: Edge
    uncertain: UncertainRange
    covered: bool
    effect: Effect
    points: tuple[Point, ...] = field(repr=False)


@dataclass(frozen=True)
class ClosedLoop:
    """The factors, by their effect. There are none if the policy fails at the nominal values.

    Attributes:
        needed: The fewest successes at which a value counts as tolerated.
        together: The share of the Morris trials that succeed, in which all factors vary at once.
        trajectories: Morris's, each of one trial more than there are factors.
        trials: How many were run in all.
    """

    policy: str
    task: str
    nominal: Rate
    needed: int
    factors: tuple[Tolerance, ...]
    together: float | None
    trajectories: int
    trials: int


@dataclass(frozen=True)
class Advice:
    """`action` is "identify", "randomize", "ignore" or "untested"."""

    group: str
    action: str
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Ablation:
    """Which details of the model matter: to the logs in `open_loop`, to a policy in `closed_loop`.

    Attributes:
        advice: One for each group, in the order of the actions and then by importance.
    """

    advice: tuple[Advice, ...]
    simulator: str
    model: str
    seed: int
    open_loop: OpenLoop | None = field(repr=False)
    closed_loop: ClosedLoop | None = field(repr=False)
    elapsed: float
    notes: tuple[str, ...] = field(repr=False)
    findings: tuple[Finding, ...] = field(default=(), repr=False)
