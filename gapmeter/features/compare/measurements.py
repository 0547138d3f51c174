"""Measures each engine on the same runs, and sets the results side by side."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations

from gapmeter.features.compare.audit import audit_engine
from gapmeter.features.compare.cost import measure_cost
from gapmeter.features.compare.ranking import overall_winner
from gapmeter.features.compare.result import Distance, EngineResult, Evaluation
from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.ranking import errors_between, part_errors, part_yardsticks, rank_replays
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.tasks.task import Task


@dataclass(frozen=True)
class Entry:
    """One engine's result, with the replay behind it."""

    result: EngineResult
    replayer: Replayer
    traces: list[Trace]


def enter(replayer: Replayer, parameters: Parameters, norm: str, task: Task | None) -> Entry:
    gap = measure_gap(replayer, parameters, norm, task=task)
    vector = replayer.layout.resolve(parameters)
    with closing(replayer.engine(replayer.mechanism, replayer.layout.motor)) as simulator:
        audit = audit_engine(replayer, simulator, vector, gap.timestep)  # Also warms it up.
        cost = measure_cost(replayer, simulator, vector, gap.timestep)
    approximations = tuple(replayer.approximations(vector))
    result = EngineResult(gap, part_errors(gap), cost, approximations, audit)
    traces = replayer.traces(vector[None], replayer.segments, gap.timestep)[0]
    return Entry(result, replayer, traces)


def judge(entries: Mapping[str, Entry], norm: str) -> Evaluation:
    replayer = next(iter(entries.values())).replayer  # All of them cut the runs alike.
    traces = {name: entry.traces for name, entry in entries.items()}
    rankings = {
        part: rank_replays(replayer, traces, yardstick)
        for part, yardstick in part_yardsticks(replayer, norm).items()
    }
    distances = tuple(
        Distance(first, second, errors_between(replayer, traces[first], traces[second], norm))
        for first, second in combinations(traces, 2)
    )
    engines = {name: entry.result for name, entry in entries.items()}
    return Evaluation(overall_winner(rankings), engines, rankings, distances)
