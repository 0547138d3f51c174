"""Gathers a fit's `Intervals`: those of its values, of the terms left out, and the terms' pull."""

import math
from collections.abc import Iterator, Mapping

from gapmeter.core.arrays import Floats
from gapmeter.playback.options import TORQUE
from gapmeter.simulators.parameters.layout import Parameter, ParameterLayout
from gapmeter.simulators.parameters.sticking import STICKING
from gapmeter.sysid.acceptance import Outcome
from gapmeter.sysid.intervals import CREEPING, Basis, Interval, Intervals, KeptTerm
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.results import FittedParameter
from gapmeter.sysid.selection.terms import plain_terms

# However clean the runs are, a search stops within about this share of its range.
_RESOLUTION = 1e-4


def gather_intervals(
    problem: FitProblem,
    outcome: Outcome,
    described: Mapping[str, FittedParameter],
    lacks_physics: bool,
) -> Intervals:
    layout, estimate, after = problem.replayer.layout, outcome.estimate, outcome.train.after
    vector = layout.resolve(outcome.params)
    step = 0.0 if problem.signal == TORQUE else outcome.params.timestep or 0.0
    values = {
        name: _of_fitted(own, layout.parameters[layout.index[name]], step)
        for name, own in described.items()
    }
    left_out = _left_out(layout, estimate, vector, step)
    values |= {name: own for name, own in left_out if name not in values}
    terms = dict(_kept_terms(layout, estimate))
    # With no model selection, the law of dry friction is chosen beside the terms.
    has_friction = problem.signal != TORQUE and vector[layout.of_kind["friction"]].any()
    if has_friction and vector[layout.index[STICKING]] < 0.5:
        terms.setdefault(CREEPING, KeptTerm((), None))
    basis = Basis(
        after.simulator,
        problem.signal,
        len(after.runs),
        after.synthetic,
        estimate.uncertainty.degrees_of_freedom if estimate.uncertainty else math.inf,
        bool(estimate.step_errors),
        estimate.is_cut_short or problem.budget.ran_out,
        lacks_physics,
    )
    return Intervals(
        basis, {n: own for n, own in values.items() if math.isfinite(own.value)}, terms
    )


def _of_fitted(own: FittedParameter, physical: Parameter, step: float) -> Interval:
    """The search range is no knowledge of the robot, so an end that only it holds is open."""
    low, high, (first, last) = -math.inf, math.inf, own.bounds
    if own.low is not None and own.high is not None and (own.low > first or own.high < last):
        least = _resolution(physical, last - first, step)
        low = min(own.low, own.value - least) if own.on_bound != "low" else low
        high = max(own.high, own.value + least) if own.on_bound != "high" else high
        low, high = max(low, physical.lowest), min(high, physical.highest)
    return Interval(own.value, low, high, own.unit, own.tied_as or "")


def _resolution(parameter: Parameter, width: float, step: float) -> float:
    """A replay places a delay or a controller's tick no more finely than half its time step."""
    return max(_RESOLUTION * width, step / 2 * (parameter.unit == "s"))


def _left_out(
    layout: ParameterLayout, estimate: Estimate, vector: Floats, step: float
) -> Iterator[tuple[str, Interval]]:
    for item, (low, high) in estimate.left_out.items():
        least = _resolution(layout.parameters[item.indices[0]], item.high - item.low, step)
        for index in item.indices if low > item.low or high < item.high else ():
            own, value = layout.parameters[index], float(vector[index])
            ends = max(min(low, value - least), own.lowest), max(high, value + least)
            yield own.name, Interval(value, *ends, own.unit, item.tied_as or "", left_out=True)


def _kept_terms(layout: ParameterLayout, estimate: Estimate) -> Iterator[tuple[str, KeptTerm]]:
    unselected = dict.fromkeys(plain_terms(estimate.space.dimensions))
    for term, shifts in (estimate.shifts or unselected).items():
        names = tuple(layout.parameters[i].name for item in term.dimensions for i in item.indices)
        by_name = {
            layout.parameters[index].name: float(f"{factor * shift:.3g}")
            for item, shift in (shifts or {}).items()
            for index, factor in item.factors.items()
        }
        yield (
            term.label,
            KeptTerm(names * (not term.is_setting), None if shifts is None else by_name),
        )
