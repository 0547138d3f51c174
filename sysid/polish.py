"""The local stage: bounded Levenberg-Marquardt, trying several dampings at once as lanes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.response import Probe, Slopes

MAX_STEPS = 30
_DAMPINGS = ((1e-6, 1e-3, 3e-2, 1.0), (0.2, 1e1, 1e2, 1e3))
# A step that gains less than this share is the last.
_GAIN = 3e-3
_EXACT = 1e-9


@dataclass(frozen=True, eq=False)
class Descent:
    """Where a descent stands. `slopes` were taken one step before."""

    point: Floats
    value: float
    slopes: Slopes | None = None


def polish(
    objective: Objective, point: Floats, active: Sequence[int], stage: str, steps: int = MAX_STEPS
) -> Descent:
    last = Descent(point, math.inf)
    for number, last in zip(range(steps + 1), descend(objective, point, active), strict=False):
        if math.isfinite(last.value):
            objective.bench.report(Progress(stage, number / (number + 3), last.value))
    return last


def descend(objective: Objective, point: Floats, active: Sequence[int]) -> Iterator[Descent]:
    """The start, then each step. Only steps that lower the loss are taken."""
    budget, probe = objective.bench.budget, Probe(objective, active)
    step_cost = probe.cost + len(_DAMPINGS[0])
    if not active or not budget.allows(1 + step_cost):
        return
    state = Descent(point, objective.value(point))
    yield state
    while _EXACT < state.value < math.inf and budget.allows(step_cost):
        before = state.value
        state = _step(objective, state, list(active), probe.slopes(state.point))
        yield state
        if state.value > (1 - _GAIN) * before:
            return


def prior_precision(objective: Objective, slopes: Slopes, free: list[int]) -> Floats:
    """The priors' curvature, on the scale of the slopes' own."""
    space = objective.space
    precision: Floats = (space.width / space.prior_std)[free] ** 2
    return precision * float(slopes.squares.sum()) / objective.evidence


def _step(objective: Objective, state: Descent, free: list[int], slopes: Slopes) -> Descent:
    space, point = objective.space, state.point
    width, precision = space.width[free], prior_precision(objective, slopes, free)
    curvature = slopes.curvature.sum(axis=0) + np.diag(precision)
    gradient = slopes.gradient.sum(axis=0) + precision * (point - space.prior_mean)[free] / width
    room = (space.low - point)[free] / width, (space.high - point)[free] / width
    best = Descent(point, state.value, slopes)
    for number, dampings in enumerate(_DAMPINGS):
        if number and not objective.bench.budget.allows(len(dampings)):
            break
        points = np.tile(point, (len(dampings), 1))
        for candidate, damping in zip(points, dampings, strict=True):
            candidate[free] += width * _bounded_step(curvature, gradient, damping, room)
        points = space.clip(points)
        values = objective.with_usable_best(points, objective.values(points), state.value)
        if values.min() < state.value:
            return Descent(points[values.argmin()], float(values.min()), slopes)
    return best


def _bounded_step(
    curvature: Floats, gradient: Floats, damping: float, room: tuple[Floats, Floats]
) -> Floats:
    from scipy.linalg import solve_triangular
    from scipy.optimize import lsq_linear

    # The floor keeps a parameter with next to no effect from leaping across its range.
    scale = np.sqrt(np.maximum(curvature.diagonal(), 1e-8 * curvature.diagonal().max() + 1e-300))
    damped = curvature / np.outer(scale, scale) + damping * np.eye(len(scale))
    factor = np.linalg.cholesky(damped)
    target = -solve_triangular(factor, gradient / scale, lower=True)
    size = float(np.linalg.norm(target)) or 1.0  # The solver's tolerance is absolute.
    bounds = room[0] * scale / size, room[1] * scale / size
    step: Floats = lsq_linear(factor.T, target / size, bounds, method="bvls").x * size / scale
    return step
