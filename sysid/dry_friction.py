"""Whether a fitted dry friction sticks, as a real one does, or creeps, as an MJCF's does.

A robot without contact is searched with friction that sticks, which all engines can do. The file's
own law is taken back if the runs clearly follow it, as those of another MuJoCo simulation do.
"""

from dataclasses import replace

from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.sticking import STICKING, sticking_settings
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.space import Space

# The share of the error that creeping must leave, to be worth a refit in the slower engine.
_CLEARLY_LESS = 0.9


def with_sticking(problem: FitProblem) -> FitProblem:
    """The problem itself, unless a dry friction is free and nobody has said how it acts."""
    layout, start = problem.replayer.layout, problem.start
    index = layout.index[STICKING]
    is_free = any(dimension.kind == "friction" for dimension in problem.space.dimensions)
    is_given = layout.stock[index] or index in layout.stated | layout.places_of(start)
    if is_given or not (is_free and problem.strategy.tries_sticking):
        return problem
    sticking = replace(start, values=sticking_settings(layout) | dict(start.values))
    return problem.on(problem.replayer, sticking)


def with_better_friction(
    problem: FitProblem, estimate: Estimate, start: Parameters
) -> tuple[FitProblem, Estimate]:
    """Undo `with_sticking` and refit, if the friction law of the given start is clearly better."""
    if problem.start is start or estimate.terms or not problem.budget.allows(3):
        return problem, estimate
    space = Space(estimate.space.dimensions, problem.replayer.layout.resolve(start))
    residual = problem.reference(estimate.timestep)
    sticks, creeps = problem.objective(estimate.space, residual), problem.objective(space, residual)
    best = min(estimate.point, space.nearest_point(space.base), key=creeps.value)
    if not creeps.value(best) < _CLEARLY_LESS * sticks.value(estimate.point):
        return problem, estimate
    problem = replace(problem, start=start, space=space)
    estimate = problem.strategy.refine(problem, replace(estimate.at(best), space=space), "refit")
    return problem, problem.strategy.with_uncertainty(problem, estimate)
