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
_DAMPINGS, _HIGH_DAMPINGS = (1e-6, 1e-3, 3e-2, 1.0), (0.2, 1e1, 1e2, 1e3)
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
    step_cost = differences.evaluations + len(_DAMPINGS)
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


def _step(state: Iterate, free: list[int], equations: NormalEquations) -> Iterate:
    """The best of several steps. The second batch is tried only if the first gains too little."""
    objective, space, point = state.objective, state.objective.space, state.point
    width, prior = space.width[free], objective.prior.near(point, free)
    room = (space.low - point)[free] / width, (space.high - point)[free] / width

    def steps(own: NormalEquations, dampings: Sequence[float]) -> list[Floats]:
        hessian = own.hessian.sum(axis=0) + own.squares.sum() * prior.hessian
        gradient = own.gradient.sum(axis=0) + own.squares.sum() * prior.gradient
        return [width * _bounded_step(hessian, gradient, damping, room) for damping in dampings]

    def best_of(best: Iterate, moves: list[Floats]) -> Iterate:
        points = np.tile(point, (len(moves), 1))
        points[:, free] += moves
        points = space.clip(points)
        values = objective.with_feasible_best(points, objective.values(points), best.value)
        if not values.min() < best.value:
            return best
        return replace(best, point=points[values.argmin()], value=float(values.min()))

    best = best_of(replace(state, equations=equations), steps(equations, _DAMPINGS))
    if best.value > (1 - _MIN_GAIN) * state.value:
        moves = steps(equations, _HIGH_DAMPINGS * (best.value == state.value))
        if (tamed := equations.tamed()) is not equations:
            moves += steps(tamed, _DAMPINGS)
        if moves and objective.budget.allows(len(moves)):
            best = best_of(best, moves)
    return best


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
