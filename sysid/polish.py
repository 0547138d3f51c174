"""The local stage: bounded Levenberg-Marquardt, trying several dampings at once as lanes."""

import math
from collections.abc import Sequence

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.sysid.budget import OnProgress, Progress
from gapmeter.sysid.objective import Objective

_MAX_STEPS = 30
# In unit coordinates: about 1% of a value, which steps over the small kinks of dry friction.
_DIFFERENCE = 2e-3
_DAMPINGS = ((1e-6, 1e-3, 3e-2, 1.0), (1e1, 1e2, 1e3, 1e4))
# A step that gains less than this share is the last.
_GAIN = 2e-3
_EXACT = 1e-9


def polish(
    objective: Objective, point: Floats, active: Sequence[int], report: OnProgress
) -> Floats:
    """Only steps that lower the error are taken."""
    budget = objective.budget
    step_cost = objective.response_cost(active) + len(_DAMPINGS[0])
    if not budget.allows(1 + step_cost):
        return point
    error = float(objective.rmse(point[None])[0])
    for number in range(_MAX_STEPS):
        if not _EXACT < error < math.inf or not budget.allows(step_cost):
            break
        report(Progress("polish", number / (number + 3), error))
        point, new_error = _step(objective, point, active, error)
        gain, error = 1 - new_error / error, new_error
        if gain < _GAIN:
            break
    return point


def _step(
    objective: Objective, point: Floats, active: Sequence[int], error: float
) -> tuple[Floats, float]:
    space, free = objective.space, list(active)
    width = (space.high - space.low)[free]
    curvature, gradient = _normal_equations(objective, point, free, width)
    room = (space.low - point)[free] / width, (space.high - point)[free] / width
    for number, dampings in enumerate(_DAMPINGS):
        if number and not objective.budget.allows(len(dampings)):
            break
        points = np.tile(point, (len(dampings), 1))
        for candidate, damping in zip(points, dampings, strict=True):
            candidate[free] += width * _bounded_step(curvature, gradient, damping, room)
        points = space.clip(points)
        errors = objective.rmse(points)
        if errors.min() < error:
            return points[errors.argmin()], float(errors.min())
    return point, error


def _normal_equations(
    objective: Objective, point: Floats, free: list[int], width: Floats
) -> tuple[Floats, Floats]:
    """JᵀJ and Jᵀr, by forward differences, in shares of each range. Built joint by joint."""
    unit = objective.space.to_unit(point)
    moved = objective.space.from_unit(unit + np.where(unit < 0.9, _DIFFERENCE, -_DIFFERENCE))
    response = objective.response(point, moved, free)
    differences = (moved - point)[free] / width
    curvature, gradient = np.zeros((len(free), len(free))), np.zeros(len(free))
    for joint, errors in enumerate(response.errors.T):
        felt = [place for place, index in enumerate(free) if response.reach[index][joint]]
        if felt:
            changes = np.array([response.changes[free[place]][:, joint] for place in felt])
            slopes = np.nan_to_num(changes) / differences[felt, None]
            curvature[np.ix_(felt, felt)] += slopes @ slopes.T
            gradient[felt] += slopes @ errors
    return curvature, gradient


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
    bounds = room[0] * scale, room[1] * scale
    step: Floats = lsq_linear(factor.T, target, bounds, method="bvls").x / scale
    return step
