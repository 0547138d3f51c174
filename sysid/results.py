"""What a fit returns."""

from dataclasses import dataclass, field

from gapmeter.metrics.results import Gap
from gapmeter.simulators.parameters import Parameters


@dataclass(frozen=True)
class FittedParameter:
    """One parameter's value, and what the search found out about it.

    Attributes:
        start: Its value before the fit.
        bounds: The range searched.
        on_bound: "low" or "high" if it ended there, so that the data did not place it.
        no_effect: It changes nothing in these runs, and keeps its start value.
        tied_as: The glob under which it shares one value with others.
    """

    value: float
    start: float
    unit: str
    bounds: tuple[float, float]
    on_bound: str | None
    no_effect: bool
    tied_as: str | None


@dataclass(frozen=True)
class BeforeAfter:
    before: Gap
    after: Gap


@dataclass(frozen=True)
class Fit:
    """Fitted parameters, and the gap before and after on the train and holdout runs.

    Attributes:
        params: What `params.toml` holds, ready to pass to `gap`.
        improved: False if nothing beat the start, which is then what is returned.
        evaluations: Candidates replayed during the search.
    """

    train: BeforeAfter = field(repr=False)
    holdout: BeforeAfter | None = field(repr=False)
    parameters: dict[str, FittedParameter] = field(repr=False)
    params: Parameters = field(metadata={"json": False})
    improved: bool
    seed: int
    evaluations: int
    seconds: float
    notes: tuple[str, ...]
