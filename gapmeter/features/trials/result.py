"""What `trials` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gapmeter.rollout.episodes import TrialRun
from gapmeter.simulators.model.mechanism import Mechanism


@dataclass(frozen=True)
class TrialCase:
    """One policy in one engine, with one condition `swept` to a `value`, or none.

    `source` is the engine's name, with that of the parameters if some were given.
    `low` and `high` are the rate's 95% Wilson interval. `measures` are means over the trials that
    ran to the end.
    """

    policy: str
    simulator: str
    source: str
    swept: str | None
    value: float | None
    count: int
    runs: int
    rate: float
    low: float
    high: float
    measures: dict[str, float]
    trials: tuple[TrialRun, ...] = field(repr=False)

    @property
    def label(self) -> str:
        return self.policy if self.swept is None else f"{self.policy} {self.swept}={self.value:g}"


@dataclass(frozen=True, eq=False)
class Examples:
    """For a page: a failure and a success of each policy and engine, each with its case's place."""

    mechanism: Mechanism
    runs: Sequence[tuple[int, TrialRun]]


@dataclass(frozen=True)
class Trials:
    """The cases share their random draws: trial n has the same start, noise and pushes in each."""

    task: str
    model: str
    seconds: float
    seed: int
    cases: tuple[TrialCase, ...]
    units: dict[str, str]
    notes: tuple[str, ...]
    examples: Examples | None = field(
        default=None, repr=False, compare=False, metadata={"json": False}
    )

    def outcomes(self) -> list[dict[str, object]]:
        """One row for each trial, as `success` takes them."""
        return [
            {
                "policy": case.label,
                "source": case.source,
                "success": trial.success,
                "condition": f"seed {self.seed} trial {trial.number}",
            }
            for case in self.cases
            for trial in case.trials
        ]
