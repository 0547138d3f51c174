"""From the posterior and its prediction to a verdict: go, no-go or record more."""

from dataclasses import dataclass

import numpy as np

from gapmeter.core.arguments import check_positive, check_share
from gapmeter.core.arrays import Flags, Floats
from gapmeter.features.preflight.likelihood import Likelihood
from gapmeter.features.preflight.posterior import Posterior
from gapmeter.features.preflight.prediction import Prediction
from gapmeter.features.preflight.result import GO, NO_GO, RECORD_MORE, Marginal
from gapmeter.features.widen.conditions import LOADS, is_replayable

# A posterior piles up if this share of it lies in this outer share of the range.
_EDGE_MASS, _EDGE_WIDTH = 0.1, 0.01
# Its optimum must also lie past that end: at a load of zero, by this share of the range.
_MIN_OVERSHOOT = 0.05
# The least chance that more runs would give a go, for them to be asked for.
_MIN_CHANCE_OF_GO = 0.1


@dataclass(frozen=True)
class Thresholds:
    min_chance: float
    max_misfit: float

    def __post_init__(self) -> None:
        check_share("min_chance", self.min_chance)
        check_positive("max_misfit", self.max_misfit)


def edges_reached(likelihood: Likelihood, posterior: Posterior) -> dict[str, str]:
    """The ends at which the posterior piles up, with the largest overshoot first."""
    found = []
    for axis, name in enumerate(likelihood.box.names):
        draws, unbounded = posterior.draws_without_nuisance[:, axis], posterior.unbounded[axis]
        for end, gaps, overshoot in (
            ("low", draws, -unbounded),
            ("high", 1 - draws, unbounded - 1),
        ):
            # The plain robot has no added load, and no range can reach below that.
            is_floor = end == "low" and name in LOADS and likelihood.box.low[axis] == 0
            if (gaps < _EDGE_WIDTH).mean() > _EDGE_MASS and overshoot > _MIN_OVERSHOOT * is_floor:
                found.append((overshoot, name, end))
    return {name: end for _, name, end in sorted(found, reverse=True)}


def decide(
    prediction: Prediction,
    parameters: dict[str, Marginal],
    at_edge: list[str],
    misfit: float,
    thresholds: Thresholds,
) -> tuple[str, str, str | None]:
    """Return the verdict, its reason, and the condition to blame or to record more about."""
    replayed = np.array([own.replayed for own in parameters.values()])

    def highest(scores: Floats, among: Flags | bool = True) -> str:
        return list(parameters)[int(np.where(among, scores, -np.inf).argmax())]

    if misfit > thresholds.max_misfit:
        return NO_GO, "unexplained", at_edge[0] if at_edge else None
    if not any(own.informed for own in parameters.values()):
        return RECORD_MORE, "uninformed", highest(prediction.variance_explained(), replayed)
    if at_edge:
        return NO_GO, "edge", at_edge[0]
    if prediction.chance >= thresholds.min_chance:
        return GO, "likely", None
    if prediction.chance_of_go(replayed, thresholds.min_chance) >= _MIN_CHANCE_OF_GO:
        return RECORD_MORE, "uncertain", highest(prediction.variance_explained(), replayed)
    # Another kind of run may show more, such as one on the ground; but none shows a push.
    showable = np.array([is_replayable(name) for name in parameters])
    if (showable != replayed).any() and prediction.chance_of_go(
        showable, thresholds.min_chance
    ) >= _MIN_CHANCE_OF_GO:
        return (
            RECORD_MORE,
            "uncertain",
            highest(prediction.variance_explained(), showable & ~replayed),
        )
    return NO_GO, "unlikely", highest(prediction.chances_if_typical())
