"""What `success` returns. Rates and their differences are shares, from 0 to 1."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

REAL = "real"


@dataclass(frozen=True)
class SourceRate:
    """`count` successes in `runs`. The source is "real" or a simulator's name."""

    policy: str
    source: str
    count: int
    runs: int
    rate: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """Simulated minus real success.

    Attributes:
        method: "newcombe" on all runs; or, on the `pairs` conditions that both ran, "tango" with
            one run a side and "betting" with more.
    """

    policy: str
    simulator: str
    difference: float
    low: float
    high: float
    method: str
    pairs: int


@dataclass(frozen=True)
class PoweredRate:
    """The real rate by SureSim, from `pairs` conditions and `further` ones only simulated.

    Attributes:
        narrower: Whether its interval is narrower than that of the real runs alone.
    """

    policy: str
    simulator: str
    rate: float
    low: float
    high: float
    pairs: int
    further: int
    narrower: bool


@dataclass(frozen=True)
class Ranking:
    """One simulator against reality, over the policies that both ran. None is undefined."""

    mmrv: float | None
    pearson: float | None
    mean_absolute_error: float
    policies: int


@dataclass(frozen=True)
class MoreTrials:
    """Further real trials for the wanted precision: `more` if the rate stays, else `at_most`."""

    policy: str
    more: int
    at_most: int


@dataclass(frozen=True)
class JudgedRun:
    """`failure` is the reason, if the run failed and one is known."""

    name: str
    policy: str
    source: str
    condition: str | None
    success: bool
    failure: str | None


@dataclass(frozen=True)
class SuccessRates:
    """Real success beside simulated success.

    Attributes:
        precision: The half-width of the interval that `more_trials` aims at.
        ranking: By simulator.
        task: The name of the task that judged `runs`. None if their stored outcomes were used.
        runs: The recordings that were counted. Rows of tables are not repeated here.
    """

    interval: str
    confidence: float
    precision: float
    rates: tuple[SourceRate, ...]
    differences: tuple[Difference, ...]
    prediction_powered: tuple[PoweredRate, ...]
    ranking: Mapping[str, Ranking]
    more_trials: tuple[MoreTrials, ...]
    task: str | None
    runs: tuple[JudgedRun, ...]
    notes: tuple[str, ...]


def source_order(name: str) -> tuple[bool, tuple[str, str]]:
    return name != REAL, natural_order(name)


def natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name
