"""What `widen` returns."""

from dataclasses import dataclass, field

from gapmeter.core.arrays import Flags, Floats
from gapmeter.features.widen.flow import Flow
from gapmeter.features.widen.value_function import ValueFunction
from gapmeter.tasks.intervals import Rate, wilson_rate

_NOT_IN_JSON = {"json": False}


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Performance:
    """One distribution on fresh trials.

    Attributes:
        success: In trials drawn from it.
        coverage: The share of the successful region that it reaches; None if none was found.
        volume: The exponential of its entropy, as a share of the whole box.
    """

    success: Rate
    coverage: Estimate | None
    volume: float


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Some trials' values, with a row each, and whether they succeeded."""

    values: Floats
    success: Flags

    @property
    def rate(self) -> Rate:
        return wilson_rate(self.success.tolist())


@dataclass(frozen=True)
class FlowAndBox:
    """The flow against the best box.

    Attributes:
        aimed_at: The success rate of both. It is the wanted one, if that can be reached.
        alpha: The weight of the entropy; None if the flow stayed uniform, or was given.
        is_given: The flow came from a training, and does not aim at that rate.
        whole: Success in fresh uniform trials on all the ranges.
        gain: The flow's coverage less the box's.
        accuracy: How often the value function predicted the outcome of those uniform trials.
        trials: Under "training", "uniform", "flow" and "box".
    """

    ranges: dict[str, tuple[float, float]]
    best_box: dict[str, tuple[float, float]]
    wanted: float
    aimed_at: float
    alpha: float | None
    is_given: bool
    training_trials: int
    whole: Rate
    by_flow: Performance
    by_box: Performance
    gain: Estimate | None
    accuracy: float
    flow: Flow = field(repr=False, metadata=_NOT_IN_JSON)
    value: ValueFunction = field(repr=False, metadata=_NOT_IN_JSON)
    trials: dict[str, Outcomes] = field(repr=False, metadata=_NOT_IN_JSON)


@dataclass(frozen=True)
class Widening(FlowAndBox):
    """`flow` is the widest distribution found, and `best_box` the widest box. All is simulated."""

    task: str
    model: str
    policy: str
    simulator: str
    seed: int
    units: dict[str, str]
    notes: tuple[str, ...]
