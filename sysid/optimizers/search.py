"""Derivative-free search with CMA-ES, over whole kinds of parameter or over each one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.cma import CMA, mirrored

# Up to this many dimensions there is no need to group them.
_MAX_UNGROUPED = 6
# A search stops once this many generations gain less than this share.
_PATIENCE, _MIN_GAIN = 30, 1e-3
# It has found the basin once its typical candidate is within this share of the best, and has closed
# all but this share of its first distance from it. On a plateau only the former holds.
_BASIN = 0.1
_DIVERGED_LOSS = 1e3


@dataclass(frozen=True)
class _Schedule:
    """`step` is the first deviation, and `margin` the start's least distance from a bound."""

    stage: str
    step: float
    margin: float
    generations: int
    ends_in_basin: bool = False


_COARSE = _Schedule("search", step=0.2, margin=0.1, generations=25, ends_in_basin=True)
_FINE = _Schedule("refine", step=0.05, margin=0.01, generations=200)


def search_by_kind(objective: Objective, point: Floats, active: Sequence[int], seed: int) -> Floats:
    """Find the basin, moving all the parameters of one kind together along their ranges."""
    groups = [[index] for index in active]
    if len(active) > _MAX_UNGROUPED:
        by_kind: dict[str, list[int]] = {}
        for index in active:
            dimension = objective.space.dimensions[index]
            if dimension.low >= 0:  # Signed ones, such as biases, share no direction.
                by_kind.setdefault(dimension.kind, []).append(index)
        groups = list(by_kind.values())
    return _search(objective, point, groups, _COARSE, seed) if groups else point


def search_each(objective: Objective, point: Floats, active: Sequence[int], seed: int) -> Floats:
    """Refine every parameter by itself, for fits with no least-squares stage."""
    schedule = replace(_FINE, generations=10**9) if objective.budget.is_limited else _FINE
    return _search(objective, point, [[index] for index in active], schedule, seed + 1)


def _search(
    objective: Objective, start: Floats, groups: list[list[int]], schedule: _Schedule, seed: int
) -> Floats:
    """The best point evaluated, which may be the start; never Nevergrad's recommendation.

    CMA-ES sees one coordinate for each group: the mean of its members' unit coordinates.
    """
    population, budget = 4 * math.ceil((6 + 3 * math.log(len(groups))) / 4), objective.budget
    if not budget.allows(1 + population):
        return start
    unit = objective.space.to_unit(start)
    center = np.array([unit[group].mean() for group in groups])
    members, sizes = np.concatenate(groups), [len(group) for group in groups]

    def as_point(coordinates: Floats) -> Floats:
        shifts = np.repeat(mirrored(coordinates) - center, sizes)
        return objective.space.moved(start, members, unit[members] + shifts)

    objective.report(Progress(schedule.stage, 0.0))
    initial = np.clip(center, schedule.margin, 1 - schedule.margin)
    optimizer = CMA(initial, schedule.step, population, seed)
    best, history = start, [objective.value(start)]
    medians: list[float] = []
    while len(history) <= schedule.generations and budget.allows(population):
        points = np.array([as_point(asked) for asked in optimizer.ask()])
        values = objective.with_feasible_best(points, objective.raced_values(points), history[-1])
        # In logarithms, so that no tolerance inside the optimiser depends on the units.
        optimizer.tell(np.minimum(np.log(np.maximum(values, 1e-300)), _DIVERGED_LOSS))
        if values.min() < history[-1]:
            best = points[values.argmin()]
        history.append(min(history[-1], float(values.min())))
        done = min(len(history) / min(schedule.generations, _FINE.generations), 1.0)
        shown = history[-1] if math.isfinite(history[-1]) else None
        objective.report(Progress(schedule.stage, done, shown))
        if _has_converged(history, values, _PATIENCE + len(groups)):
            break
        medians.append(float(np.median(values)))
        if schedule.ends_in_basin and _is_in_basin(history[-1], medians):
            break
    return best


def _is_in_basin(best: float, medians: list[float]) -> bool:
    return medians[-1] - best < _BASIN * min(best, medians[0] - best)


def _has_converged(history: list[float], values: Floats, patience: int) -> bool:
    stalled = len(history) > patience and history[-1] >= (1 - _MIN_GAIN) * history[-patience]
    # A flat generation before any gain is a plateau to cross, not a minimum.
    has_gained = history[-1] < (1 - _MIN_GAIN) * history[0]
    return stalled or (has_gained and bool(values.max() < (1 + _MIN_GAIN) * history[-1]))
