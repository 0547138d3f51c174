"""Measures each engine on the same runs, and sets the results side by side."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations

from gapmeter.features.compare.audit import audit_engine
from gapmeter.features.compare.cost import measure_cost
from gapmeter.features.compare.result import Distance, EngineResult, Evaluation, Transfer
from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.ranking import (
    Ranking,
    errors_between,
    part_errors,
    rank_replays,
    scored_parts,
)
from gapmeter.metrics.scoring import NEGLIGIBLE_SIZE
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.tasks.task import Task

# Another engine's fit is far better if it leaves less than this share of the RMSE.
_FAR_BETTER = 0.9


@dataclass(frozen=True)
class Measurement:
    """One engine's result, with the replay behind it."""

    result: EngineResult
    replayer: Replayer
    traces: list[Trace]


def measure_engine(
    replayer: Replayer, parameters: Parameters, norm: str, task: Task | None
) -> Measurement:
    gap = measure_gap(replayer, parameters, norm, task=task)
    vector = replayer.layout.resolve(parameters)
    with closing(replayer.engine(replayer.mechanism, replayer.layout.motor)) as simulator:
        audit = audit_engine(replayer, simulator, vector, gap.timestep)  # Also warms it up.
        cost = measure_cost(replayer, simulator, vector, gap.timestep)
    approximations = tuple(replayer.approximations(vector))
    result = EngineResult(gap, part_errors(gap), cost, approximations, audit)
    traces = replayer.replay(vector, gap.timestep)
    return Measurement(result, replayer, traces)


def evaluate(measurements: Mapping[str, Measurement], norm: str) -> Evaluation:
    replayer = next(iter(measurements.values())).replayer  # All of them cut the runs alike.
    traces = {name: own.traces for name, own in measurements.items()}
    rankings = {
        name: rank_replays(replayer, traces, part)
        for name, part in scored_parts(replayer, norm).items()
    }
    distances = tuple(
        Distance(first, second, errors_between(replayer, traces[first], traces[second], norm))
        for first, second in combinations(traces, 2)
    )
    engines = {name: own.result for name, own in measurements.items()}
    return Evaluation(overall_winner(rankings), engines, rankings, distances)


def overall_winner(rankings: Mapping[str, Ranking]) -> str | None:
    """The winner on the leading part, unless another engine beats it on another part."""
    winner = next(iter(rankings.values())).winner
    standings = (standing for ranking in rankings.values() for standing in ranking.order)
    is_beaten = any(item.simulator == winner and item.rank > 1 for item in standings)
    return None if is_beaten else winner


def outfitted(transfer: Sequence[Transfer], part: str) -> dict[str, str]:
    """Map each engine that does far better with another engine's fit to that other engine."""
    rmse: dict[str, dict[str, float]] = {}
    for cell in (cell for cell in transfer if not cell.refused):
        error = cell.parts[part].rmse
        rmse.setdefault(cell.run_in, {})[cell.fitted_in] = math.inf if error is None else error
    best = {name: min(by_fit, key=by_fit.__getitem__) for name, by_fit in rmse.items()}
    return {
        name: source
        for name, source in best.items()
        if rmse[name][source] + NEGLIGIBLE_SIZE < _FAR_BETTER * rmse[name][name]
    }
