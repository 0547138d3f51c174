"""The global stage: CMA-ES, over whole kinds of parameter and then over each one."""

import math
from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.cma import Evolution

# Up to this many dimensions there is no need to tie them.
_FEW = 6
_START_MARGIN = 0.1
_WIDE_STEP, _NARROW_STEP = 0.2, 0.05
_TIED_GENERATIONS = 25
_FULL_GENERATIONS = 200
# A search stops once this many generations gain less than this share.
_PATIENCE, _GAIN = 30, 1e-3
_DIVERGED_LOSS = 1e3


def search_tied(objective: Objective, point: Floats, active: Sequence[int], seed: int) -> Floats:
    """Find the basin, moving all the parameters of one kind together along their ranges."""
    groups = [[index] for index in active]
    if len(active) > _FEW:
        by_kind: dict[str, list[int]] = {}
        for index in active:
            dimension = objective.space.dimensions[index]
            if dimension.low >= 0:  # Signed ones, such as biases, share no direction.
                by_kind.setdefault(dimension.kind, []).append(index)
        groups = list(by_kind.values())
    if not groups:
        return point
    search = _Search(objective, point, groups, _START_MARGIN)
    return search.run(_WIDE_STEP, _TIED_GENERATIONS, seed, "search")


def search_all(objective: Objective, point: Floats, active: Sequence[int], seed: int) -> Floats:
    """Refine every parameter by itself, for fits with no least-squares stage."""
    search = _Search(objective, point, [[index] for index in active], margin=0.01)
    generations = 10**9 if objective.bench.budget.is_limited else _FULL_GENERATIONS
    return search.run(_NARROW_STEP, generations, seed + 1, "refine")


class _Search:
    """Nevergrad sees one coordinate from 0 to 1 for each group: its members' mean place."""

    def __init__(
        self, objective: Objective, point: Floats, groups: list[list[int]], margin: float
    ) -> None:
        self._objective, self._point, self._groups = objective, point, groups
        self._unit = objective.space.to_unit(point)
        self._center = np.array([self._unit[group].mean() for group in groups])
        self._initial = np.clip(self._center, margin, 1 - margin)
        self._population = 4 * math.ceil((6 + 3 * math.log(len(groups))) / 4)

    def run(self, step: float, generations: int, seed: int, stage: str) -> Floats:
        """The best point evaluated, which may be the start; never Nevergrad's recommendation."""
        objective, best = self._objective, self._point
        if not objective.bench.budget.allows(1 + self._population):
            return best
        objective.bench.report(Progress(stage, 0.0))
        optimizer = Evolution(self._initial, step, self._population, seed)
        history = [objective.value(best)]
        while len(history) <= generations and objective.bench.budget.allows(self._population):
            points = np.array([self._as_point(asked) for asked in optimizer.ask()])
            errors = objective.with_usable_best(points, objective.raced_values(points), history[-1])
            # In logarithms, so that no tolerance inside the optimiser depends on the units.
            optimizer.tell(np.minimum(np.log(np.maximum(errors, 1e-300)), _DIVERGED_LOSS))
            if errors.min() < history[-1]:
                best = points[errors.argmin()]
            history.append(min(history[-1], float(errors.min())))
            expected = min(generations, _FULL_GENERATIONS)
            shown = history[-1] if math.isfinite(history[-1]) else None
            objective.bench.report(Progress(stage, min(len(history) / expected, 1.0), shown))
            if self._has_settled(history, errors):
                break
        return best

    def _has_settled(self, history: list[float], errors: Floats) -> bool:
        patience = _PATIENCE + len(self._groups)
        stalled = len(history) > patience and history[-1] >= (1 - _GAIN) * history[-patience]
        # A flat generation before any gain is a plateau to cross, not a minimum.
        has_gained = history[-1] < (1 - _GAIN) * history[0]
        return stalled or (has_gained and bool(errors.max() < (1 + _GAIN) * history[-1]))

    def _as_point(self, coordinates: Floats) -> Floats:
        # Mirrored at the bounds: clipping would leave flat ground outside them to get lost on.
        mirrored = 1 - np.abs(1 - np.mod(coordinates, 2))
        unit, moved = self._unit.copy(), np.zeros(len(self._unit), bool)
        for group, shift in zip(self._groups, mirrored - self._center, strict=True):
            unit[group] += shift
            moved[group] = True
        return np.where(moved, self._objective.space.from_unit(unit), self._point)
