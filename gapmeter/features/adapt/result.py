"""What a search over a policy's settings has found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScoredTrial:
    settings: dict[str, float]
    score: float


@dataclass(frozen=True)
class Adaptation:
    """The `settings` to deploy are the search's centre, since its best trial is partly luck.

    Attributes:
        budget: The number of trials that was planned.
        pending: What was asked and has not been told yet.
    """

    method: str
    settings: dict[str, float]
    ranges: dict[str, tuple[float, float]]
    budget: int
    trials: tuple[ScoredTrial, ...]
    pending: dict[str, float] | None
    notes: tuple[str, ...] = ()
