"""Bounded Levenberg-Marquardt, which tries several dampings in one batch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import FiniteDifferences, NormalEquations

MAX_STEPS = 30
# The second batch is tried only if the first gains nothing.
_DAMPINGS = ((1e-6, 1e-3, 3e-2, 1.0), (0.2, 1e1, 1e2, 1e3))
# A step that gains less than this share is the last.
_MIN_GAIN = 3e-3
_EXACT = 1e-9


@dataclass(frozen=True, eq=False)
class Iterate:
    """Where an optimiser stands. `equations` were taken one step before."""

    objective: Objective
    point: Floats
    value: float = math.inf
    equations: NormalEquations | None = None


def least_squares(
    objective: Objective, point: Floats, active: Sequence[int], stage: str, steps: int = MAX_STEPS
) -> Iterate:
    """The last iterate. Its value is infinite if the budget could not pay for a step."""
    last = Iterate(objective, point)
    for number, last in enumerate(iterates(objective, point, active, steps)):
        if math.isfinite(last.value):
            objective.report(Progress(stage, number / (number + 3), last.value))
    return last


def iterates(
    objective: Objective, point: Floats, active: Sequence[int], steps: int
) -> Iterator[Iterate]:
    """The start, then at most that many steps. Only steps that lower the loss are taken."""
    differences = FiniteDifferences(objective, active)
    step_cost = differences.evaluations + len(_DAMPINGS[0])
    if not active or not objective.budget.allows(1 + step_cost):
        return
    state = Iterate(objective, point, objective.value(point))
    yield state
    for _ in range(steps):
        if not (_EXACT < state.value < math.inf and objective.budget.allows(step_cost)):
            return
        before = state.value
        state = _step(state, list(active), differences.normal_equations(state.point))
        yield state
        if state.value > (1 - _MIN_GAIN) * before:
            return


def prior_precision(objective: Objective, equations: NormalEquations, free: list[int]) -> Floats:
    """The diagonal that the priors add to the Hessian."""
    space = objective.space
    precision: Floats = (space.width / space.prior_std)[free] ** 2
    return precision * float(equations.squares.sum()) / objective.residual.independent_samples


def _step(state: Iterate, free: list[int], equations: NormalEquations) -> Iterate:
    objective, space, point = state.objective, state.objective.space, state.point
    width, precision = space.width[free], prior_precision(objective, equations, free)
    hessian = equations.hessian.sum(axis=0) + np.diag(precision)
    gradient = equations.gradient.sum(axis=0) + precision * (point - space.prior_mean)[free] / width
    room = (space.low - point)[free] / width, (space.high - point)[free] / width
    for number, dampings in enumerate(_DAMPINGS):
        if number and not objective.budget.allows(len(dampings)):
            break
        points = np.tile(point, (len(dampings), 1))
        for candidate, damping in zip(points, dampings, strict=True):
            candidate[free] += width * _bounded_step(hessian, gradient, damping, room)
        points = space.clip(points)
        values = objective.with_feasible_best(points, objective.values(points), state.value)
        if values.min() < state.value:
            return Iterate(objective, points[values.argmin()], float(values.min()), equations)
    return replace(state, equations=equations)


def _bounded_step(
    hessian: Floats, gradient: Floats, damping: float, room: tuple[Floats, Floats]
) -> Floats:
    from scipy.linalg import solve_triangular
    from scipy.optimize import lsq_linear

    # The floor keeps a parameter with next to no effect from leaping across its range.
    scale = np.sqrt(np.maximum(hessian.diagonal(), 1e-8 * hessian.diagonal().max() + 1e-300))
    damped = hessian / np.outer(scale, scale) + damping * np.eye(len(scale))
    factor = np.linalg.cholesky(damped)
    target = -solve_triangular(factor, gradient / scale, lower=True)
    size = float(np.linalg.norm(target)) or 1.0  # The solver's tolerance is absolute.
    bounds = room[0] * scale / size, room[1] * scale / size
    step: Floats = lsq_linear(factor.T, target / size, bounds, method="bvls").x * size / scale
    return step
